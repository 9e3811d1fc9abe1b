// Chooses what `undo` reverts when no step is named.
import { hasExpired, isUnasked, netChange, only } from '../evidence/index.ts'
import type { StepKind } from '../protocol/api.ts'
import { SSH_TRIGGER } from '../protocol/ssh.ts'
import { anyChange } from '../tree/changes.ts'
import { withoutReads } from '../tree/sqlite/reads.ts'
import { Tree } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'

const UNDONE_BY_DEFAULT: StepKind[] = [
  'run',
  'tool',
  'activity',
  'apply',
  'restore',
  'discard',
  'merge',
  'file',
  'note',
]

/**
 * Returns the steps of the latest change, latest first. That is one step, unless it is part of a command over SSH that
 * has ended: then it is the command, or else those of its parts that no other change has followed.
 * A session picks only among its own steps.
 */
export function latestChange(workspace: Workspace, session: string | undefined): number[] {
  const { log } = workspace
  const parts: number[] = []
  let command: number | undefined
  for (const step of standingChanges(workspace, session)) {
    command ??= endedCommandOf(workspace, step)
    if (command === undefined) return [step]
    if (step <= command) break
    if (!log.ancestry(step).some((each) => each.step === command)) return parts
    if (log.started(step)?.parent === command) parts.push(step)
  }
  return command === undefined ? [] : [command]
}

/**
 * Returns the command over SSH that a step is part of, if it has ended and had no terminal. While it runs, it may be an
 * editor's server, whose saves are undone one by one. On a terminal, each part is something that the person typed.
 */
function endedCommandOf({ log }: Workspace, step: number): number | undefined {
  const { kind, trigger, parent } = log.started(step) ?? {}
  if (kind !== 'activity' || trigger !== SSH_TRIGGER || parent === undefined) return undefined
  const ended = log.firstOf(parent, 'ended')
  return ended?.exitCode !== undefined && !ended.recording ? parent : undefined
}

/** Yields the steps that changed something and are not undone, latest first. */
function* standingChanges(workspace: Workspace, session: string | undefined): Generator<number> {
  const { log, store, scratch } = workspace
  const undone = log.undone()
  const appliedSessions = new Set<number | undefined>()
  for (let step = log.lastStep; step > 0; step--) {
    const events = log.ofStep(step)
    const [started] = only(events, 'started')
    if (!started || undone.has(step) || !UNDONE_BY_DEFAULT.includes(started.kind)) continue
    if (started.kind === 'apply' && step <= log.lastImported) continue
    if (isUnasked(started) || (session !== undefined && started.session !== session)) continue
    // What an agent wrote between two calls is numbered after the second, which is the later change.
    if (started.kind === 'activity' && started.trigger === 'hook') continue
    // While a session runs, its tool calls can be undone but the session itself cannot.
    if (log.undoneBy(step, undone) || (started.agent && workspace.workingState.open.includes(step))) continue
    // A session's closing apply is logged after its tool calls. Skip it here, and count the session as changed instead.
    if (started.kind === 'apply' && log.started(started.parent ?? 0)?.agent && appliedSessions.add(started.parent))
      continue
    const [ended] = only(events, 'ended')
    const wrote = (): boolean => {
      const [before, after] = (!hasExpired(events) && netChange(store, events)) || [Tree.empty, Tree.empty]
      // A command that wrote only scratch is shown as changing nothing. The other kinds are asked for to change files.
      const counted = ['run', 'tool', 'activity'].includes(started.kind) ? scratch.leaveOut(before, after) : after
      return anyChange(before, withoutReads(store, before, counted), () => true)
    }
    const changed =
      ['apply', 'merge'].includes(started.kind) ||
      appliedSessions.has(step) ||
      (ended?.changes && !ended.withChildren) ||
      wrote()
    // A step and its apply are undone together.
    if (changed) yield started.kind === 'apply' ? (started.parent ?? step) : step
  }
}
