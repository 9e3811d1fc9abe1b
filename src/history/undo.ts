import { closedBetween, gatesOf, OPEN_IT } from '../access/index.ts'
import { type Changed, differVisibly, hasExpired, type Logged, only, StepReader, unexpired } from '../evidence/index.ts'
import { type Join, type State, withProject } from '../graph/index.ts'
import { knownAgentOf } from '../model/agents.ts'
import { PawlError } from '../model/errors.ts'
import { cliIn, type Hint, prose } from '../model/hints.ts'
import { child, isWithin, readable } from '../model/paths.ts'
import { SIGNERS } from '../model/rules.ts'
import { abridge } from '../model/units.ts'
import { worded } from '../model/wording.ts'
import type { Moved, Notice } from '../protocol/api.ts'
import { SSH_TRIGGER } from '../protocol/ssh.ts'
import {
  adoptLayout,
  commitAndCheckOut,
  endSpentCalls,
  listed,
  memoryBeyondUndo,
  movedKeys,
  whileHeld,
} from '../runtime/index.ts'
import { withContestsOf } from '../tree/contested.ts'
import { isOutside, OUTSIDE, shownPath } from '../tree/layout.ts'
import { mergeTrees } from '../tree/merge.ts'
import type { Conflict } from '../tree/merge-types.ts'
import { type Key, same, Tree } from '../tree/tree.ts'
import { type Caller, type Locked, Transaction, type Workspace } from '../workspace/index.ts'
import { insistOnReview } from './approvals.ts'
import { withCheckoutUndone } from './branches/going-back.ts'
import { checkNotRebased } from './branches/taken-back.ts'
import { latestChange } from './latest-change.ts'
import { conflictError, freshenIfMoved, objectPolicy, readStep } from './merging.ts'
import { latestTurn, turnAt } from './turns.ts'
import { undoOnHost } from './undo-host.ts'

/** Reverts one step and its children, or the turn of a prompt, and keeps the later steps. */
export function undo(
  workspace: Locked,
  caller: Caller,
  reference: string | { turn: true } | undefined,
): Promise<Moved> {
  return whileHeld(workspace, async () => {
    if (!caller.inside) await endSpentCalls(workspace)
    const chosen = chosenSteps(workspace, caller, reference)
    const target = chosen.at(-1)
    if (target === undefined)
      throw new PawlError('refused', 'there is nothing to undo', {
        hint: prose`list the steps with ${cliIn(workspace.subject)`log`}`,
      })
    const { prompts, steps } = chosen.length > 1 ? { prompts: [], steps: chosen } : stepsBehind(workspace, target)
    const slices = slicesToUndo(workspace, target, steps)
    if (caller.role === 'agent' && slices.some((slice) => slice.host))
      throw new PawlError('forbidden', `an agent cannot undo step ${target}, which changed the user's files`, {
        hint: 'ask the user to do it, outside the workspace',
      })
    if (slices.some((slice) => slice.host)) await adoptLayout(workspace)
    if (slices.some((slice) => slice.host) && isRedo(workspace, target)) insistOnReview(workspace, 'apply', {})
    checkZones(workspace, target, slices)
    await checkNotRebased(workspace, target, slices)
    const { state: reverted, conflicts } = revert(workspace, slices)
    checkOpen(workspace, target, slices, reverted)
    const state = conflicts.length === 0 && (await withCheckoutUndone(workspace, slices, reverted))
    if (!state) {
      if (conflicts.length === 0) conflicts.push({ key: child(workspace.layout.gitDir, 'HEAD') })
      const hint = conflictHint(workspace, slices, conflicts, prompts[0] ?? target - 1)
      throw conflictError(workspace, `undo step ${target}`, conflicts, 'changed again since', hint)
    }

    const transaction = new Transaction(workspace)
    const step = transaction.start('undo', caller, { target })
    for (const each of [...prompts, ...steps]) transaction.add(step, { type: 'undid', target: each })
    const sync = syncBehind(workspace, target)
    if (sync) transaction.config.followSuspended = sync === 'undone'
    const record = (host?: [Tree, Tree]): void => {
      // If the host already has the work, redoing an apply must not record this workspace as its source. Undoing that
      // redo would then forget which workspace delivered the work.
      const isIdle = host !== undefined && !differVisibly(workspace, ...host)
      const joins = slices
        .flatMap((slice) => joinsOf(workspace, slice).toReversed())
        .filter((join) => !(isIdle && 'undone' in join))
      transaction.change(step, state, { host, ancestry: (branch, undone) => branch.undo(undone, joins, host?.[1]) })
      transaction.end(step)
    }
    const applies = slices.flatMap(({ host }) =>
      host ? [host.map((id) => workspace.store.tree(id)).reverse() as [Tree, Tree]] : [],
    )
    if (applies.length === 0) record()
    const notices = await (applies.length > 0
      ? undoOnHost(workspace, transaction, target, applies, record)
      : commitAndCheckOut(workspace, transaction, {
          from: slices.slice(-1).flatMap(({ head }) => (head ? workspace.store.tree(head[0]) : [])),
        }))
    return {
      step: readStep(workspace, step),
      notices: [
        ...(reference ? [] : severalSaves(workspace, target, slices, step)),
        ...notices,
        ...beyondUndo(workspace, target, steps),
        ...memoryBeyondUndo(workspace, target),
      ],
    }
  })
}

