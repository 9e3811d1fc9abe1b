// Tracks which steps have read untrusted text: from the web, or from a memory note that is withheld.

import { shown } from '../../evidence/index.ts'
import { type BytePath, readable } from '../../model/paths.ts'
import { oneLine } from '../../model/text.ts'
import { type EffectTable, rowsOf } from '../../protocol/effects.ts'
import type { Tag } from '../../protocol/supervisor.ts'
import { inAgentDirectory } from '../../tree/agent-files.ts'
import { fromShown, keyOf } from '../../tree/layout.ts'
import { type Locked, Transaction, type Workspace } from '../../workspace/index.ts'
import { foreignHosts } from './foreign-hosts.ts'
import { isMemory } from './provenance.ts'
import { awaitingReview, judgeOrigin } from './verdicts.ts'

export type Batch = { tag: Tag; table: EffectTable }

/** Returns where a step, or one of its ancestors, has read untrusted text from. Undefined if none of them has. */
export function fetchedBy({ log }: Workspace, step: number, fresh = new Map<Tag, string>()): string | undefined {
  for (const each of log.ancestry(step)) {
    const from = fresh.get(each.step) ?? log.fetches(each.step)[0]?.from
    if (from) return from
  }
  return undefined
}

/**
 * Logs that a step read untrusted text, and marks its ancestors too, since a child can pass on what it reads. Returns
 * the steps that it newly marked.
 */
function markFetched({ log }: Workspace, transaction: Transaction, tag: Tag, from: string, direct?: true): Tag[] {
  return log.ancestry(tag).flatMap(({ step }) => {
    const isOwn = direct && step === tag
    if (log.fetches(step).some((event) => event.direct || !isOwn)) return []
    transaction.add(step, { type: 'fetched', from, direct: isOwn || undefined })
    return step
  })
}

/**
 * Marks the steps whose effects show that they read untrusted text. `fetches` has the source for each newly marked
 * step, and `hosts` the host for each step that made a connection itself.
 */
export function recordFetches(
  workspace: Workspace,
  transaction: Transaction,
  batches: Batch[],
): Record<'fetches' | 'hosts', Map<Tag, string>> {
  const [fetches, hosts] = [new Map<Tag, string>(), new Map<Tag, string>()]
  for (const { tag, table } of batches) {
    const [host] = foreignHosts(workspace, tag, table)
    const from = readable(host ?? withheldRead(workspace, table) ?? '')
    if (host) hosts.set(tag, from)
    for (const step of from ? markFetched(workspace, transaction, tag, from, host ? true : undefined) : [])
      fetches.set(step, from)
  }
  return { fetches, hosts }
}

export function noteFetch(workspace: Locked, step: number, source: string): void {
  const transaction = new Transaction(workspace)
  if (markFetched(workspace, transaction, step, oneLine(source, 100)).length > 0) transaction.commit()
}

/**
 * Marks a step if the patch that it asked for names a withheld note, because it then sees the text without opening it.
 */
export function notePatchRead(workspace: Locked, step: number, patch: Buffer): void {
  const paths = awaitingReview(workspace).flatMap(({ key, status }) =>
    status === 'withheld' ? shown(workspace.layout, key) : [],
  )
  const seen = paths.find((path) => patch.includes(path))
  if (seen) noteFetch(workspace, step, seen)
}

function withheldRead(workspace: Workspace, table: EffectTable): BytePath | undefined {
  const { layout, state } = workspace
  if (!table.subjects.some((subject) => /^\.agent\/(memory|inbox)\//i.test(subject))) return undefined
  return rowsOf(table, 'ok').find(({ op, path, exe }) => {
    const key = keyOf(layout, fromShown(layout, path))
    // Git reads every file, to hash it.
    const entry = op === 'read' && !exe.endsWith('/git') && isMemory(inAgentDirectory(key) ?? '') && state.head.at(key)
    const verdict = entry && entry.type === 'file' && entry.size > 0 && judgeOrigin(workspace, key, entry, state.base)
    // A host's note that is withheld only for lacking a stamp is like any other file of the user's.
    return verdict && verdict.status === 'withheld' && !verdict.isHosts
  })?.path
}
