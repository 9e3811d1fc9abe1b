// Converts a step into a span. A session is one trace, with its tool calls as children.
import { createHash } from 'node:crypto'
import { posix } from 'node:path'
import { effectTables, type History, isHost, namesOf } from '../../evidence/index.ts'
import { readable } from '../../model/paths.ts'
import type { Env } from '../../model/programs.ts'
import { oneLine } from '../../model/text.ts'
import { shellWord } from '../../model/units.ts'
import type { WorkspaceInfo } from '../../protocol/api.ts'
import { rowsOf, subjectsOf } from '../../protocol/effects.ts'
import { callersSpan, isSampled } from './settings.ts'

const MOST_LISTED = 32

type Attributes = Record<string, string | number | string[] | undefined>

export interface Span {
  traceId: string
  spanId: string
  parentId: string | undefined
  name: string
  startedAt: string
  endedAt: string
  /** Why the step failed, if it did. */
  failure: string | undefined
  attributes: Attributes
  events: { name: string; attributes: Attributes }[]
}

/** Returns a step's span, or undefined if it is not sampled. A span has neither output nor file contents. */
export function spanOf(
  { store, log, info }: History & { info: WorkspaceInfo },
  step: number,
  env: Env,
): Span | undefined {
  const idOf = (number: number, digits: number): string =>
    createHash('sha256').update(`${digits} ${store.key.publicKey} ${info.id} ${number}`).digest('hex').slice(0, digits)
  const [ancestry, ended, caller] = [log.ancestry(step), log.firstOf(step, 'ended'), callersSpan(env)]
  const [started] = ancestry
  const traceId = caller?.traceId ?? idOf(ancestry.at(-1)?.step ?? step, 32)
  if (!started || !ended || !isSampled(env, traceId)) return undefined
  const { kind, command = [], agent, check, parent } = started
  const { exitCode, cutOff } = ended
  const tables = effectTables(store, log.ofStep(step))
  const hosts = new Set(tables.flatMap((table) => subjectsOf(table, 'connect', 'ok')).filter(isHost))
  const reached = namesOf(hosts)
  const lookups = new Set(tables.flatMap((table) => subjectsOf(table, 'resolve')).filter((name) => !reached.has(name)))
  const denied = tables.flatMap((table) => rowsOf(table, 'denied'))
  const tool = kind === 'tool' ? command[0] : undefined
  const operation = agent ? 'invoke_agent' : tool && 'execute_tool'
  const subject = agent ?? tool ?? check ?? posix.basename(command[0] ?? '')
  return {
    traceId,
    spanId: idOf(step, 16),
    parentId: parent === undefined ? caller?.spanId : idOf(parent, 16),
    name: oneLine(`${operation ?? (check ? 'check' : kind)} ${subject}`, 100),
    startedAt: started.at,
    endedAt: ended.at,
    failure: cutOff ?? (exitCode ? `exit ${exitCode}` : undefined),
    attributes: {
      'pawl.workspace': info.name,
      'pawl.project': info.project ?? undefined,
      'pawl.engine': info.engine,
      'pawl.step': step,
      'pawl.kind': kind,
      'pawl.actor': started.actor,
      'pawl.trigger': started.trigger,
      'pawl.check': check,
      'pawl.policy': started.policy,
      'pawl.changes': ended.changeCount ?? 0,
      'pawl.denied': denied.length,
      'pawl.hosts': hosts.size > 0 ? [...hosts].slice(0, MOST_LISTED) : undefined,
      'pawl.lookups': lookups.size > 0 ? [...lookups].slice(0, MOST_LISTED) : undefined,
      'session.id': started.session,
      'process.exit.code': exitCode,
      'process.command_line': oneLine(command.map(shellWord).join(' '), 1000) || undefined,
      'gen_ai.operation.name': operation,
      'gen_ai.agent.name': agent,
      'gen_ai.tool.name': tool,
    },
    events: denied.slice(0, MOST_LISTED).map(({ op, path, exe }) => ({
      name: 'pawl.denied',
      attributes: { 'pawl.op': op, 'pawl.subject': readable(path), 'process.executable.path': readable(exe) },
    })),
  }
}
