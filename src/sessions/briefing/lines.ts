// Formats tasks, checks and errors as single lines for a briefing or a handoff note. Names and commands are untrusted.

import { oneLine } from '../../model/text.ts'
import { withoutTokens } from '../../model/tokens.ts'
import { abridge } from '../../model/units.ts'
import type { Step } from '../../protocol/api.ts'
import type { CheckInfo, TaskInfo } from '../../protocol/handoff.ts'

export function names(all: string[], most = 4): string {
  return abridge(
    all.map((name) => oneLine(name, 80)),
    most,
  )
}

export function commandWords(command: string[] = []): string {
  return redactedLine((command[0] === 'sh' && command[1] === '-c' ? command.slice(2) : command).join(' '), 120)
}

/** Redacts tokens before shortening the line, because a truncated token might not be recognised. */
function redactedLine(text: string, most: number): string {
  return oneLine(withoutTokens(text), most)
}

export function taskLine(task: TaskInfo): string {
  const { id, title, status, owner, finishedIn, check, waitsFor, unverified, changed = [], failing } = task
  const why = failing
    ? 'its check now fails'
    : changed.length > 0
      ? `${names(changed, 3)} changed`
      : 'its check has not passed here'
  const state = finishedIn
    ? `finished in the workspace ${finishedIn}, and not merged`
    : owner
      ? `claimed by ${oneLine(owner, 60)}`
      : status === 'stale'
        ? `was done, now stale: ${why}`
        : unverified
          ? `done, unverified: ${check ? 'its check was added by a session' : 'it has no check'}`
          : status === 'pending' && waitsFor.length > 0
            ? `waits for ${names(waitsFor)}`
            : status.replace('_', ' ')
  const remarks = [
    state,
    check && `check: ${redactedLine(check, 80)}`,
    task.ignoredCheck !== undefined && "a session changed the check in progress.json, and the person's counts",
    testsRemark(task.changedTests),
  ]
  return `${oneLine(id, 64)}${title ? `: ${redactedLine(title, 160)}` : ''} (${remarks.filter(Boolean).join('; ')})`
}

function testsRemark(changedTests: string[] | undefined): string | undefined {
  return changedTests && `the check read tests that were changed in the workspace: ${names(changedTests, 3)}`
}

export function checkLine({ name, command, step, status, external, changed, changedTests }: CheckInfo): string {
  const state =
    step === undefined ? 'not run' : status === 'stale' ? `stale, since ${names(changed, 3)} changed` : status
  const remarks = [state, external && 'it used the network, so files cannot vouch for it', testsRemark(changedTests)]
  return `${oneLine(name, 80)} (${commandWords(command)}): ${remarks.filter(Boolean).join('; ')}`
}

/** Describes a failed step. Undefined if the step did not fail. */
export function errorLine({
  step,
  session,
  command,
  exitCode,
  cutOff,
  startedAt,
}: Pick<Step, 'step' | 'session' | 'command' | 'exitCode' | 'cutOff' | 'startedAt'>): string | undefined {
  if (!cutOff && !exitCode) return undefined
  const ending = cutOff ? `cut off (${cutOff})` : `exit ${exitCode}`
  return `${startedAt.slice(0, 19)}Z ${session ? `${session} ` : ''}step ${step}, ${ending}: ${commandWords(command)}`
}
