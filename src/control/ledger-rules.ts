// When an effect may change. Every control plane decides with these, inside its own transaction.
import type { Turn } from '../protocol/handoff.ts'
import type { Attempt, Effect, EffectResult, LedgerStore } from './control-plane.ts'

/** What `start` stores for a key that has `status`, or undefined if the key stays as it is. */
export function started(
  status: Effect['status'] | undefined,
  effect: Omit<Effect, 'status'>,
  earlier: Turn | undefined,
): { effect: Effect; result?: EffectResult } | undefined {
  if ((earlier?.status === 'done' && status !== 'done') || (earlier?.status === 'unsettled' && !status)) {
    const { attempt, value } = earlier
    return {
      effect: { ...effect, status: earlier.status, attempt, isForCommand: undefined, isConcluded: true },
      result: { value },
    }
  }
  return !status || status === 'failed' ? { effect: { ...effect, status: 'unsettled' } } : undefined
}

/** Whether an imported effect replaces a key that has `status`. */
export function isImported(status: Effect['status'] | undefined, effect: Effect): boolean {
  return !status || (status === 'failed' && effect.status !== 'failed')
}

/** Changes an effect atomically, if the attempt is its latest and `allows` agrees. Returns whether it did. */
export type ChangeEffect = (
  attempt: Attempt,
  allows: (effect: Effect) => boolean,
  changes: Partial<Effect>,
  result?: EffectResult,
) => Promise<boolean>

/** The methods that change one attempt. */
export function attemptMethods(change: ChangeEffect): Pick<LedgerStore, 'bind' | 'report' | 'withdraw' | 'settle'> {
  return {
    bind: (attempt, place) => change(attempt, isUnused, place),
    async report(attempt, status, result) {
      const counts = (effect: Effect): boolean => status === 'done' || (effect.status !== 'done' && !effect.isConcluded)
      await change(attempt, counts, { status, isConcluded: true }, result)
    },
    async withdraw(attempt) {
      await change(attempt, isUnused, { status: 'failed', isConcluded: true })
    },
    settle: (attempt, from, to, by) =>
      change(attempt, ({ status }) => status === from, { status: to, settledBy: by, isConcluded: true }),
  }
}

/** Whether the attempt is still open, and no command is tied to it. */
function isUnused({ status, isConcluded, step }: Effect): boolean {
  return status === 'unsettled' && !isConcluded && step === undefined
}