/** Warns if an undo that named no step took back several saves, since the person may have meant only the last. */
function severalSaves({ log, subject }: Workspace, target: number, slices: Logged<Changed>[], step: number): Notice[] {
  const saves = [...new Set(slices.map((slice) => slice.step))].sort((a, b) => a - b)
  if (saves.length < 2 || log.started(target)?.trigger !== SSH_TRIGGER) return []
  const [first = target, last = target] = [saves[0], saves.at(-1)]
  return [
    worded({
      code: 'several-steps-undone',
      message: `took back ${saves.length} steps of an SSH session that has ended, from step ${first} to step ${last}`,
      hint: prose`${cliIn(subject)`undo ${step}`} brings them all back; after that, ${cliIn(subject)`undo ${last}`} takes back only the last`,
    }),
  ]
}

/** Returns the steps that a request to undo means, latest first. */
export function chosenSteps(
  workspace: Workspace,
  { session }: Pick<Caller, 'session'>,
  reference: string | { turn: true } | undefined,
): number[] {
  if (typeof reference === 'string') return [workspace.log.resolve(reference)]
  return reference ? [latestTurn(workspace, session)] : latestChange(workspace, session)
}

/** Says how to get past a conflict. A restore is not offered if it would drop what a person saved over SSH. */
function conflictHint(workspace: Workspace, slices: Logged<Changed>[], conflicts: Conflict[], before: number): Hint {
  const { log, store, subject } = workspace
  const undone = log.undone()
  const own = new Set(slices.map(({ step }) => step))
  const saves = unexpired(log.after(log.started(before)?.seq ?? 0)).filter(
    ({ step, type }) =>
      type === 'changed' && !own.has(step) && log.started(step)?.trigger === SSH_TRIGGER && !log.undoneBy(step, undone),
  )
  const inTheWay = only(saves, 'changed').findLast(
    ({ head }) => head && conflicts.some(({ key }) => !same(store.tree(head[0]).at(key), store.tree(head[1]).at(key))),
  )?.step
  if (inTheWay)
    return prose`step ${inTheWay} saved that over SSH; see the edit with ${cliIn(subject)`show ${inTheWay}`}, and to give it up, run ${cliIn(subject)`undo ${inTheWay}`} first`
  const later = prose`undo the later steps first (${cliIn(subject)`log -- PATH`} lists them)`
  return saves.length > 0 ? later : prose`${later}, or go back with ${cliIn(subject)`restore ${before}`}`
}

/** Returns the steps that undoing `target` reverts with their children: those of its turn if it is a prompt, or itself. */
export function stepsBehind(workspace: Workspace, target: number): { prompts: number[]; steps: number[] } {
  return workspace.log.started(target)?.kind === 'prompt' ? turnAt(workspace, target) : { prompts: [], steps: [target] }
}

function checkZones({ store, layout }: Workspace, target: number, slices: Changed[]): void {
  const moved = slices.flatMap(({ head, host }) => {
    const ids = head ?? host
    return ids ? movedKeys(layout, store.tree(ids[0]), store.tree(ids[1])) : []
  })
  if (moved.length === 0) return
  throw new PawlError('refused', `cannot undo step ${target}: \`skip:\` in pawl.yaml has changed for its paths since`, {
    hint: 'put that back first',
  })
}

