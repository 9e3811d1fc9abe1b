import { cli, type Hint, prose, type Subject } from './hints.ts'
import { address, type ProseFields, proseOf, sourceOf, worded } from './wording.ts'

const STATUS = {
  invalid: 400,
  unauthorized: 401,
  forbidden: 403,
  untrusted: 403,
  'not-found': 404,
  conflict: 409,
  refused: 409,
  unsettled: 409,
  'check-failed': 409,
  'project-missing': 410,
  expired: 410,
  'too-large': 413,
  'invalid-policy': 422,
  limit: 422,
  'login-failed': 424,
  'setup-failed': 424,
  'rate-limited': 429,
  aborted: 499,
  damaged: 500,
  io: 500,
  internal: 500,
  unsupported: 501,
  'newer-format': 501,
  unavailable: 503,
  'disk-full': 507,
} as const

export type ErrorCode = keyof typeof STATUS

export const ERROR_CODES = Object.keys(STATUS) as ErrorCode[]

export interface ErrorDetails {
  /** The next thing to type or do. */
  hint?: Hint | undefined
  /** The paths at fault, such as those in conflict. */
  paths?: string[] | undefined
  /** The errno name of what went wrong with a file, such as `EISDIR`. */
  errno?: string | undefined
  cause?: unknown
}

/** The fields of an error that are sent to another process. */
export type ErrorJson = Pick<PawlError, 'code' | 'message'> & Partial<Pick<PawlError, 'hint' | 'paths' | 'errno'>>

/** Every failure that pawl reports. Programs can rely on `code`; the message is for people. */
export class PawlError extends Error {
  override readonly name = 'PawlError'
  readonly code: ErrorCode
  readonly hint: string | undefined
  readonly paths: string[] | undefined
  readonly errno: string | undefined
  /** @internal What `message` and `hint` were rendered from. It is not enumerable, so logs of an error omit it. */
  declare readonly prose: ProseFields | undefined

  constructor(code: ErrorCode, message: Hint, details: ErrorDetails = {}) {
    const texts = worded({ message, hint: details.hint })
    super(texts.message, { cause: details.cause })
    this.code = code
    this.hint = texts.hint
    this.paths = details.paths
    this.errno = details.errno
    Object.defineProperty(this, 'prose', { value: proseOf(texts), configurable: true })
  }

  /** The HTTP status that the API answers with. */
  get status(): number {
    return STATUS[this.code] ?? 500
  }

  toJSON(): ErrorJson {
    return { code: this.code, message: this.message, hint: this.hint, paths: this.paths, errno: this.errno }
  }
}

/** Unlike `toJSON`, this keeps the prose, so that the process at the other end can word it for its own reader. */
export function errorToJson(failure: unknown): ErrorJson {
  const error = toPawlError(failure)
  return { ...error.toJSON(), ...(error.prose && { prose: error.prose }) }
}

export function errorFromJson(json: ErrorJson, cause?: unknown): PawlError {
  const error = new PawlError(json.code, json.message, { hint: json.hint, paths: json.paths, errno: json.errno, cause })
  return Object.defineProperty(error, 'prose', { value: proseOf(json) })
}

/** Reports a failure as a notice with the error's code, and with `preface` before its message. */
export function noticeOf(
  failure: unknown,
  preface = '',
): { code: ErrorCode; message: string; hint: string | undefined } {
  const error = toPawlError(failure)
  const message = sourceOf(error, 'message')
  return worded({
    code: error.code,
    message: typeof message === 'string' ? preface + message : prose`${preface}${message}`,
    hint: sourceOf(error, 'hint'),
  })
}

/** Reports a failure as the `detail` and `remedy` of one of the doctor's findings. */
export function diagnosisOf(failure: unknown): { detail: string; remedy: string | undefined } {
  const error = toPawlError(failure)
  return worded({ detail: sourceOf(error, 'message'), remedy: sourceOf(error, 'hint') })
}

/** Points the commands in a failure's hint at `subject`. */
export function addressError(failure: unknown, subject: Subject): unknown {
  const hint = failure instanceof PawlError && failure.prose?.hint
  if (!hint) return failure
  const details = { hint: address(hint, subject), paths: failure.paths, errno: failure.errno, cause: failure }
  return new PawlError(failure.code, sourceOf(failure, 'message'), details)
}

/** The errno name of a failed system call, such as `ENOENT`. */
export function errnoOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code
  return typeof code === 'string' && /^E[A-Z0-9]+$/.test(code) ? code : undefined
}

/** Runs `action`, and gives undefined if it fails with one of the `expected` errno names. */
export function tolerate<T>(expected: readonly string[], action: () => T): T | undefined {
  try {
    return action()
  } catch (error) {
    if (expected.includes(errnoOf(error) ?? '')) return undefined
    throw error
  }
}

/** How a path lookup fails when something on the way is gone, or is no longer a plain directory. */
export const VANISHED = ['ENOENT', 'ENOTDIR', 'ELOOP', 'ESRCH'] as const

export function toPawlError(error: unknown): PawlError {
  if (error instanceof PawlError) return error
  const message = error instanceof Error ? error.message : String(error)
  const errno = errnoOf(error)
  if (errno === 'ENOSPC' || errno === 'EDQUOT' || message.includes('database or disk is full')) {
    return new PawlError('disk-full', 'the disk is full. Earlier checkpoints are whole.', {
      hint: prose`free some space and try again. ${cli`gc --removed`} and ${cli`rm NAME --forget`} give back what pawl holds; ${cli`stop --force`} drops writes that could not be stored`,
      cause: error,
    })
  }
  if (/database disk image is malformed|file is not a database/.test(message)) {
    return new PawlError('damaged', `the catalog is damaged (${message}). Your own files are not affected.`, {
      hint: 'restore catalog.db in PAWL_HOME from a backup, or move PAWL_HOME aside to start afresh',
      cause: error,
    })
  }
  return new PawlError(errno ? 'io' : 'internal', message, { cause: error })
}

/** The error for a side effect that may or may not have happened. `how` tells the user how to record which. */
export function unsettled(key: string, how: Hint): PawlError {
  return new PawlError(
    'unsettled',
    `the effect ${key} is unsettled, and may or may not have happened: it was cut off, or it failed and may have reached a server`,
    {
      hint: prose`find out which, and then ${how}`,
    },
  )
}
