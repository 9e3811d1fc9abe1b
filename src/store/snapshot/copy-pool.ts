import { on } from 'node:events'
import { availableParallelism } from 'node:os'
import { Worker } from 'node:worker_threads'
import { type ErrorJson, errorFromJson } from '../../model/errors.ts'
import type { BytePath } from '../../model/paths.ts'
import { programPath } from '../../model/programs.ts'
import { MiB } from '../../model/units.ts'
import { withProgress } from '../progress.ts'
import { type Copied, type CopyBatch, type CopyJob, copyBatch } from './copy.ts'

const BATCH_FILES = 250
const MAX_THREADS = 4
/** Up to this many bytes are copied on the calling thread, which is quicker than starting a worker. */
const SMALL_BYTES = 32 * MiB

export interface Copying {
  from: BytePath
  to: BytePath
  /** The files to copy. They are pulled as threads need them, so the iterator and `done` run beside the copying. */
  jobs: Iterator<CopyJob>
  /** About how many jobs there are. */
  total: number
  done(job: CopyJob, copied: Copied): void
}

export async function copyFiles({ from, to, jobs, total, done }: Copying): Promise<void> {
  const take = (): CopyJob[] => {
    const batch: CopyJob[] = []
    for (let next = jobs.next(); !next.done; next = jobs.next()) if (batch.push(next.value) === BATCH_FILES) break
    return batch
  }
  const report = (batch: CopyJob[], copied: Copied[]): void => {
    for (const [at, job] of batch.entries()) done(job, copied[at] ?? null)
  }
  const first = [take(), take()]
  const few = first.flat()
  if (few.length < 2 * BATCH_FILES && few.reduce((sum, job) => sum + job.metadata.size, 0) <= SMALL_BYTES)
    return report(few, copyBatch({ from, to, jobs: few }))

  let failed = false
  await withProgress('taking a snapshot', total, async (advance) => {
    const work = async (): Promise<void> => {
      const worker = new Worker(programPath('copier'), { trackUnmanagedFds: false })
      const sent: CopyJob[][] = []
      const send = (): void => {
        const batch = failed ? [] : (first.shift() ?? take())
        if (batch.length > 0) worker.postMessage({ from, to, jobs: batch } satisfies CopyBatch)
        if (batch.length > 0) sent.push(batch)
      }
      try {
        // Send two batches, so that a worker always has the next one and never waits for the main thread.
        send()
        send()
        for await (const [reply] of sent.length > 0 ? on(worker, 'message') : []) {
          if ('error' in reply) throw errorFromJson(reply.error as ErrorJson)
          send()
          report(sent.shift() ?? [], reply.copied as Copied[])
          await advance(reply.copied.length)
          if (sent.length === 0) break
        }
      } catch (error) {
        failed = true
        throw error
      } finally {
        await worker.terminate()
      }
    }
    const threads = Array.from({ length: Math.min(availableParallelism(), MAX_THREADS) }, work)
    // Let every thread end before the first failure is thrown.
    await Promise.allSettled(threads)
    await Promise.all(threads)
  })
}
