import { isPlaceholder, sparingClosed } from '../access/index.ts'
import { noSuchWorkspace } from '../control/index.ts'
import { hasExpired, netChange, only, shown, toChange, unexpired } from '../evidence/index.ts'
import { inReadingOrder } from '../model/change-order.ts'
import { addressError, PawlError } from '../model/errors.ts'
import { cli, cliIn, prose } from '../model/hints.ts'
import { isWithin, parentOf } from '../model/paths.ts'
import { type Audience, render } from '../model/wording.ts'
import type { Change, ChangeStat, FilePair } from '../protocol/api.ts'
import { openCheckpoint, selectKeys, within } from '../runtime/index.ts'
import { inAgentDirectory } from '../tree/agent-files.ts'
import { keysOf, listChanges, type TreeChange } from '../tree/changes.ts'
import { gitFileChanges } from '../tree/git/changes.ts'
import { isInGit } from '../tree/git/directory.ts'
import { ignoredInReview } from '../tree/ignore.ts'
import { PROJECT, pathOf, shownKey } from '../tree/layout.ts'
import { MAX_TEXT_BYTES } from '../tree/lines.ts'
import type { HeldBack } from '../tree/offer.ts'
import { swapsDirectory, takeChanges } from '../tree/partial.ts'
import { countLines, formatPatch, quote } from '../tree/patch.ts'
import { withoutReads } from '../tree/sqlite/reads.ts'
import { type Entry, type Key, Tree } from '../tree/tree.ts'
import type { Captured, Registry, Workspace } from '../workspace/index.ts'
import { heldUntilNamed } from './apply/offer.ts'
import { withoutHandoffNotes } from './attempts/handoff-notes.ts'
import { findStep } from './inspect.ts'

export interface DiffQuery {
  /** The checkpoints to compare. By default, the base is compared with the head. */
  from?: string | undefined
  to?: string | undefined
  /** The trees for `from` and `to`, where those name other workspaces. `acrossWorkspaces` fills this in. */
  foreign?: Map<string, { owner: Workspace; head: Tree }> | undefined
  /** A tree to use instead of the workspace's base. */
  base?: Tree | undefined
  /** The patch ends with the file that takes it past this many bytes. */
  most?: number | undefined
  /** Shows what this step changed, instead of comparing checkpoints. */
  step?: string | undefined
  paths?: string[] | undefined
  /** Paths outside the project are refused. */
  insideOnly?: boolean | undefined
  /** For a person to read: leaves out ignored files, unless they are named, and the contents of binary files. A patch has what matters most first. */
  brief?: boolean | undefined
  /** Who reads the reasons for which changes are held back. */
  audience: Audience
}

interface Selection {
  changes: (TreeChange & Pick<Change, 'heldBack'>)[]
  /** The held-back changes that are not shown as files, such as a deleted ref. */
  others: HeldBack[]
  omitted: number
}

/**
 * Resolves the references in `query` that mean other workspaces, and then runs `verb` under this workspace's lock.
 * Those references are `NAME:CHECKPOINT`, and a bare name that no checkpoint has.
 */
export function acrossWorkspaces<T>(
  registry: Registry,
  workspace: Workspace,
  find: (name: string) => Workspace | undefined,
  query: DiffQuery,
  verb: (workspace: Captured, query: DiffQuery) => Promise<T>,
): Promise<T> {
  return registry.inProject(workspace.project, async () => {
    const foreign: DiffQuery['foreign'] = new Map()
    for (const reference of [query.from ?? '', query.to ?? '']) {
      const [name = '', checkpoint] = reference.split(':')
      if (checkpoint === undefined && (/^\d*$/.test(name) || workspace.log.names().has(name))) continue
      const owner = find(name)
      if (!owner && checkpoint !== undefined) throw noSuchWorkspace(name, [], workspace.info.project !== null)
      if (!owner)
        throw new PawlError('not-found', `no checkpoint is named ${JSON.stringify(name)}, and no workspace`, {
          hint: prose`list them with ${cli`log`} and ${cli`ls`}`,
        })
      await owner
        .withOwnLock('changes', (locked) => {
          foreign.set(reference, {
            owner: locked,
            head: (checkpoint ? openCheckpoint(locked, checkpoint) : locked.state).head,
          })
        })
        .catch((error) => Promise.reject(addressError(error, { workspace: owner.name })))
    }
    return workspace.withOwnLock('changes', (locked) => verb(locked, { ...query, foreign }))
  })
}

