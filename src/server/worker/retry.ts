import { setTimeout as sleep } from 'node:timers/promises'
import { logError } from '../../store/index.ts'

const RETRY_MS = 500

/** Repeats `attempt` until it succeeds. It is for work that waits for PostgreSQL or S3, and that must not be given up. */
export async function untilDone<T>(attempt: () => Promise<T>): Promise<T> {
  for (let failures = 0; ; failures++) {
    try {
      return await attempt()
    } catch (error) {
      if (failures === 0) logError('the worker has to wait, and tries again', error)
      await sleep(RETRY_MS)
    }
  }
}
