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
/** Less than this is done before a thread has started. */
const SMALL = { files: 500, bytes: 32 * MiB }

/** Gives the result of each job, in order. */
export async function copyFiles(from: BytePath, to: BytePath, jobs: CopyJob[]): Promise<Copied[]> {
  const bytes = jobs.reduce((sum, job) => sum + job.metadata.size, 0)
  if (jobs.length <= SMALL.files && bytes <= SMALL.bytes) return copyBatch({ from, to, jobs })

  const results: Copied[][] = []
  let next = 0
  return withProgress('taking a snapshot', jobs.length, async (advance) => {
    const work = async (): Promise<void> => {
      const worker = new Worker(programPath('copier'), { trackUnmanagedFds: false })
      const sent: number[] = []
      const send = (): void => {
        if (next * BATCH_FILES >= jobs.length) return
        sent.push(next)
        worker.postMessage({ from, to, jobs: jobs.slice(next * BATCH_FILES, ++next * BATCH_FILES) } satisfies CopyBatch)
      }
      try {
        // One batch waits behind the one in hand, so that a thread never waits for this one.
        send()
        send()
        for await (const [reply] of sent.length > 0 ? on(worker, 'message') : []) {
          if ('error' in reply) throw errorFromJson(reply.error as ErrorJson)
          results[sent.shift() ?? 0] = reply.copied as Copied[]
          send()
          await advance(reply.copied.length)
          if (sent.length === 0) break
        }
      } catch (error) {
        next = jobs.length
        throw error
      } finally {
        await worker.terminate()
      }
    }
    const threads = Array.from({ length: Math.min(availableParallelism(), MAX_THREADS) }, work)
    await Promise.allSettled(threads)
    await Promise.all(threads)
    return results.flat()
  })
}
