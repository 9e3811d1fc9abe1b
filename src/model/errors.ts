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

export interface ErrorDetails {
  /** The next thing to type or do. */
  hint?: string | undefined
  /** The paths at fault, such as those in conflict. */
  paths?: string[] | undefined
  cause?: unknown
}

export interface ErrorJson {
  code: ErrorCode
  message: string
  hint?: string | undefined
  paths?: string[] | undefined
}

/** Every failure that pawl reports. Programs can rely on `code`; the message is for people. */
export class PawlError extends Error {
  override readonly name = 'PawlError'
  readonly code: ErrorCode
  readonly hint: string | undefined
  readonly paths: string[] | undefined

  constructor(code: ErrorCode, message: string, details: ErrorDetails = {}) {
    super(message, { cause: details.cause })
    this.code = code
    this.hint = details.hint
    this.paths = details.paths
  }

  /** The HTTP status that the API answers with. */
  get status(): number {
    return STATUS[this.code] ?? 500
  }

  toJSON(): ErrorJson {
    return { code: this.code, message: this.message, hint: this.hint, paths: this.paths }
  }
}

export function errorFromJson(json: ErrorJson): PawlError {
  return new PawlError(json.code, json.message, json)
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
      hint: 'free some space and try again. `pawl gc --removed` and `pawl rm NAME --forget` give back what pawl holds; `pawl stop --force` drops writes that could not be stored',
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
export function unsettled(key: string, how: string): PawlError {
  return new PawlError(
    'unsettled',
    `the effect ${key} is unsettled, and may or may not have happened: it was cut off, or it failed and may have reached a server`,
    {
      hint: `find out which, and then ${how}`,
    },
  )
}
