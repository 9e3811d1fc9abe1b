// What /proc says about threads. Each function takes the directory of one thread, in any mount of /proc.

import { WRITING_CALLS } from '../syscalls.ts'
import { readText } from './processes.ts'

/** The fields of `stat` from the state on. The name before them may hold spaces. */
function statFields(thread: string): string[] {
  const text = readText(`${thread}/stat`) ?? ''
  return text.slice(text.lastIndexOf(')') + 2).split(' ')
}

/**
 * The thread's state: R running, S sleeping, D in an uninterruptible wait, T stopped by a signal. Empty if it has
 * ended.
 */
export function stateOf(thread: string): string {
  return statFields(thread)[0] ?? ''
}

/** Whether the thread is gone, or only waits for its parent to collect it. */
export function hasEnded(thread: string): boolean {
  return ['', 'Z', 'X'].includes(stateOf(thread))
}

export function isBusy(thread: string): boolean {
  const state = stateOf(thread)
  return state === 'R' || state === 'D'
}

/** The clock ticks that the thread has spent outside the kernel. */
export function userTicksOf(thread: string): number {
  const USER_TIME = 11
  return Number(statFields(thread)[USER_TIME])
}

/** Whether a thread that was told to stop could still change a file before it does. */
export function mayStillWrite(thread: string): boolean {
  const state = stateOf(thread)
  if (state !== 'D') return state === 'R'
  const call = readText(`${thread}/syscall`) ?? ''
  return call.startsWith('running') || WRITING_CALLS.includes(Number.parseInt(call, 10))
}
