// Recognises Claude Code's /rewind, which has no hook. While it waits for a prompt, its own process puts back the files
// that its editing tools changed. What its shell commands did stays.

import { hasExpired, type Logged, netChange, only, type Started, StepReader } from '../evidence/index.ts'
import { knownAgentOf } from '../model/agents.ts'
import { keysOf, listChanges } from '../tree/changes.ts'
import { shownKey } from '../tree/layout.ts'
import { type Key, same, type Tree } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'

const CLAUDE_PROGRAM = /\/claude(\.exe|\/versions\/[^/]+)?$/
const WRITES = ['write', 'create', 'delete', 'rename']
const NOWHERE = Number.POSITIVE_INFINITY

/** Whether a step holds what a session's own processes wrote while the agent waited for a prompt. */
export function isBetweenTurns({ kind, trigger }: Started): boolean {
  return kind === 'activity' && trigger === 'idle'
}

/**
 * Returns the prompt to which the activity `step` rewound, if it did. `own` has the steps of its session. A user can also
 * go forward again before the next prompt. It is then unclear what they want gone, so none of those rewinds counts.
 */
export function rewoundTo(workspace: Workspace, own: Logged<Started>[], step: number): number | undefined {
  const prompts = own.filter(({ kind }) => kind === 'prompt').map((prompt) => prompt.step)
  const [from = 0, until = NOWHERE] = [prompts.findLast((each) => each < step), prompts.find((each) => each > step)]
  const moves = own
    .filter((started) => started.step > from && started.step < until)
    .flatMap((started) => {
      const to = movedTo(workspace, started)
      return to === undefined ? [] : { step: started.step, to }
    })
  if (moves.some(({ to }, at) => to > (moves[at - 1]?.to ?? NOWHERE))) return undefined
  return moves.find((move) => move.step === step && move.to !== NOWHERE)?.to
}

/**
 * If Claude Code rewrote edited files in `activity`, returns the latest prompt that explains it: the one at which they
 * were like that. Returns `NOWHERE` if none does.
 */
function movedTo(workspace: Workspace, activity: Logged<Started>): number | undefined {
  const { log, store } = workspace
  const session = log.started(activity.parent ?? 0)
  if (activity.kind !== 'activity' || !session || knownAgentOf(session.command ?? []) !== 'claude') return undefined
  const earlier = log
    .ofType('started', session.seq)
    .filter(({ step, session: id }) => step < activity.step && id === activity.session)
  // Esc before the model's first answer leaves no trace, so a turn that has had no tool call may be over too.
  const hasCalls = earlier.findLast(({ kind }) => kind === 'prompt' || kind === 'tool')?.kind === 'tool'
  if (!isBetweenTurns(activity) && hasCalls) return undefined
  const changeOf = (step: number): [Tree, Tree] | undefined => {
    const events = log.ofStep(step)
    return hasExpired(events) ? undefined : netChange(store, events)
  }
  const [before, after] = changeOf(activity.step) ?? []
  const keys = before && after ? listChanges(before, after).flatMap(keysOf) : []
  const files = keys.filter((key) => before?.at(key)?.type !== 'dir' && after?.at(key)?.type !== 'dir')
  if (!after || files.length === 0 || !isByClaude(workspace, activity.step, files)) return undefined

  // Claude Code saves a file at each prompt once it has edited it, and before that just ahead of the first edit.
  const saved = new Set<Key>()
  let wasEdited = false
  for (const { step, kind } of earlier.reverse()) {
    const [from, to] = (kind === 'tool' && changeOf(step)) || []
    for (const key of files.filter((each) => !same(from?.at(each), to?.at(each)))) {
      wasEdited = true
      if (same(from?.at(key), after.at(key))) saved.add(key)
    }
    if (kind !== 'prompt') continue
    const events = log.ofStep(step)
    const [ended] = only(events, 'ended')
    if (!ended || hasExpired(events)) return undefined
    const then = store.tree(ended.head)
    if (wasEdited && files.every((key) => saved.has(key) || same(then.at(key), after.at(key)))) return step
    saved.clear()
  }
  return wasEdited ? NOWHERE : undefined
}

/** Whether Claude Code itself wrote the files, and not a command that the user typed into it, such as `git checkout`. */
function isByClaude(workspace: Workspace, step: number, files: Key[]): boolean {
  const paths = new Set(files.map((key) => shownKey(workspace.layout, key)))
  const writes = new StepReader(workspace)
    .effectRows(workspace.log.ofStep(step))
    .filter(({ op, outcome, path, to }) => outcome === 'ok' && WRITES.includes(op) && paths.has(to ?? path))
  return writes.length > 0 && writes.every(({ exe }) => CLAUDE_PROGRAM.test(exe))
}
