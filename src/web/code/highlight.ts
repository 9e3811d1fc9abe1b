// Runs the highlighter's worker, which is loaded when the first code is shown.
import type { Source, Token } from './tokens.ts'

const LONGEST_MS = 20_000
/** How long a job that is no longer wanted may go on. Most end sooner than a new worker would start. */
const GRACE_MS = 500

let worker: Worker | undefined
let queue: Promise<unknown> = Promise.resolve()

/** Returns the tokens of each line of each source, or none if the highlighter fails or takes too long. */
export function highlight(sources: Source[], signal: AbortSignal): Promise<Token[][][]> {
  const job = queue.then(() => (signal.aborted || sources.length === 0 ? [] : run(sources, signal))).catch(() => [])
  queue = job
  return job
}

async function run(sources: Source[], signal: AbortSignal): Promise<Token[][][]> {
  worker ??= new Worker('highlighter.js')
  const busy = worker
  const tokens = await new Promise<Token[][][] | undefined>((resolve) => {
    busy.onmessage = ({ data }) => resolve(data)
    busy.onerror = (event) => {
      event.preventDefault()
      resolve(undefined)
    }
    setTimeout(resolve, LONGEST_MS)
    signal.addEventListener('abort', () => setTimeout(resolve, GRACE_MS))
    busy.postMessage(sources)
  })
  if (tokens) return tokens
  busy.terminate()
  worker = undefined
  return []
}
