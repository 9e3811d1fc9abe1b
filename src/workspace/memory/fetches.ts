// Which steps have had text from outside: from the network, or from memory that is withheld.
import { only } from '../../evidence/log.ts'
import { type BytePath, readable } from '../../model/paths.ts'
import { hostMatch, parseHost } from '../../policy/hosts.ts'
import { type EffectTable, rowsOf, subjectsOf } from '../../protocol/effects.ts'
import type { Tag } from '../../protocol/supervisor.ts'
import { inAgentDirectory } from '../../tree/agent-files.ts'
import { fromShown, keyOf } from '../../tree/layout.ts'
import type { Transaction } from '../transaction.ts'
import type { Workspace } from '../workspace.ts'
import { isMemory } from './provenance.ts'
import { judgeNote } from './verdicts.ts'

export type Batch = { tag: Tag; table: EffectTable }

/** Where a step, or one that it is a child of, has had text from. */
export function fetchedBy({ log }: Workspace, step: number, fresh = new Map<Tag, string>()): string | undefined {
  for (const each of log.ancestry(step)) {
    const from = fresh.get(each.step) ?? log.firstOf(each.step, 'fetched')?.from
    if (from) return from
  }
  return undefined
}

/** What a child reads it can pass to its parents. Gives the steps that it marked. */
export function markFetched(
  { log }: Workspace,
  transaction: Transaction,
  tag: Tag,
  from: string,
  direct?: true,
): Tag[] {
  return log.ancestry(tag).flatMap(({ step }) => {
    const isOwn = direct && step === tag
    if (isOwn ? only(log.ofStep(step), 'fetched').some((event) => event.direct) : log.firstOf(step, 'fetched'))
      return []
    transaction.add(step, { type: 'fetched', from, direct: isOwn || undefined })
    return step
  })
}

export function recordFetches(workspace: Workspace, transaction: Transaction, batches: Batch[]): Map<Tag, string> {
  const fresh = new Map<Tag, string>()
  for (const { tag, table } of batches) {
    const host = foreignHost(workspace, tag, table)
    const from = host ?? withheldRead(workspace, table)
    for (const step of from ? markFetched(workspace, transaction, tag, readable(from), host ? true : undefined) : [])
      fresh.set(step, readable(from ?? ''))
  }
  return fresh
}

function foreignHost({ settings, log }: Workspace, tag: Tag, table: EffectTable): BytePath | undefined {
  const reached = subjectsOf(table, 'connect', 'ok').filter((subject) => /^[^/]+:\d+$/.test(subject))
  const session = reached.length > 0 ? settings.sessions?.[log.started(tag)?.session ?? ''] : undefined
  // Between calls such an agent talks to its provider and sends telemetry. Its hooks tell of what it fetches.
  if (session?.profile && session.step === tag) return undefined
  return reached.find((subject) => {
    const { host = '', port = 0 } = parseHost(subject) ?? {}
    return session?.profile || !session?.provider.some((pattern) => hostMatch(pattern, { host, port }) >= 0)
  })
}

function withheldRead(workspace: Workspace, table: EffectTable): BytePath | undefined {
  const { layout, state } = workspace
  if (!table.subjects.some((subject) => /^\.agent\/(memory|inbox)\//i.test(subject))) return undefined
  return rowsOf(table, 'ok').find(({ op, path, exe }) => {
    const key = keyOf(layout, fromShown(layout, path))
    // Git reads every file, to hash it.
    const entry = op === 'read' && !exe.endsWith('/git') && isMemory(inAgentDirectory(key) ?? '') && state.head.at(key)
    return (
      entry &&
      entry.type === 'file' &&
      entry.size > 0 &&
      judgeNote(workspace, key, entry, state.base).status === 'withheld'
    )
  })?.path
}
