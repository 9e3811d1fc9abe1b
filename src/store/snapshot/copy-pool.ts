import { once } from 'node:events'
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
      try {
        while (next * BATCH_FILES < jobs.length) {
          const at = next++
          const batch: CopyBatch = { from, to, jobs: jobs.slice(at * BATCH_FILES, (at + 1) * BATCH_FILES) }
          worker.postMessage(batch)
          const [reply] = (await once(worker, 'message')) as [{ copied: Copied[] } | { error: ErrorJson }]
          if ('error' in reply) throw errorFromJson(reply.error)
          results[at] = reply.copied
          await advance(batch.jobs.length)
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
