import { isatty } from 'node:tty'
import type { Connection } from '../client/connection.ts'
import { count } from '../model/units.ts'
import { write } from './output.ts'

/**
 * Delays between progress updates, in ms. A terminal redraws one line. Elsewhere each update is a new line, so updates
 * start later and come less often.
 */
const PACE = { terminal: { first: 400, next: 150 }, plain: { first: 2000, next: 5000 } }

/** Shows what the daemon is busy with, until the function that it returns is called. */
export function showProgress(connection: Connection): () => void {
  const terminal = isatty(2) && process.env.TERM !== 'dumb'
  const pace = terminal ? PACE.terminal : PACE.plain
  let stopped = false
  let drawn = false
  let last = ''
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
      if (terminal || line !== last) write(2, terminal ? `\r\x1b[K${line}` : `pawl: ${line}\n`)
      last = line
      drawn = terminal
    }
    schedule(pace.next)
  }
  // Ignore errors here, because the request that is being waited for reports any trouble.
  const schedule = (delay: number): unknown => setTimeout(() => stopped || tick().catch(() => undefined), delay).unref()
  schedule(pace.first)
  return () => {
    if (drawn && !stopped) write(2, '\r\x1b[K')
    stopped = true
  }
}
