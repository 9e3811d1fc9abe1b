// The daemon's log of failures: one JSON line for each on stderr, which is `run/daemon.log`.
import { copyFileSync, fstatSync, ftruncateSync, readlinkSync, writeSync } from 'node:fs'
import { createRequire } from 'node:module'
import type { Logger, default as Pino } from 'pino'
import { type ErrorCode, toPawlError } from '../model/errors.ts'
import { requestContext, type WorkspaceLabel } from '../model/request-context.ts'
import { MiB } from '../model/units.ts'

const STDERR = 2
const MOST = { bytes: 4 * MiB, messageLength: 2000, causes: 4 }
/** How work fails when its workspace, command or client has gone, which is no fault. */
const GONE: ErrorCode[] = ['not-found', 'unavailable', 'aborted']
/** The messages of these errors quote a command or its output. */
const QUOTING: unknown[] = ['setup-failed', 'check-failed'] satisfies ErrorCode[]

let logger: Logger | undefined

/** Logs `error` with the current request. The workspace is that request's, unless one is given. Never throws. */
export function logError(message: string, error: unknown, workspace?: WorkspaceLabel): undefined {
  try {
    const context = requestContext.getStore()
    const subject = workspace ?? context?.workspace
    logger ??= createLogger()
    logger.error(
      {
        workspace: subject && { id: subject.id, name: subject.name },
        request: context?.request,
        error: error === undefined ? undefined : describe(error),
      },
      message,
    )
  } catch {
    // The disk may be full, and there is nowhere else to report that. The line is dropped and not tried again.
  }
}

/** Returns a handler for `catch` that logs the error. */
export function logged(message: string, workspace?: WorkspaceLabel): (error: unknown) => undefined {
  return (error) => logError(message, error, workspace)
}

/** As `logged`, for work that may outlast its workspace, its command or its client. */
export function loggedUnlessGone(message: string, workspace?: WorkspaceLabel): (error: unknown) => undefined {
  return (error) => (GONE.includes(toPawlError(error).code) ? undefined : logError(message, error, workspace))
}

/** Logs an error that its caller is told of, if it is a fault of pawl or of the system and not a refusal. */
export function logFault(message: string, error: unknown, workspace?: WorkspaceLabel): undefined {
  if (['internal', 'io'].includes(toPawlError(error).code)) logError(message, error, workspace)
}

/** pino is loaded only now, because most daemons never log. */
function createLogger(): Logger {
  const pino = createRequire(import.meta.url)('pino') as typeof Pino
  const formatters = { level: (level: string) => ({ level }) }
  // pino's own destination would keep the lines that it cannot write, and try them again.
  return pino({ base: { pid: process.pid }, timestamp: pino.stdTimeFunctions.isoTime, formatters }, { write })
}

function write(line: string): void {
  if (fstatSync(STDERR).size > MOST.bytes) rotate()
  writeSync(STDERR, line)
}

/** Copies the log aside and empties it in place, because Node writes its own last words to the same open file. */
function rotate(): void {
  const path = readlinkSync(`/proc/self/fd/${STDERR}`)
  if (!path.endsWith('/run/daemon.log')) return
  try {
    copyFileSync(path, `${path}.1`)
  } finally {
    ftruncateSync(STDERR)
  }
}

/** Picks the fields that are safe to log. Others, such as `spawnargs`, may hold a command line or a secret. */
function describe(error: unknown, depth = 0): object {
  if (!(error instanceof Error)) return { type: typeof error }
  const { name, message, code, stack = '', cause } = error as NodeJS.ErrnoException
  // `execFile` puts the command line into its message, and `JSON.parse` a piece of its input.
  const quotes = QUOTING.includes(code) || 'cmd' in error || error instanceof SyntaxError
  const frames = stack.replace(message, '').match(/(?<=^ {4}at ).*/gm)
  return {
    type: name,
    code,
    message: quotes ? undefined : message.slice(0, MOST.messageLength),
    stack: frames ?? undefined,
    cause: cause === undefined || depth >= MOST.causes ? undefined : describe(cause, depth + 1),
  }
}
