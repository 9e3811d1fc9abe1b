// Writes the note that a session leaves for the next one. It is built from the log, never from the agent's own account.

import { ruleFor } from '../access/index.ts'
import { type Logged, only, type Started, StepReader, toEffect } from '../evidence/index.ts'
import { AgentView, type Rewriting, rewrite } from '../history/index.ts'
import { AGENT_FILES, isAt } from '../model/agent-files.ts'
import { tryDecodeText } from '../model/encoding.ts'
import { cliIn, prose } from '../model/hints.ts'
import { inStyleOf, oneLine, tidyText } from '../model/text.ts'
import { count, shellWord } from '../model/units.ts'
import { worded } from '../model/wording.ts'
import type { Notice, Step } from '../protocol/api.ts'
import type { LedgerEntry } from '../protocol/handoff.ts'
import { awaitingReview, fetchedBy } from '../review/index.ts'
import { captureChanges } from '../runtime/index.ts'
import { formatNote } from '../state/stamp.ts'
import { pathOf } from '../tree/layout.ts'
import type { Caller, Locked, Starter } from '../workspace/index.ts'
import { checkLine, errorLine, taskLine } from './briefing/lines.ts'
import { listChecks } from './checks.ts'
import type { SeenClaims } from './claims.ts'
import type { SessionContext } from './context.ts'
import { denialWords, listPaths } from './hooks/feedback.ts'
import { tasksIfReadable } from './progress.ts'
import type { Session } from './records.ts'
import { tasksIn } from './tasks.ts'

const PAWL: Caller = { actor: 'pawl', trigger: 'handoff', role: 'admin' }
const LINES_IN_SECTION = 30
const ERRORS_KEPT = { most: 2000, afterCut: 1000 }

/** Whether the project uses `.agent/` for more than the memory directory that pawl gives Claude Code. */
export function keepsState(view: AgentView): boolean {
  const top = view.key('')
  const isBare = view.users.at(top)?.type === 'dir' && !view.users.at(view.key(AGENT_FILES.claudeMemory))
  return isBare || view.files('').some(({ path }) => !isAt(path, AGENT_FILES.claudeMemory))
}

/**
 * Writes a session's handoff note, and appends its errors to the error log. Checks are judged with the variables of
 * `starter`. Calling it twice is harmless.
 */
export async function writeHandoff(
  sessionContext: SessionContext,
  workspace: Locked,
  session: Session,
  starter: Starter | undefined,
): Promise<Notice[]> {
  const reader = new StepReader(workspace)
  const run = reader.step(session.step)
  const directory = pathOf(workspace.layout, new AgentView(workspace).key(''))
  if (!run || (ruleFor(workspace, directory)?.rule ?? 'allow') !== 'allow') return []
  const events = workspace.log.family(session.step, new Map())
  // The agent exited without starting a conversation, as `claude --version` does.
  const didNothing = session.profile !== undefined && session.conversations.length === 0 && run.exitCode !== undefined
  // This ends the steps of side effects first, so that the note has their outcomes.
  await captureChanges(workspace)
  const shared = {
    claims: await sessionContext.claims.asSeenFrom(workspace),
    ledger: await sessionContext.ledger.list(workspace),
  }
  await rewrite(workspace, PAWL, ['handoff', session.id], (view) => {
    const path = `${AGENT_FILES.logs}/${run.startedAt.slice(0, 16).replace(':', '')}-${session.id}.md`
    if (didNothing || !keepsState(view) || view.bytes(path)) return { files: [] }
    const steps = only(events, 'started').flatMap(({ step }: Logged<Started>) => reader.step(step) ?? [])
    const denials = new Set(
      reader.effectRows(events).flatMap((row) => (row.outcome === 'denied' ? denialWords(toEffect(row)) : [])),
    )
    const errors = [
      ...steps.flatMap((step) => errorLine(step) ?? []),
      ...[...denials]
        .slice(0, LINES_IN_SECTION)
        .map((words) => `${run.startedAt.slice(0, 19)}Z ${session.id} denied: ${words}`),
    ].map((line) => workspace.redactor.text(line))
    const files: Rewriting['files'] = [
      [view.key(path), noteOn(shared, view, { ...PAWL, starter }, session, [run, ...steps.slice(1)], errors)],
    ]
    // A log that is not UTF-8 is left as it is.
    const bytes = view.bytes(AGENT_FILES.errors)
    const log = bytes && tryDecodeText(bytes)
    if (errors.length > 0 && (!bytes || log !== undefined))
      files.push([view.key(AGENT_FILES.errors), withErrors(log, errors)])
    return { files }
  })
  const { length } = awaitingReview(workspace)
  return length > 0
    ? [
        worded({
          code: 'unreviewed-notes',
          message: `${count(length, 'note waits', 'notes wait')} for your review`,
          hint: prose`see ${cliIn(workspace.subject)`memory ls`}`,
        }),
      ]
    : []
}