/** Formats the selected changes as a patch. `omitted` counts the ignored files that a brief patch leaves out. */
export async function patch(workspace: Captured, query: DiffQuery): Promise<{ bytes: Buffer; omitted: number }> {
  const { changes, others, omitted } = await select(workspace, query)
  const nameOf = (key: Key): string => shownKey(workspace.layout, key).replace(/^\//, '')
  const note = (key: Key, reason: string): string =>
    `# held back: ${quote(shownKey(workspace.layout, key))}: ${reason}\n`
  const parts = others.map(({ key, reason }) => Buffer.from(note(key, render(reason, query.audience)), 'latin1'))
  let room = query.most ?? Number.POSITIVE_INFINITY
  for (const { key, from = key, before, after, heldBack } of query.brief ? forReading(workspace, changes) : changes) {
    if (room < 0) break
    let part = formatPatch(workspace.store, { from: nameOf(from), to: nameOf(key), before, after }, !query.brief)
    // `git apply` refuses a patch with a path in `.git`, so such a change is written as comments, which it skips.
    if (isInGit(key) && !query.brief && !query.paths?.length) part = part.replace(/[^\n]*\n/g, '# $&')
    if (heldBack) part = note(key, heldBack) + part
    parts.push(Buffer.from(part, 'latin1'))
    room -= part.length
  }
  return { bytes: Buffer.concat(parts), omitted }
}

function forReading({ layout }: Captured, changes: Selection['changes']): Selection['changes'] {
  const ranked = changes.map((change) => ({ ...toChange(layout, change), heldBack: change.heldBack, change }))
  return inReadingOrder(ranked).map(({ change }) => change)
}

/** Lists the files of the patch, with their line counts. As in Git, an empty directory is not among them. */
export async function statsIn(
  workspace: Captured,
  query: DiffQuery,
): Promise<{ stats: ChangeStat[]; omitted: number }> {
  const { changes, omitted } = await select(workspace, query)
  const stats: ChangeStat[] = []
  for (const change of changes) {
    if (![change.before, change.after].some((entry) => entry && entry.type !== 'dir')) continue
    stats.push({
      ...toChange(workspace.layout, change),
      heldBack: change.heldBack,
      ...countLines(workspace.store, change),
    })
  }
  return { stats, omitted }
}

export async function changesIn(workspace: Captured, query: DiffQuery): Promise<Change[]> {
  const { changes } = await select(workspace, query)
  return changes.map((change) => ({ ...toChange(workspace.layout, change), heldBack: change.heldBack }))
}

export async function filePairs(workspace: Captured, query: DiffQuery): Promise<FilePair[]> {
  const encode = (entry: Entry | undefined): string | undefined => {
    if (entry?.type !== 'file')
      return entry?.type === 'link' ? Buffer.from(entry.target, 'latin1').toString('base64') : undefined
    return (
      entry.size > MAX_TEXT_BYTES ? Buffer.from(`${entry.size} bytes, ${entry.content}\n`) : workspace.store.read(entry)
    ).toString('base64')
  }
  const { changes } = await select(workspace, query)
  return changes.map(({ key, before, after, heldBack }) => ({
    path: shown(workspace.layout, key),
    before: encode(before),
    after: encode(after),
    heldBack,
  }))
}

async function select(workspace: Captured, query: DiffQuery): Promise<Selection> {
  const { store, layout } = workspace
  const [before, last] = ends(workspace, query)
  const whole = withoutReads(store, before, sparingClosed(workspace, before, last))
  const keys = selectKeys(workspace, query.paths ?? [], [before, whole, workspace.state.head])
  if (query.insideOnly && keys.some((key) => !isWithin(pathOf(layout, key), layout.project)))
    throw new PawlError('forbidden', 'a viewer looks only inside the project')
  const work = workspace.scratch.leaveOut(before, whole, keys)
  const isTaken = (key: Key): boolean => within(keys)(key) || swapsDirectory(before, work, key)
  const after = keys.length > 0 ? takeChanges(before, work, isTaken) : work
  // Changes outside the project are included only when their paths are named.
  const inProject = ({ key }: TreeChange): boolean =>
    key.startsWith(`${PROJECT}/`) || (layout.zones.length > 0 && isWithin(pathOf(layout, key), layout.project))
  // Between checkpoints, a closed file's placeholder turns into content when a rule opens it, which is no change. A
  // pending change is left out only if neither side has content.
  const isPending = !(query.from ?? query.to ?? query.step)
  const isVeiled = (sides: (Entry | undefined)[]): boolean =>
    isPending ? sides.every((side) => !side || isPlaceholder(side)) : sides.some(isPlaceholder)
  const held = isPending && !query.base ? await heldUntilNamed(workspace) : []
  const reasons = new Map(held.map(({ key, reason }) => [key, render(reason, query.audience)]))
  const reasonAt = (key: Key): string | undefined => (key ? (reasons.get(key) ?? reasonAt(parentOf(key))) : undefined)
  const isNamed = (key: Key): boolean => keys.some((chosen) => isInGit(`${chosen}/`) && isWithin(key, chosen))
  const inGit = gitFileChanges(store, before, whole, (key) => isNamed(key) || (reasons.has(key) && within(keys)(key)))
  const files = listChanges(before, after).filter((change) =>
    keys.length > 0 ? keysOf(change).some(within(keys)) : inProject(change),
  )
  // A comparison of workspaces has pawl's handoff notes only if a path in `.agent/` is named.
  const compared = [...(query.foreign?.values() ?? [])].map(({ owner }) => owner)
  const hasNotes = compared.length === 0 || keys.some((key) => inAgentDirectory(`${key}/`) !== undefined)
  const all = [...(hasNotes ? files : withoutHandoffNotes([workspace, ...compared], files)), ...inGit]
    .filter((change) => !isVeiled([change.before, change.after]))
    .map((change) => ({ ...change, heldBack: keysOf(change).map(reasonAt).findLast(Boolean) }))
  const shownKeys = new Set(inGit.map(({ key }) => key))
  const others = held.filter(({ key }) => isInGit(`${key}/`) && within(keys)(key) && !shownKeys.has(key))
  if (!query.brief || keys.some((key) => key !== PROJECT)) return { changes: all, others, omitted: 0 }
  const ignoredRootOf = ignoredInReview(store, layout, [before, after])
  const changes = all.filter((change) => change.heldBack || !keysOf(change).every(ignoredRootOf))
  return { changes, others, omitted: all.length - changes.length }
}

/** Returns the two trees that the query compares. */
function ends(workspace: Captured, { from, to, step, foreign, base }: DiffQuery): [Tree, Tree] {
  if (step !== undefined) return treesAround(workspace, step)
  const headAt = (reference: string | undefined): Tree | undefined =>
    reference ? (foreign?.get(reference) ?? openCheckpoint(workspace, reference)).head : undefined
  const [before, after] = [headAt(from) ?? base ?? workspace.state.base, headAt(to) ?? workspace.state.head]
  return [before, [...(foreign?.values() ?? [])].reduce((tree, { owner }) => sparingClosed(owner, before, tree), after)]
}

/** Returns the workspace's files before and after a step. */
export function treesAround(workspace: Captured, step: string): [Tree, Tree] {
  const number = findStep(workspace, step)
  const events = workspace.log.ofStep(number)
  if (hasExpired(events)) {
    throw new PawlError('expired', `the files of step ${number} have expired`, {
      hint: prose`${cliIn(workspace.subject)`show ${number}`} still lists them`,
    })
  }
  const summed = only(events, 'ended')[0]?.withChildren ? unexpired(workspace.log.family(number)) : events
  return netChange(workspace.store, summed) ?? [Tree.empty, Tree.empty]
}
