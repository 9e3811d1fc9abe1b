// Chooses the files of a template.
import { isPlaceholder } from '../access/index.ts'
import { below, child, isWithin, nameOf } from '../model/paths.ts'
import { SLICE_ITEMS, type Sliced } from '../model/slices.ts'
import { holdsSecret, isInDependencies, kindOfFile, LARGEST_KEY_FILE } from '../policy/secret-files.ts'
import { withoutCredentials } from '../policy/settings-files.ts'
import { chatsIn, closureOf } from '../transfer/index.ts'
import { agentKey } from '../tree/agent-files.ts'
import { walk } from '../tree/diff.ts'
import { Draft, graft } from '../tree/draft.ts'
import { newFile, readText } from '../tree/git/directory.ts'
import { withOwnRepository, withoutGitLogins } from '../tree/git/standalone.ts'
import { isOutside, keyOf, OUTSIDE, PROJECT, pathOf } from '../tree/layout.ts'
import { type Entry, type Key, same, Tree } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'

/** The directories outside the project where programs leave logs and temporary files. */
const LEFTOVERS = ['/tmp', '/var/tmp', '/var/log']
/** Programs' settings, which may have a login among them. */
const SETTINGS = /\/\.[^/]+$|\/\.config\/|\/\.git\/(modules\/.*\/)?config$/

export interface TemplateFiles {
  tree: Tree
  /** The files that were left out or changed, because they are closed or hold a secret. */
  withheld: Key[]
}

/**
 * Returns a workspace's files without anything of the host's, or of its maker's secrets, logins and records. The files in
 * `published` came from the repository that is being shared or from the image, and stay.
 */
export function* withoutPrivateFiles(workspace: Workspace, published: Tree): Sliced<TemplateFiles> {
  const { store, layout, state, seesHost } = workspace
  const [closure, isChat] = [closureOf(workspace), chatsIn(workspace)]
  const own = withoutGitLogins(store, withOwnRepository(store, layout, state.head))
  const tree = graft(seesHost ? graft(own, Tree.empty, [OUTSIDE]) : own, published, [agentKey(own)])
  const draft = new Draft(tree)
  const withheld: Key[] = []
  const leftovers = seesHost ? [] : LEFTOVERS.map((path) => keyOf(layout, path))
  let seen = 0
  for (const [key, entry] of walk(tree)) {
    if (++seen % SLICE_ITEMS === 0) yield
    const isLeftover = leftovers.some((each) => key !== each && isWithin(key, each))
    const known = published.at(key)
    if (isLeftover) draft.set(key, known)
    else if (entry.type === 'dir' || same(entry, known)) continue
    else if (!seesHost && isChat(pathOf(layout, key))) draft.set(key, undefined)
    else {
      const cleaned = isPlaceholder(entry) || closure(key) ? undefined : withoutSecrets(workspace, key, entry)
      if (cleaned === entry) continue
      draft.set(key, cleaned ?? (isOutside(key) ? known : undefined))
      withheld.push(key)
    }
  }
  return { tree: yield* draft.finishing(), withheld }
}

/** Returns undefined for a file that is a secret, a copy of one that has a login in it, and otherwise `entry` itself. */
function withoutSecrets({ store }: Workspace, key: Key, entry: Entry): Entry | undefined {
  const path = below(key, isOutside(key) ? OUTSIDE : PROJECT)
  // A virtual machine's system has certificates and sample keys of its own.
  if (entry.type !== 'file' || (isOutside(key) && isWithin(key, child(OUTSIDE, 'usr')))) return entry
  const kind = kindOfFile(path)
  if (kind === 'env' || kind === 'secret') return undefined
  const isSettings = SETTINGS.test(key) && (!isInDependencies(path) || nameOf(key) === 'config')
  if (entry.size > LARGEST_KEY_FILE || (!kind && !isSettings)) return entry
  const text = readText(store, entry)
  if (kind && holdsSecret(path, text)) return undefined
  const cleaned = isSettings && !text.includes('\0') ? withoutCredentials(text, path) : text
  return cleaned === text ? entry : newFile(store, Buffer.from(cleaned, 'latin1'), entry)
}

/** Copies into the store the files that only a snapshot has, since a template outlasts that. */
export function* securing({ store }: Workspace, tree: Tree): Sliced<void> {
  for (const [, entry] of walk(tree)) {
    if (entry.type === 'file' && !isPlaceholder(entry) && !store.chunkIds(entry)) yield* store.securing(entry)
    yield
  }
}

export function* lengthOfFiles(tree: Tree): Sliced<number> {
  let [seen, bytes] = [0, 0]
  for (const [, entry] of walk(tree)) {
    if (++seen % SLICE_ITEMS === 0) yield
    if (entry.type === 'file') bytes += entry.size
  }
  return bytes
}
