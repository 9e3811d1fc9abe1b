// The two implementations of the ledger of side effects: one in local files, and one that calls the daemon.

import { randomUUID } from 'node:crypto'
import { AGENT_FILES } from '../model/agent-files.ts'
import { PawlError } from '../model/errors.ts'
import type { LedgerEntry, Turn } from '../protocol/handoff.ts'
import type { DaemonLink } from './daemon-link.ts'
import { fileNameFor } from './folder.ts'
import { checkSettleable, type Ledger } from './once.ts'
import { parseRecord, type Records } from './records.ts'

export const LEDGER_FILES = `${AGENT_FILES.local}/ledger`

/**
 * A side effect's record on disk. It is stored as unsettled before the effect runs, and is reported as running only
 * while a live process holds its lock.
 */
interface Stored extends Pick<LedgerEntry, 'status' | 'startedAt'>, Pick<Turn, 'attempt' | 'value'> {}

export function fileLedger(records: Records): Ledger {
  return {
    list: async () =>
      Promise.all(
        (await records.all()).map(async ({ key, value }) => {
          const { status, startedAt } = value as Stored
          return { key, startedAt, status: status === 'unsettled' && (await records.isHeld(key)) ? 'running' : status }
        }),
      ),
    take: (key, use) =>
      records.hold(key, async (found) => {
        const earlier = turnAfter(found?.value as Stored | undefined)
        if (earlier) return use(earlier, async () => undefined)
        const intent: Stored = { status: 'unsettled', startedAt: new Date().toISOString(), attempt: randomUUID() }
        await records.put(key, intent)
        return use(
          { status: 'granted', attempt: intent.attempt },
          async (outcome) => void (await records.put(key, { ...intent, ...outcome })),
        )
      }),
    settle: (key, as, attempt) =>
      records.hold(key, async (found) => {
        const stored = found?.value as Stored | undefined
        if (attempt && (stored?.attempt !== attempt || stored.status !== 'unsettled')) return
        checkSettleable(key, stored?.status)
        await records.put(key, { ...stored, status: as === 'done' ? 'done' : 'failed' })
      }),
  }
}

/**
 * A ledger that the daemon keeps, with `prefix` added to each key. `outside` holds the effects that were recorded in
 * files, with no daemon, before the project came into a workspace. Those count too.
 * @internal
 */
export function daemonLedger(
  daemon: Pick<DaemonLink, 'get' | 'post' | 'takeTurn'>,
  prefix = '',
  outside?: Records,
): Ledger {
  return {
    list: async () =>
      (await daemon.get('ledger')).flatMap((entry) =>
        entry.key.startsWith(prefix) ? { ...entry, key: entry.key.slice(prefix.length) } : [],
      ),
    async take(given, use) {
      const key = prefix + given
      const earlier = turnAfter((await outside?.find(given))?.value as Stored | undefined)
      const { answer, leave } = await daemon.takeTurn({ key, earlier })
      return use(answer, async (outcome) => {
        await daemon.post('ledger/report', { key, attempt: answer.attempt, ...outcome })
      }).finally(leave)
    },
    settle: async (key, as, attempt) => void (await daemon.post('ledger/settle', { key: prefix + key, as, attempt })),
  }
}

/** Looks up an effect in the ledger that `pawl/state` keeps in files. `read` returns a file of `.agent/`. */
export function turnOnFile(key: string, read: (path: string) => string | undefined): Turn | undefined {
  const path = `${LEDGER_FILES}/${fileNameFor(key)}.json`
  try {
    return turnAfter(parseRecord(read(path))?.value as Stored | undefined)
  } catch (cause) {
    throw new PawlError('damaged', `cannot tell whether ${key} was done, from ${path}: ${(cause as Error).message}`, {
      cause,
    })
  }
}

/** Returns the answer that an earlier attempt dictates for a new one, or undefined if the effect may run. */
function turnAfter(stored: Stored | undefined): Turn | undefined {
  if (!stored || stored.status === 'failed') return undefined
  return { status: stored.status === 'done' ? 'done' : 'unsettled', attempt: stored.attempt, value: stored.value }
}
