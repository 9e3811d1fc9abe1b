// What a check depended on: the files that it opened, the directories that it listed and the paths that it looked for.
import type { Logged } from '../../evidence/events.ts'
import { only } from '../../evidence/log.ts'
import { effectTables } from '../../evidence/steps.ts'
import { AGENT_DIRECTORY, AGENT_FILES, isAt } from '../../model/agent-files.ts'
import { type BytePath, below, child, isWithin, parentOf } from '../../model/paths.ts'
import { isClosed } from '../../model/rules.ts'
import { type EffectTable, rowsOf, subjectsOf } from '../../protocol/effects.ts'
import { inAgentDirectory } from '../../tree/agent-files.ts'
import { sha256 } from '../../tree/content.ts'
import { isInGit } from '../../tree/git/directory.ts'
import { ignoredIn } from '../../tree/ignore.ts'
import { fromShown, isOutside, keyOf, PROJECT, pathOf } from '../../tree/layout.ts'
import { type Key, same, substance, type Tree } from '../../tree/tree.ts'
import { withLinkedEdits } from '../host/linked.ts'
import { gateAt, gatesOf } from '../rules/gates.ts'
import type { Workspace } from '../workspace.ts'
import { signatureIn, signatureOnHost, stampOnHost } from './signatures.ts'

/** A workspace has its own of these. */
export const NOT_THE_HOSTS = ['/proc', '/sys', '/dev', '/run']

export interface Inputs {
  /** Each key with its signature. Outside the project, also with the stamp that the host's file had. */
  paths: [key: Key, signature: string, stamp?: string][]
  /** Each directory with a digest of its names, apart from those that the check wrote. */
  listed: [key: Key, digest: string, own: BytePath[]][]
  /** Not all reads were recorded, so this digest of the whole project counts too. */
  whole?: string | undefined
}

/** `before` is the head that it started on, and the workspace's own is the one after. */
export function inputsOf(workspace: Workspace, events: Logged[], before: Tree): Inputs {
  const { layout, store, state } = workspace
  const toKey = (shown: BytePath): Key => keyOf(layout, fromShown(layout, shown))
  const isIgnored = ignoredIn(store, layout, state.head)
  const { read, listed, looked, written } = usesIn(effectTables(store, events), toKey)
  // What it read and also wrote is still an input if it is source, or came out the same. A cache is not.
  const isStillInput = (key: Key): boolean =>
    read.has(key) &&
    before.at(key)?.type === 'file' &&
    (same(before.at(key), state.head.at(key)) || (isWithin(key, PROJECT) && !isIgnored(below(key, PROJECT))))
  const rewritten = new Set([...written].filter(isStillInput))
  const own = new Set([...written].filter((key) => !rewritten.has(key)))
  const isMade = (key: Key): boolean => key !== '' && !before.at(key) && (own.has(key) || isMade(parentOf(key)))
  const counts = (key: Key): boolean => !own.has(key) && !isMade(key) && !isBookkeeping(key)
  const seen = withLinkedEdits(workspace, before, [...read, ...looked])
  const treeFor = (key: Key): Tree => (rewritten.has(key) ? state.head : seen)
  const ownNames = (key: Key): BytePath[] =>
    [...new Set([before, state.head].flatMap((tree) => [...tree.subtree(key).entries.keys()]))].filter(
      (name) => written.has(child(key, name)) && !(before.at(child(key, name)) && state.head.at(child(key, name))),
    )
  return {
    paths: [...new Set([...read, ...looked, ...listed])].filter(counts).flatMap((key): Inputs['paths'] => {
      if (!isOutside(key)) return [[key, signatureIn(layout, treeFor(key), key)]]
      return isVisible(workspace, key)
        ? [[key, signatureOutside(workspace, key), isHosts(workspace, key) ? stampOnHost(pathOf(layout, key)) : '?']]
        : []
    }),
    listed: [...listed]
      .filter((key) => counts(key) && !isOutside(key))
      .map((key) => [key, namesDigest(before, key, ownNames(key)), ownNames(key)]),
    whole: only(events, 'observed').some(({ dropped }) => dropped) ? wholeDigest(state.head) : undefined,
  }
}

