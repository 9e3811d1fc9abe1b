// Going back: to a checkpoint, or to the base.
import { differVisibly } from '../evidence/describe.ts'
import { isApplied, type Started } from '../evidence/events.ts'
import { nowNs } from '../model/metadata.ts'
import type { Moved, Notice } from '../protocol/api.ts'
import { listChanges } from '../tree/changes.ts'
import { graft } from '../tree/draft.ts'
import { mergeTrees } from '../tree/merge.ts'
import type { MergeOptions } from '../tree/merge-types.ts'
import { takeChanges } from '../tree/partial.ts'
import type { Key, Tree } from '../tree/tree.ts'
import { type Checkpoint, openCheckpoint } from './checkpoints.ts'
import { freshenIfMoved, hostSide, listed, parkedNotices, readStep } from './merging.ts'
import { isInZone, movedKeys } from './rezone.ts'
import { closedInTheWay, isPlaceholder, OPEN_IT } from './rules/closed.ts'
import { selectKeys, within } from './selection.ts'
import { Transaction } from './transaction.ts'
import { land, whileHeld } from './view.ts'
import type { Caller, Workspace } from './workspace.ts'

/** Takes back all that the workspace did since a checkpoint, and nothing that came from the host. */
export function restore(workspace: Workspace, caller: Caller, reference: string, paths: string[]): Promise<Moved> {
  const verb = async (): Promise<Moved> => {
    const checkpoint = openCheckpoint(workspace, reference)
    const { tree, conflicts, parked } = withHostChanges(workspace, checkpoint)
    const keys = selectKeys(workspace, paths, [tree, workspace.state.head])
    const { layout } = workspace
    const kept = conflicts.filter((key) => within(keys)(key) && isInZone(layout, key))
    const left = listChanges(checkpoint.base, checkpoint.head).flatMap(({ key }) =>
      within(keys)(key) && !isInZone(layout, key) ? key : [],
    )
    const notices: Notice[] = []
    if (kept.length > 0)
      notices.push({ message: `the host changed ${listed(workspace, kept)} since; its version stays` })
    if (left.length > 0)
      notices.push({ message: `left out ${listed(workspace, left)}, because \`skip:\` in pawl.yaml has changed since` })
    const moved = await goTo(
      workspace,
      caller,
      { kind: 'restore', target: checkpoint.step },
      tree,
      keys,
      checkpoint.head,
    )
    return { ...moved, notices: [...notices, ...(keys.length === 0 ? parkedNotices(parked) : []), ...moved.notices] }
  }
  return whileHeld(workspace, verb, true)
}

export function discard(workspace: Workspace, caller: Caller, paths: string[]): Promise<Moved> {
  const verb = (): Promise<Moved> => {
    const { base, head } = workspace.state
    return goTo(workspace, caller, { kind: 'discard' }, base, selectKeys(workspace, paths, [base, head]))
  }
  return whileHeld(workspace, verb, true)
}

/** The base moves by sync and by apply. Only the stretches between applies are the host's doing. */
function withHostChanges(
  workspace: Workspace,
  checkpoint: Checkpoint,
): { tree: Tree; conflicts: Key[]; parked: string[] } {
  const { store, log, state } = workspace
  const applies = log.ofType('changed', checkpoint.ended.seq).flatMap((event) => (isApplied(event) && event.base) || [])
  const stops = [checkpoint.base, ...applies.map((id) => store.tree(id)), state.base]
  const result = { tree: checkpoint.head, conflicts: [] as Key[], parked: [] as string[] }
  for (let at = 0; at < stops.length; at += 2) {
    const [base = state.base, theirs = state.base] = stops.slice(at, at + 2)
    const options: MergeOptions = {
      blobs: store,
      prefer: 'theirs',
      objects: 'union',
      host: hostSide(workspace, 'theirs'),
      freshen: freshenIfMoved(base, result.tree),
    }
    const merged = mergeTrees({ base, ours: result.tree, theirs }, options)
    result.tree = merged.tree
    result.conflicts.push(...merged.conflicts.map(({ key }) => key))
    result.parked.push(...merged.parked)
  }
  return result
}

async function goTo(
  workspace: Workspace,
  caller: Caller,
  started: Pick<Started, 'kind' | 'target'>,
  target: Tree,
  keys: Key[],
  origin?: Tree,
): Promise<Moved> {
  const { store, layout } = workspace
  const { head } = workspace.state
  const moved = movedKeys(layout, head, target)
  let next = graft(target, head, moved)
  const closed = closedInTheWay(workspace, next)
  next = graft(next, head, closed)
  const named = closed.filter(
    (key) => within(keys)(key) && !isPlaceholder(head.at(key)) && !isPlaceholder(target.at(key)),
  )
  const notices: Notice[] =
    named.length > 0 ? [{ message: `left ${listed(workspace, named)} alone: a rule closes it`, hint: OPEN_IT }] : []
  if (keys.length > 0) {
    // The rest stays, and may have been built from the versions that go.
    const theirs = takeChanges(head, next, within(keys))
    next = mergeTrees({ base: head, ours: head, theirs }, { blobs: store, objects: 'union', freshen: nowNs() }).tree
  }
  if (!differVisibly(workspace, head, next)) return { notices }
  const transaction = new Transaction(workspace)
  const step = transaction.start(started.kind, caller, started)
  if (keys.length === 0) transaction.add(step, { type: 'rewound', to: started.target ?? -1 })
  transaction.change(step, { head: next })
  transaction.end(step)
  notices.push(...(await land(workspace, transaction, { from: origin && [origin] })))
  return { step: readStep(workspace, step), notices }
}