function checkOpen(workspace: Workspace, target: number, slices: Changed[], { head }: State): void {
  const { store, state } = workspace
  const touched = slices.flatMap((slice) => {
    const [before, after] = (slice.host ?? slice.head ?? []).map((id) => store.tree(id))
    const keys = before && after ? closedBetween(workspace, before, after) : []
    return keys.filter((key) => slice.host || head.at(key) || state.base.at(key))
  })
  if (touched.length > 0)
    throw new PawlError('refused', `cannot undo step ${target}: a rule closes ${listed(workspace, touched)}`, {
      hint: OPEN_IT,
    })
}

/** Returns notices about what a step did that undo cannot take back: network use, and writes to shared directories. */
function beyondUndo(workspace: Workspace, target: number, reverted: number[]): Notice[] {
  const { log } = workspace
  const reader = new StepReader(workspace)
  const steps = new Set(reverted.flatMap((each) => log.family(each, new Map())).map(({ step }) => step))
  // What an agent does outside its tool calls is skipped, because its connections to its provider are expected.
  const isAgents = (step: number): boolean => {
    const { kind, parent = 0, command = [] } = log.started(step) ?? {}
    return kind === 'activity' ? isAgents(parent) : knownAgentOf(command) !== undefined
  }
  const done = [...steps]
    .filter((step) => !isAgents(step))
    .flatMap((step) => reader.detail(step)?.effects ?? [])
    .filter(({ outcome }) => outcome === 'ok')
  const shared = gatesOf(workspace)
    .filter(({ rule }) => rule === 'share')
    .map(({ path }) => readable(shownPath(workspace.layout, path)))
  // A signature is made on this machine. If it opened a connection, that has an effect of its own.
  const hosts = new Set(done.flatMap(({ host }) => (host && !Object.hasOwn(SIGNERS, host) ? host : [])))
  const written = shared.filter((directory) =>
    done.some(({ op, path = '' }) => !['read', 'list', 'exec'].includes(op) && isWithin(path, directory)),
  )
  return [
    ...(hosts.size > 0
      ? [
          {
            code: 'irreversible' as const,
            message: `step ${target} also used the network (${abridge([...hosts])}); undo cannot take that back`,
          },
        ]
      : []),
    ...(written.length > 0
      ? [
          {
            code: 'irreversible' as const,
            message: `step ${target} also wrote straight to the shared ${abridge(written)}; undo cannot take that back`,
          },
        ]
      : []),
  ]
}

function revert(workspace: Workspace, slices: Logged<Changed>[]): { state: State; conflicts: Conflict[] } {
  const { store, scratch } = workspace
  const state = { ...workspace.state }
  const conflicts: Conflict[] = []
  for (const slice of slices) {
    const backwards = { blobs: store, renames: true, prefer: 'theirs', objects: 'follow' } as const
    const [then, since] = baseChange(workspace, slice)
    state.base = mergeTrees({ base: since, ours: state.base, theirs: then }, backwards).tree
    if (!slice.head) continue
    const [before, after] = slice.head.map((id) => store.tree(id)) as [Tree, Tree]
    const freshen = freshenIfMoved(after, state.head)
    const merged = mergeTrees(
      { base: after, ours: state.head, theirs: before },
      { blobs: store, renames: true, freshen, objects: objectPolicy(workspace) },
    )
    state.head = merged.tree
    // A write that comes back from a discard conflicts with the host as it did before.
    if (!same(before.at(OUTSIDE), after.at(OUTSIDE)))
      for (const { base } of only(workspace.log.ofStep(slice.step), 'ended'))
        if (base) state.base = withContestsOf(store.tree(base), state.base, state.head)
    // Every command rewrites scratch, and an agent its own settings. Conflicts there must not block an undo, so the
    // later version stays.
    const isSession = workspace.log.started(slice.step)?.agent
    conflicts.push(...merged.conflicts.filter(({ key }) => !scratch.has(key) && !(isSession && isOutside(key))))
  }
  return { state, conflicts }
}

function joinsOf({ positions }: Workspace, { step }: Logged<Changed>): Join[] {
  return positions.find(step)?.joins ?? []
}

/**
 * Returns the base before and after a step. For a merge these come from the history graph, because the merge's source
 * may have applied the same work since. Undoing the merge must then leave the workspace behind the host, rather than
 * with pending changes that would revert the host.
 */
