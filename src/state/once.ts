// Runs a side effect so that it is never silently repeated: the ledger records the attempt before the effect runs.

import { PawlError, unsettled } from '../model/errors.ts'
import { findTokens } from '../model/tokens.ts'
import { type LedgerEntry, SETTLEMENTS, type Settlement, type Turn } from '../protocol/handoff.ts'
import { asJson } from './records.ts'
import { SendWatch } from './sending.ts'

export interface OnceOptions {
  /**
   * Called when an earlier attempt is unsettled, to find out whether the effect happened. Return `done` if it did,
   * `retry` to run it again, or undefined to leave it unsettled.
   */
  probe?: ((key: string) => Settlement | undefined | Promise<Settlement | undefined>) | undefined
}

export interface Outcome {
  status: 'done' | 'failed' | 'unsettled'
  value?: unknown
}

type Failure = Record<string, unknown>

export interface Ledger {
  /** True if the daemon traces this process and its children, and so knows whether a child reached a server. */
  seesChildren?: boolean
  list(): Promise<LedgerEntry[]>
  /**
   * Asks whether the effect `key` may run, and calls `use` with the answer. Waits while another process is running the
   * effect. A granted turn is on disk before `use` is called, and becomes unsettled if `use` or this process ends
   * without calling `report`.
   */
  take<T>(key: string, use: (turn: Turn, report: (outcome: Outcome) => Promise<void>) => Promise<T>): Promise<T>
  /** Settles an effect. With `attempt`, does nothing if the effect has been tried again since that attempt. */
  settle(key: string, as: Settlement, attempt?: string): Promise<void>
}

/** Error names and codes which mean that the caller stopped waiting. They do not say what the server did. */
const CUT_OFF =
  /^(AbortError|TimeoutError|ABORT_ERR|ETIMEDOUT|ECONNRESET|ECONNABORTED|EPIPE|UND_ERR_(SOCKET|HEADERS_TIMEOUT|BODY_TIMEOUT))$/

export async function once<T>(
  ledger: Ledger,
  key: string,
  effect: (key: string) => T | Promise<T>,
  { probe }: OnceOptions,
): Promise<T> {
  checkKey(key)
  for (;;) {
    const turn = await ledger.take(key, async (given, report): Promise<Turn> => {
      if (given.status !== 'granted') return given
      let result: T
      const watch = new SendWatch()
      try {
        result = await watch.run(() => effect(key))
      } catch (error) {
        const causes = causesOf(error)
        const hadChild = watch.hadChild || causes.some(isFromChild)
        const isDoubtful = watch.mayHaveSent || causes.some(isCutOff) || (hadChild && !ledger.seesChildren)
        await report({ status: isDoubtful ? 'unsettled' : 'failed' })
        throw error
      }
      let value: unknown
      try {
        value = asJson(key, result)
      } finally {
        await report({ status: 'done', value })
      }
      return { ...given, status: 'done', value }
    })
    if (turn.status === 'done') return turn.value as T
    const found = await probe?.(key)
    if (found !== 'done' && found !== 'retry')
      throw unsettled(key, 'call `settle` with done or retry, or give `once` a probe')
    await ledger.settle(key, found, turn.attempt)
  }
}

export async function settle(ledger: Ledger, key: string, as: Settlement): Promise<void> {
  if (!SETTLEMENTS.includes(as)) throw new PawlError('invalid', 'an effect is settled as done or as retry')
  await ledger.settle(key, as)
}

export function checkKey(key: string): void {
  if (typeof key !== 'string' || !/^\P{Cc}{1,1000}$/u.test(key))
    throw new PawlError('invalid', 'the key of an effect has 1 to 1000 characters, and no control characters')
  // Keys appear in listings and handoff notes, so refuse a secret. Redacting it could make two keys equal.
  const [token] = findTokens(key)
  if (token)
    throw new PawlError('invalid', `the key of an effect is kept on record, and this one holds ${token.what}`, {
      hint: 'name the effect without it',
    })
}

/** Throws unless the effect can be settled: it must be unsettled, or failed (it may have happened anyway). */
export function checkSettleable(key: string, status: LedgerEntry['status'] | undefined): void {
  if (!status) throw new PawlError('not-found', `the ledger has no effect ${JSON.stringify(key)}`)
  if (status === 'running' || status === 'done')
    throw new PawlError('refused', `cannot settle ${key}: it is ${status}`, {
      hint: status === 'done' ? 'to do it again, use another key' : undefined,
    })
}

/** Whether an exit status means that the command was cut off: 124 from `timeout`, or 128 plus a signal's number. */
export function isCutOffStatus(status: unknown): boolean {
  return typeof status === 'number' && (status === 124 || (status > 128 && status <= 192))
}

/** Returns the error, followed by the first few errors in its `cause` chain. */
function causesOf(error: unknown, depth = 0): Failure[] {
  const failure = (error ?? {}) as Failure
  return [failure, ...(failure.cause && depth < 4 ? causesOf(failure.cause, depth + 1) : [])]
}

function isCutOff({ name, code, signal, status, exitCode }: Failure): boolean {
  if (signal || [code, status, exitCode].some(isCutOffStatus)) return true
  return [name, code].some((word) => CUT_OFF.test(String(word)))
}

/**
 * Whether an error came from a child process. Node's diagnostics channel does not report synchronous children, but the
 * error from `execSync` has the child's pid.
 */
function isFromChild({ pid }: Failure): boolean {
  return typeof pid === 'number' && pid > 0
}