function noteOn(
  { claims, ledger }: { claims: SeenClaims; ledger: LedgerEntry[] },
  view: AgentView,
  caller: Caller,
  { id }: Session,
  [run, ...steps]: [Step, ...Step[]],
  errors: string[],
): string {
  const { workspace } = view
  const section = (title: string, lines: string[]): string[] => {
    const rest = lines.length > LINES_IN_SECTION ? [`and ${lines.length - LINES_IN_SECTION} more`] : []
    return lines.length > 0
      ? ['', `## ${title}`, '', ...[...lines.slice(-LINES_IN_SECTION), ...rest].map((line) => `- ${line}`)]
      : []
  }
  const ending = run.cutOff ? `was cut off (${run.cutOff})` : `exited with ${run.exitCode}`
  const inProject = run.changes.filter(({ path }) => !/^(\/|\.agent\/)/i.test(path))
  const changed = (['deleted', 'modified', 'renamed', 'added'] as const).flatMap((kind) => {
    const paths = listPaths(
      inProject.filter((change) => change.kind === kind),
      15,
    )
    return paths ? `${kind} ${paths}` : []
  })
  const effects = ledger.filter((entry) => entry.startedAt >= run.startedAt && entry.workspace === workspace.name)
  const checks = listChecks(view, caller).map((check) => {
    const result = check.step === undefined ? undefined : workspace.log.checks().get(check.name)
    return { ...check, command: result?.redacted ?? workspace.redactor.words(check.command) }
  })
  const fetched = fetchedBy(workspace, run.step)
  const body = [
    `# Session ${id}`,
    '',
    `\`${oneLine((run.command ?? []).map(shellWord).join(' '), 200)}\` ran from ${run.startedAt} to ${run.endedAt}, and ${ending}.`,
    `It was step ${run.step} of the workspace ${workspace.name}, with ${count(steps.length, 'step')} in it. pawl wrote this from the record.`,
    ...(fetched ? [`It read text from outside, first from ${fetched}.`] : []),
    ...section('Changed', changed),
    ...section(
      'Undone',
      steps.flatMap(({ step, kind, undone, command = [kind] }) =>
        undone ? `step ${step}: ${oneLine(command.join(' '), 120)}` : [],
      ),
    ),
    ...section('Tasks at its end', tasksIfReadable(view).length > 0 ? tasksIn(claims, view, caller).map(taskLine) : []),
    ...section('Checks at its end', checks.map(checkLine)),
    ...section(
      'Side effects',
      effects.map(({ key, status }) => `${oneLine(key, 120)}: ${status}`),
    ),
    ...section('Errors', errors),
  ]
  // Results are keyed by command, so that giving a failed check's name to another command does not hide the failure.
  const commandOf = ({ command }: Step): string => JSON.stringify(command)
  const latest = new Map(
    steps.flatMap((step) => (step.check && !step.undone ? [[commandOf(step), step] as const] : [])),
  )
  const isGivenUp = ({ check, exitCode }: Step): boolean => exitCode !== 0 && checks.some(({ name }) => name === check)
  const isVerified =
    checks.length > 0 && checks.every(({ status }) => status === 'fresh') && ![...latest.values()].some(isGivenUp)
  return formatNote({
    stamp: { status: isVerified ? 'verified' : 'draft', source: 'agent', session: id, version: '1' },
    other: [],
    body: workspace.redactor.text(`${body.join('\n')}\n`),
  })
}

function withErrors(text: string | undefined, errors: string[]): string {
  const lines = [
    ...tidyText(text ?? '')
      .split('\n')
      .filter(Boolean),
    ...errors,
  ]
  return inStyleOf(
    text,
    `${(lines.length > ERRORS_KEPT.most ? lines.slice(-ERRORS_KEPT.afterCut) : lines).join('\n')}\n`,
  )
}
