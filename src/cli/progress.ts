import { isatty } from 'node:tty'
import type { Connection } from '../client/connection.ts'
import { count } from '../model/units.ts'
import { write } from './output.ts'

/** The delays before the first progress line, and between redraws, in ms. */
const PACE = { first: 400, next: 150 }

/**
 * Shows what the daemon is busy with, until the function that it returns is called. Only a terminal gets this: in a pipe
 * or a log it would be mixed with the command's own output.
 */
export function showProgress(connection: Connection): () => void {
  if (!isatty(2) || process.env.TERM === 'dumb') return () => undefined
  let stopped = false
  let drawn = false
  const tick = async (): Promise<void> => {
    const activity = (await connection.isUp()) ? (await connection.json('GET /activity')).at(-1) : undefined
    if (stopped) return
    if (activity) {
      const { label, done, total } = activity
      const amount = total
        ? `${Math.floor((100 * done) / total)}% of ${count(total, 'file')}`
        : done > 1
          ? count(done, 'file')
          : ''
      const line = `${label}… ${amount}`.trimEnd()
      write(2, `\r\x1b[K${line}`)
      drawn = true
    }
    schedule(PACE.next)
  }
  // Ignore errors here, because the request that is being waited for reports any trouble.
  const schedule = (delay: number): unknown => setTimeout(() => stopped || tick().catch(() => undefined), delay).unref()
  schedule(PACE.first)
  return () => {
    if (drawn && !stopped) write(2, '\r\x1b[K')
    stopped = true
  }
}
