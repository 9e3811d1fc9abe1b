// A snapshot shares the files of dependency directories with the host, by hard links. When the host edits such a file
// in place, the edit shows in every workspace and the earlier content is gone. pawl then uses the file's present
// content.
import { Beneath } from '../linux/beneath.ts'
import { openFile } from '../linux/editor.ts'
import { type Stat, statAt } from '../linux/stat.ts'
import { PawlError, tolerate, VANISHED } from '../model/errors.ts'
import { type BytePath, below, nameOf, parentOf, readable } from '../model/paths.ts'
import { abridge } from '../model/units.ts'
import type { Notice } from '../protocol/api.ts'
import { HOST, hashChunks, isExposedToEdits, openLayer, readChunks } from '../store/index.ts'
import type { Content } from '../tree/content.ts'
import { compare } from '../tree/diff.ts'
import { Draft } from '../tree/draft.ts'
import { isOutside, pathOf, shownKey } from '../tree/layout.ts'
import type { FileEntry, Key, Tree } from '../tree/tree.ts'
import type { Workspace } from './workspace.ts'

const UNSEEN = [...VANISHED, 'EACCES']
const HASHES_KEPT = 1000

/** Caches the hashes of edited files, by inode and change time. */
const hashes = new Map<string, Content>()

/**
 * Returns `tree` as a command sees it at `keys`, with the host's in-place edits that show through the mounted snapshot.
 * Without such edits it returns the same object. The new contents are not stored, so the result is only for comparing.
 */
export function withLinkedEdits({ store, workingState, engine }: Workspace, tree: Tree, keys: Iterable<Key>): Tree {
  const exposed = [...keys].filter((key) => isExposed(key, tree))
  const layer =
    exposed.length > 0 && engine.mountsSnapshot && openLayer(store, workingState.disk?.layer ?? workingState.layer)
  if (!layer) return tree
  const draft = new Draft(tree)
  Beneath.with(store.path('layers', layer.id), (files) => {
    for (const key of exposed) {
      const [entry, linked] = [tree.at(key), layer.tree.at(key)]
      if (entry?.type !== 'file' || linked?.type !== 'file' || entry.content !== linked.content) continue
      const stats = statOf(files, key)
      if (!stats || (stats.mtime === linked.mtime && stats.size === linked.size)) continue
      const id = `${stats.inode} ${stats.ctime}`
      const present = hashes.get(id) ?? read(files, key, stats, hashChunks)
      if (hashes.size >= HASHES_KEPT) hashes.clear()
      if (present) hashes.set(id, present)
      if (present && present.content !== entry.content) draft.set(key, { ...entry, ...present })
    }
  })
  return draft.finish()
}

/** Returns a notice that names the workspace's files which the host has edited in place, if there are any. */
export async function linkedEditNotices(workspace: Workspace): Promise<Notice[]> {
  const { store, workingState, project, state } = workspace
  const layer = workspace.seesHost && openLayer(store, workingState.disk?.layer ?? workingState.layer)
  if (!layer) return []
  // A project that was moved, or whose policy is broken, must not keep its workspaces from working.
  const host = await project.refresh().catch((error) => {
    if (error instanceof PawlError) return project.host
    throw error
  })
  const seen = withLinkedEdits(workspace, state.head, changedFiles(host, layer.source))
  return noticesFor(workspace, changedFiles(state.head, seen))
}

export interface Substitution {
  /** Gives a tree with the present versions in place of the lost ones. */
  applyTo(tree: Tree): Tree
  notices: Notice[]
}

/**
 * Finds the files that differ from `from` to `to` and whose content an in-place edit has destroyed, and stores their
 * present versions as substitutes. A file whose snapshot a power cut tore is as exposed as a linked one, since the host
 * has its only copy. Returns undefined if no content is lost.
 */
export function substituteLost(workspace: Workspace, from: Tree, to: Tree): Substitution | undefined {
  const { store, layout } = workspace
  const lost = new Map<Key, { content: string; present: FileEntry | undefined }>()
  const isTorn = (key: Key, { content }: FileEntry): boolean =>
    !isOutside(key) && store.externalContents.copiesOf(content)[0]?.layer === HOST
  for (const key of changedFiles(from, to)) {
    const entry = to.at(key)
    if (entry?.type !== 'file' || !(isExposed(key, to) || isTorn(key, entry)) || store.chunkIds(entry)) continue
    const externalContents = store.externalContents.of(entry.content)
    if (externalContents.length === 0 || store.externalContents.intactCopy(entry, externalContents)) continue
    // Try the snapshot's file first, because other workspaces see that one. Once the snapshot has been
    // garbage-collected, only the host's file is left.
    const places = externalContents.map(({ layer }): [BytePath, BytePath] => [store.path('layers', layer), key])
    places.push(['/', below(pathOf(layout, key), '/')])
    let present: FileEntry | undefined
    for (const [root, path] of places)
      present ??= tolerate(UNSEEN, () => Beneath.with(root, (files) => storePresent(workspace, files, path, entry)))
    lost.set(key, { content: entry.content, present })
  }
  if (lost.size === 0) return undefined
  const applyTo = (tree: Tree): Tree => {
    const draft = new Draft(tree)
    for (const [key, { content, present }] of lost) {
      const entry = tree.at(key)
      if (entry?.type === 'file' && entry.content === content)
        draft.set(key, present && { ...present, mode: entry.mode })
    }
    return draft.finish()
  }
  return { applyTo, notices: noticesFor(workspace, [...lost.keys()]) }
}

function storePresent({ store }: Workspace, files: Beneath, path: BytePath, like: FileEntry): FileEntry | undefined {
  const stats = statOf(files, path)
  const content = stats && read(files, path, stats, (chunks) => store.writeChunks(chunks))
  return content && { ...like, ...content, mtime: stats.mtime, stamp: '' }
}

function noticesFor({ layout }: Workspace, keys: Key[]): Notice[] {
  if (keys.length === 0) return []
  const names = abridge(keys.map((key) => readable(shownKey(layout, key))))
  return [
    {
      code: 'host-changed',
      message: `the host changed ${names} in place, so the earlier content is gone; the present version is used`,
      hint: 'install the dependencies again if you need the earlier one',
    },
  ]
}

/** The files of `after` whose content `before` does not have at the same key. */
function changedFiles(before: Tree, after: Tree): Key[] {
  const keys: Key[] = []
  compare(before, after, ({ key, before: old, after: fresh }) => {
    if (fresh?.type === 'file' && (old?.type !== 'file' || old.content !== fresh.content)) keys.push(key)
    return fresh?.type === 'dir'
  })
  return keys
}

function isExposed(key: Key, tree: Tree): boolean {
  const entry = tree.at(key)
  return entry?.type === 'file' && isExposedToEdits(key, entry.size)
}

function statOf(files: Beneath, path: BytePath): Stat | undefined {
  return tolerate(UNSEEN, () => statAt(files.directory(parentOf(path)), nameOf(path)))
}

function read(files: Beneath, path: BytePath, { size }: Stat, use: typeof hashChunks): Content | undefined {
  const fd = tolerate(UNSEEN, () => openFile(files, path))
  return fd === undefined ? undefined : use(readChunks(fd, size))
}