function usesIn(
  tables: EffectTable[],
  toKey: (shown: BytePath) => Key,
): Record<'read' | 'listed' | 'looked' | 'written', Set<Key>> {
  const uses = { read: new Set<Key>(), listed: new Set<Key>(), looked: new Set<Key>(), written: new Set<Key>() }
  for (const table of tables) {
    // A test runner that walks the whole tree passes through `.git`, and depends on nothing there.
    for (const key of subjectsOf(table, 'look').map(toKey)) if (!isInGit(key)) uses.looked.add(key)
    for (const { op, path, to, outcome, exe } of rowsOf(table)) {
      const key = toKey(path)
      if (op === 'connect' || op === 'attr' || (op === 'list' && isInGit(`${key}/`) && !exe.endsWith('/git'))) continue
      const use = op === 'list' ? 'listed' : op === 'read' || op === 'exec' || outcome !== 'ok' ? 'read' : 'written'
      for (const each of to ? [key, toKey(to)] : [key]) uses[use].add(each)
    }
  }
  return uses
}

/** The inputs that differ in `head`, and those that `host` has changed since the base. */
export function changedInProject(
  { layout, state: { base } }: Workspace,
  inputs: Inputs,
  head: Tree,
  host: Tree | undefined,
): Key[] {
  const differs = (then: string, of: (tree: Tree) => string): boolean =>
    of(head) !== then || (host !== undefined && of(host) !== then && of(host) !== of(base))
  const paths = inputs.paths.filter(
    ([key, then]) => !isOutside(key) && differs(then, (tree) => signatureIn(layout, tree, key)),
  )
  const listed = inputs.listed.filter(([key, then, own]) => differs(then, (tree) => namesDigest(tree, key, own)))
  const whole = inputs.whole && differs(inputs.whole, wholeDigest) ? [PROJECT] : []
  return [...new Set([...[...paths, ...listed].map(([key]) => key), ...whole])]
}

export function changedOutside(workspace: Workspace, { paths }: Inputs): Key[] {
  return paths.flatMap(([key, then, stamp]) => {
    if (!isOutside(key)) return []
    const isUntouched = isHosts(workspace, key) && stamp === stampOnHost(pathOf(workspace.layout, key))
    return isUntouched || !isVisible(workspace, key) || signatureOutside(workspace, key) === then ? [] : key
  })
}

/** Finishing a task writes these, which must not make the task's own check stale. */
function isBookkeeping(key: Key): boolean {
  const path = inAgentDirectory(`${key}/`)?.slice(0, -1)
  const { progress, errors, logs, local, steps } = AGENT_FILES
  return path !== undefined && (path === '' || isAt(path, progress, errors, logs, local, steps))
}

function namesDigest(tree: Tree, key: Key, own: BytePath[]): string {
  const names = tree.subtree(key).sorted()
  return sha256(
    names
      .flatMap(([name, { type }]) => (own.includes(name) || isBookkeeping(child(key, name)) ? [] : `${type} ${name}`))
      .join('\0'),
  )
}

function wholeDigest(tree: Tree): string {
  const entries = tree
    .subtree(PROJECT)
    .sorted()
    .filter(([name]) => name !== '.git' && name !== AGENT_DIRECTORY)
  return sha256(entries.map(([name, entry]) => `${name} ${entry.mode} ${substance(entry)}`).join('\0'))
}

function isPending({ state: { base, head } }: Workspace, key: Key): boolean {
  const [old, now] = [base.at(key), head.at(key)]
  return !same(old, now) && (old?.type !== 'dir' || now?.type !== 'dir')
}

function isHosts(workspace: Workspace, key: Key): boolean {
  return workspace.seesHost && !isPending(workspace, key)
}

function isVisible(workspace: Workspace, key: Key): boolean {
  const path = pathOf(workspace.layout, key)
  return !NOT_THE_HOSTS.some((own) => isWithin(path, own)) && !isClosed(gateAt(gatesOf(workspace), path)?.rule)
}

function signatureOutside(workspace: Workspace, key: Key): string {
  const { layout, state, seesHost, image } = workspace
  if (isPending(workspace, key)) return signatureIn(layout, state.head, key)
  return seesHost ? signatureOnHost(pathOf(layout, key)) : `as in ${image?.id ?? 'the system'}`
}
