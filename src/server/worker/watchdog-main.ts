// The watchdog's process. Its argument is the worker's directory, and each line of its input is a new deadline. While
// the deadline has passed, it kills the home's processes. When the worker has gone, it also deletes the directory.
import { createInterface } from 'node:readline'
import { monotonicMs } from './watchdog.ts'

/** A verb that was under way may still start a supervisor, so the killing is repeated. */
const REPEAT_MS = 100

const directory = process.argv[2] ?? ''
let timer: NodeJS.Timeout | undefined
let deadline = 0

function arm(ms: number): void {
  clearTimeout(timer)
  timer = setTimeout(enforce, ms)
}

async function enforce(): Promise<void> {
  const { killProcessesIn } = await import('./machine.ts')
  if (monotonicMs() >= deadline) await killProcessesIn(directory).catch(report)
  arm(Math.max(REPEAT_MS, deadline - monotonicMs()))
}

function report(error: Error): void {
  process.stderr.write(`pawl watchdog: ${error.message}\n`)
}

// The worker's log may have closed with it.
process.stderr.on('error', () => undefined)
// A scheduler may signal every process of a job. This one must stay until the worker has gone.
for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(signal, () => undefined)

createInterface({ input: process.stdin })
  .on('line', (line) => {
    deadline = Number(line)
    arm(deadline - monotonicMs())
  })
  .on('close', async () => {
    const { clearDirectory } = await import('./machine.ts')
    await clearDirectory(directory).catch(report)
    process.exit()
  })
