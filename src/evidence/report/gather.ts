// Builds a report from a workspace's review summary and what its logs record up to that point.

import { showsPrompts } from '../../model/agents.ts'
import { readable } from '../../model/paths.ts'
import { plainOutput } from '../../model/text.ts'
import { withoutTokens } from '../../model/tokens.ts'
import { rowsOf, subjectsOf } from '../../protocol/effects.ts'
import type { CheckInfo } from '../../protocol/handoff.ts'
import type { CheckEvidence, Report, ReviewSummary, StepRef } from '../../protocol/record.ts'
import type { Advance } from '../../store/index.ts'
import type { Logged } from '../events.ts'
import { effectTables, type History, isHost, namesOf, storedOutput } from '../steps.ts'

/** How many characters of a check's output a report keeps. It keeps the end, where a failure shows. */
const OUTPUT_KEPT = 16_000

export interface Source extends History {
  name: string
  isOwn: boolean
  /** The events of this log that the report covers. */
  events: Logged[]
}

/** Opens the logs that a summary rests on. `open` returns undefined if a log is gone or the caller may not read it. */
export function sourcesOf(standing: ReviewSummary, open: (id: number) => History | undefined): Source[] {
  return standing.sources.flatMap(({ id, name, step: last }, at) => {
    const history = open(id)
    if (!history) return []
    const { store, log, layout } = history
    const isOwn = at === 0
    const events = log.all().filter(({ seq, step }) => (isOwn ? seq <= standing.log.events : step <= last))
    return { store, log, layout, name, isOwn, events }
  })
}

/** An agent's screen shows its prompts, so the recording of its session comes only `withPrompts`. */
export async function gather(
  standing: ReviewSummary,
  sources: Source[],
  advance: Advance,
  withPrompts = false,
): Promise<Report> {
  const report: Report = {
    ...standing,
    checks: standing.checks.map((check) => withOutcome(check, sources)),
    denied: [],
    hosts: [],
    lookups: [],
    answers: [],
    recordings: [],
    prompts: withPrompts ? [] : undefined,
    artifacts: [],
    earlierPolicies: [],
    problems: standing.sources
      .filter(({ name }) => !sources.some((source) => source.name === name))
      .map(({ name }) => `it has work from ${name}, whose log is gone or out of your reach`),
  }
  const [denied, hosts] = [new Map<string, Report['denied'][number]>(), new Map<string, Report['hosts'][number]>()]
  const lookups = new Map<string, Report['lookups'][number]>()
  const policies = new Set<string>()
  for (const { store, log, name, isOwn, events } of sources.toReversed()) {
    const { problem } = log.chain.verify()
    if (problem) Object.assign(report, { altered: true }).problems.push(`${name}: ${problem}`)
    for (const event of events) {
      const ref: StepRef = { step: event.step, workspace: isOwn ? undefined : name }
      for (const table of effectTables(store, [event])) {
        for (const { op, path, exe } of rowsOf(table, 'denied'))
          note(denied, `${op} ${path}\0${exe}`, { op, subject: readable(path), exe: readable(exe) }, ref)
        for (const host of subjectsOf(table, 'connect', 'ok').filter(isHost)) note(hosts, host, { host }, ref)
        for (const host of subjectsOf(table, 'resolve')) note(lookups, host, { host }, ref)
        await advance(0)
      }
      const { type: _type, seq: _seq, ...fields } = event
      if (event.type === 'started' && event.policy) policies.add(event.policy)
      if (event.type === 'started' && event.kind === 'prompt')
        report.prompts?.push(...(log.prompts.of(event.step) ?? []).map((text) => ({ ...ref, text })))
      if (event.type === 'answered') report.answers.push({ ...(fields as typeof event), ...ref })
      if (event.type === 'kept') report.artifacts.push(fields as typeof event)
      if (event.type === 'ended' && event.recording) {
        const { command = [], terminal, agent } = log.started(event.step) ?? {}
        if (withPrompts || !showsPrompts({ agent, command }))
          report.recordings.push({ ...ref, command, terminal, seconds: event.recording.seconds })
      }
    }
  }
  policies.delete(standing.policy)
  for (const name of namesOf(hosts.keys())) lookups.delete(name)
  return {
    ...report,
    denied: [...denied.values()],
    hosts: [...hosts.values()],
    lookups: [...lookups.values()],
    earlierPolicies: [...policies],
  }
}

export function sourceOf(sources: Source[], workspace: string | undefined): Source | undefined {
  return sources.find(({ name, isOwn }) => (workspace === undefined ? isOwn : !isOwn && name === workspace))
}

function note<T>(found: Map<string, T & { steps: StepRef[] }>, key: string, fresh: T, ref: StepRef): void {
  const row = found.get(key) ?? { ...fresh, steps: [] }
  const last = row.steps.at(-1)
  if (last?.step !== ref.step || last.workspace !== ref.workspace) row.steps.push(ref)
  found.set(key, row)
}

function withOutcome(check: CheckInfo, sources: Source[]): CheckEvidence {
  const source = sourceOf(sources, check.workspace)
  const ended = check.step === undefined ? undefined : source?.log.firstOf(check.step, 'ended')
  if (!source || !ended) return check
  // Redact again, because stripping colour codes can join up a token that they had split.
  const output = withoutTokens(plainOutput(storedOutput(source, ended.step).toString()))
  const kept = output.length > OUTPUT_KEPT ? `…${output.slice(-OUTPUT_KEPT)}` : output
  return { ...check, exitCode: ended.exitCode, endedAt: ended.at, output: kept }
}
