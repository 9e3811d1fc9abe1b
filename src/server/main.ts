// The daemon's entry point. Its arguments are PAWL_HOME and, optionally, `--repair`. Its first line of output is a
// `DaemonStartup`.
import { realpathSync, writeSync } from 'node:fs'
import { setFlagsFromString } from 'node:v8'
import { errorToJson } from '../model/errors.ts'
import { EAGER_COMPILING } from '../model/programs.ts'
import type { DaemonStartup } from '../protocol/api.ts'
import { logFault, logged } from '../store/index.ts'
import { startDaemon } from './daemon.ts'

function report(startup: DaemonStartup): void {
  try {
    writeSync(1, `${JSON.stringify(startup)}\n`)
  } catch {
    // The process that started the daemon has gone. Carry on, because other clients may still want it.
  }
  if (startup.state !== 'ready') process.exit()
}

// Work comes in short bursts that fill every core, where inlining costs the compiler more than it saves.
setFlagsFromString(`--no-turbo-inlining ${EAGER_COMPILING}`)

process.on('uncaughtExceptionMonitor', logged('the daemon crashed'))
process.on('unhandledRejection', logged('a failure was not handled'))
// A full disk must not end the daemon just because its log cannot grow.
process.stderr.on('error', () => undefined)

startDaemon(realpathSync(process.argv[2] ?? ''), process.argv[3] === '--repair').then(
  (started) => report({ state: started ? 'ready' : 'taken' }),
  (error) => {
    logFault('the daemon could not start', error)
    report({ state: 'failed', error: errorToJson(error) })
  },
)
