// The supervisor process. It starts its threads, and then waits for its `Assignment`.
import { once } from 'node:events'
import { existsSync, readFileSync, rmSync, writeSync } from 'node:fs'
import { createServer } from 'node:net'
import { setFlagsFromString } from 'node:v8'
import { lowerQuotas } from '../linux/user-quotas.ts'
import { errnoOf } from '../model/errors.ts'
import { EAGER_COMPILING } from '../model/programs.ts'
import { indirectAddress } from '../protocol/home.ts'
import type { Assignment, Startup } from '../protocol/supervisor.ts'
import { Supervisor } from './supervisor.ts'

const ORPHAN_CHECK_MS = 5000

/**
 * Ends the supervisor. `process.exit` would wait for the tracer's thread, which never returns. The kernel then removes
 * the workspace's processes and mounts.
 */
function exit(): void {
  process.kill(process.pid, 'SIGKILL')
}

function report(startup: Startup): void {
  writeSync(1, `${JSON.stringify(startup)}\n`)
}

async function main(): Promise<void> {
  const supervisor = new Supervisor()
  const given = readFileSync(0, 'utf8')
  if (given === '') return exit()
  const { directory, socket, plan } = JSON.parse(given) as Assignment
  // The title overwrites the command line, which has room for it because PAWL_HOME is an argument.
  process.title = `pawl supervisor ${directory}`
  if (plan.quotas) lowerQuotas(plan.quotas)
  await supervisor.start(plan, exit)
  // Set V8's flags only now. With changed flags, starting threads could not use Node's precompiled code.
  setFlagsFromString(EAGER_COMPILING)
  rmSync(socket, { force: true })
  let check: NodeJS.Timeout | undefined
  // Exit if the socket is deleted, as nothing could find this process again. No need to poll while a daemon is
  // connected.
  const watchSocket = (): void => {
    clearInterval(check)
    if (!supervisor.isServing) check = setInterval(() => existsSync(socket) || exit(), ORPHAN_CHECK_MS)
  }
  const server = createServer((stream) => {
    void supervisor.serve(stream).then(watchSocket)
    watchSocket()
  })
  // Commands can read this address in /proc/net/unix.
  await once(server.listen(indirectAddress(socket).address), 'listening')
  watchSocket()
}

process.on('uncaughtException', (error) => {
  try {
    writeSync(2, `${error.stack}\n`)
  } finally {
    exit()
  }
})

main().then(
  () => report({ ready: true }),
  (error: Error) => {
    report({ ready: false, message: error.message, errno: errnoOf(error) })
    exit()
  },
)
