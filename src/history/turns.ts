// A turn is what an agent does from one prompt of its session to the next.

import { differVisibly, hasExpired, isUnasked, type Logged, netChange, only, type Started } from '../evidence/index.ts'
import { PawlError } from '../model/errors.ts'
import { cliIn, prose } from '../model/hints.ts'
import type { Workspace } from '../workspace/index.ts'
import { isBetweenTurns, rewoundTo } from './rewinds.ts'

export interface Turn {
  /** The step of its prompt. If the agent rewound several turns, they count as one, and this has all their prompts. */
  prompts: [number, ...number[]]
  /** Its steps that changed something and still stand. Each includes its children. */
  steps: number[]
  /** Whether the agent put its files back, and if so whether it was known to wait for a prompt at the time. */
  rewound?: 'while idle' | 'in an open turn' | undefined
}

/** Returns the turn that begins at the step `prompt`. */
export function turnAt(workspace: Workspace, prompt: number): Turn {
  const { log } = workspace
  const { session, parent = 0 } = log.started(prompt) ?? {}
  const undone = log.undone()
  const all = log.ofType('started', log.started(parent)?.seq)
  const own = all.filter((started) => started.session === session)
  const prompts = own.filter(({ kind }) => kind === 'prompt').map(({ step }) => step)
  const end = prompts.find((step) => step > prompt) ?? Number.POSITIVE_INFINITY

  let start = prompt
  const rewinds = new Set<number>()
  for (const started of own.toReversed()) {
    const isWithin = started.step > start && started.step < end && !undone.has(started.step)
    const to = isWithin && started.kind === 'activity' ? rewoundTo(workspace, own, started.step) : undefined
    if (to === undefined) continue
    rewinds.add(started.step)
    start = Math.min(start, to)
  }

  const isAgents = (started: Logged<Started>): boolean => {
    const { kind, step, target = 0 } = started
    if (started.session !== session || step >= end || isUnasked(started)) return false
    // An undo of one of the turn's own steps has cancelled that step. Undoing a turn belongs to no turn.
    if (kind === 'undo') return !roots.has(target) && log.started(target)?.kind !== 'prompt'
    return isBetweenTurns(started) ? rewinds.has(step) : kind !== 'sync' && kind !== 'prompt'
  }
  /** For each step of the turn, its highest ancestor within the turn. */
  const roots = new Map<number, number>()
  const steps = new Set<number>()
  for (const started of all.filter(({ step }) => step > start)) {
    const { step, kind, target = 0 } = started
    const root = roots.get(started.parent ?? 0) ?? (isAgents(started) ? step : undefined)
    if (root !== undefined || (kind === 'undo' && roots.has(target))) roots.set(step, root ?? step)
    if (root !== undefined && log.firstOf(step, 'changed') && !log.undoneBy(step, undone)) steps.add(root)
  }
  const wasIdle = own.some((started) => rewinds.has(started.step) && isBetweenTurns(started))
  return {
    prompts: [start, ...prompts.filter((step) => step > start && step <= prompt)],
    steps: [...steps],
    rewound: wasIdle ? 'while idle' : rewinds.size > 0 ? 'in an open turn' : undefined,
  }
}

/** Whether undoing the turn would make a difference that a user could see. */
export function hasChanges(workspace: Workspace, { steps }: Turn): boolean {
  const { log, store, scratch } = workspace
  const undone = log.undone()
  return steps.some((step) => {
    const events = log.family(step, undone)
    return (
      hasExpired(events) ||
      only(events, 'changed').some((event) => {
        const change = netChange(store, [event])
        return change && differVisibly(workspace, change[0], scratch.leaveOut(...change))
      })
    )
  })
}

/** Returns the prompt of the latest turn whose changes still stand. A session picks only among its own turns. */
export function latestTurn(workspace: Workspace, session: string | undefined): number {
  const { log, subject } = workspace
  const undone = log.undone()
  const prompted = new Set<string | undefined>()
  for (const started of log.ofType('started').reverse()) {
    const { step, kind, agent } = started
    if (session !== undefined && started.session !== session) continue
    if (kind === 'prompt') {
      prompted.add(started.session)
      if (hasChanges(workspace, turnAt(workspace, step))) return step
    }
    // Going on to an earlier session would take back other work than the user means.
    const isOpaque = agent && !prompted.has(started.session) && !undone.has(step)
    if (isOpaque && hasChanges(workspace, { prompts: [step], steps: [step] }))
      throw new PawlError('refused', `cannot undo a turn: the session ${started.session} reported no prompts`, {
        hint: prose`take back the whole session with ${cliIn(subject)`undo ${step}`}`,
      })
  }
  throw new PawlError('refused', 'there is no turn to undo', {
    hint: prose`list the steps with ${cliIn(subject)`log`}`,
  })
}