function baseChange(workspace: Workspace, slice: Logged<Changed>): [before: Tree, after: Tree] {
  const { store, project } = workspace
  const { graph } = project
  const [before = Tree.empty, after = Tree.empty] = slice.base?.map((id) => store.tree(id)) ?? []
  const [join, ...others] = joinsOf(workspace, slice)
  if (!join || 'applied' in join || others.length > 0) return [before, after]
  const nodes = [join.before.project, join.after.project]
  // A merge that has itself been applied is undone like any other applied step, which leaves its reversal pending.
  const merged = Math.max(...nodes)
  if (graph.isApplied(merged) && graph.descendsFrom([workspace.tips.project], merged)) return [before, after]
  const [then = before, since = after] = nodes.map((node) => graph.treeOf(graph.hostBases([node])))
  return [withProject(before, then), withProject(after, since)]
}

/** Returns the changes of `steps` and their children that still stand, latest first. Throws if they cannot be undone. */
function slicesToUndo(workspace: Workspace, target: number, steps: number[]): Logged<Changed>[] {
  const { log, subject, scratch } = workspace
  const undone = log.undone()
  const refuse = (why: string, hint?: Hint): PawlError =>
    new PawlError('refused', `cannot undo step ${target}: ${why}`, { hint })
  if (workspace.workingState.open.includes(target))
    throw refuse('it is still running', prose`end it first with ${cliIn(subject)`kill ${target}`}`)
  const undoneBy = log.undoneBy(target, undone)
  // An agent can go on working in a turn that was undone.
  if (undoneBy && (steps.length === 0 || steps.includes(target)))
    throw refuse(`step ${undoneBy} undid it already`, prose`redo it with ${cliIn(subject)`undo ${undoneBy}`}`)
  const events = steps.flatMap((step) => log.family(step, undone)).sort((a, b) => a.seq - b.seq)
  const running = events.find(({ step }) => workspace.workingState.open.includes(step))?.step
  if (running)
    throw refuse(`its step ${running} is still running`, prose`end it first with ${cliIn(subject)`kill ${running}`}`)
  if (hasExpired(events)) {
    throw new PawlError('expired', `cannot undo step ${target}: its checkpoint has expired`, {
      hint: 'keep checkpoints longer with `keep:` in pawl.yaml',
    })
  }
  const slices = only(events, 'changed').reverse()
  if (slices.length === 0)
    throw refuse(
      ['it changed no files', ...beyondUndo(workspace, target, steps).map(({ message }) => message)].join('; '),
    )
  if (target <= log.lastImported && slices.some(({ host }) => host))
    throw refuse('it was applied before the import, to other files than yours')
  const shared = sharedWithOthers(workspace, slices).filter((key) => !scratch.has(key))
  if (shared.length > 0) {
    throw refuse(
      `another step wrote ${listed(workspace, shared)} at the same time`,
      prose`go back to before both with ${cliIn(subject)`restore CHECKPOINT -- PATH`}`,
    )
  }
  return slices
}

/** Returns the keys that one of `slices` wrote at the same time as a step that is not being undone. */
function sharedWithOthers({ log }: Workspace, slices: Logged<Changed>[]): Key[] {
  const writers = new Map<Key, Set<number>>()
  for (const { step, shared = [] } of slices)
    for (const key of shared) writers.set(key, (writers.get(key) ?? new Set()).add(step))
  if (writers.size === 0) return []
  const own = new Set(slices.map(({ step }) => step))
  const since = log.started([...own].reduce((a, b) => Math.min(a, b)))?.seq
  const others = new Set(log.ofType('changed', since).flatMap(({ step, shared = [] }) => (own.has(step) ? [] : shared)))
  return [...writers].flatMap(([key, steps]) => (steps.size > 1 && !others.has(key) ? [] : key))
}

/** Whether undoing `step` comes to undoing a sync, or to redoing one. */
function syncBehind(workspace: Workspace, step: number): 'undone' | 'redone' | undefined {
  const [started] = only(workspace.log.ofStep(step), 'started')
  // A sync with a command resolved one conflict. Following leaves conflicts alone, so it would not redo that sync.
  if (started?.kind === 'sync') return started.command ? undefined : 'undone'
  const inner =
    started?.kind === 'undo' && started.target !== undefined ? syncBehind(workspace, started.target) : undefined
  return inner && (inner === 'undone' ? 'redone' : 'undone')
}

function isRedo(workspace: Workspace, step: number): boolean {
  const { kind, target } = workspace.log.started(step) ?? {}
  return kind === 'undo' && target !== undefined && !isRedo(workspace, target)
}
