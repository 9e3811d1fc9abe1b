// How pawl connects to PostgreSQL, and what it makes of failures.
import type { ClientConfig } from 'pg'
import { PawlError } from '../../model/errors.ts'

export interface DatabaseSettings {
  /** Such as `postgres://pawl@db.internal/pawl?sslmode=verify-full`. */
  url: string
  password?: string | undefined
  /** The certificate, in PEM, that the server's must be signed by. With it, connections always use TLS. */
  ca?: string | undefined
  /** The size of the pool. Notifications take one more connection. */
  connections?: number | undefined
}

export type Driver = typeof import('pg').default

const CONNECT_MS = 5000
/** The server ends a statement after this long. The client gives up a little later, in case the network is cut. */
const STATEMENT_MS = 10_000
/** The server ends a transaction whose client is silent for this long, so a machine that is cut off holds no lock. */
const SILENT_MS = 5000

export function clientConfig(driver: Driver, settings: DatabaseSettings): ClientConfig {
  const { INT8, NUMERIC } = driver.types.builtins
  const types = new driver.TypeOverrides()
  for (const type of [INT8, NUMERIC]) types.setTypeParser(type, Number)
  return {
    connectionString: urlOf(settings),
    ...(settings.ca !== undefined && { ssl: { ca: settings.ca } }),
    types,
    application_name: 'pawl',
    keepAlive: true,
    connectionTimeoutMillis: CONNECT_MS,
    statement_timeout: STATEMENT_MS,
    query_timeout: STATEMENT_MS + 2000,
    idle_in_transaction_session_timeout: SILENT_MS,
  }
}

/** The driver lets a URL override every other setting, so the URL must agree with them. */
function urlOf({ url, password, ca }: DatabaseSettings): string {
  const parsed = URL.canParse(url) ? new URL(url) : undefined
  // The message leaves the URL out, since it may hold a password.
  if (!parsed || !/^postgres(ql)?:$/.test(parsed.protocol))
    throw new PawlError('invalid', 'the address of PostgreSQL must have the form postgres://USER@HOST:PORT/DATABASE')
  if (password !== undefined) parsed.searchParams.set('password', password)
  if (ca !== undefined) for (const name of ['ssl', 'sslmode', 'sslrootcert']) parsed.searchParams.delete(name)
  return parsed.href
}

/**
 * The SQLSTATEs that pass: a lost connection, a standby that cannot write, a session ended for silence, a deadlock, too
 * few resources, a shutdown or timeout, and an error of the server's disk.
 */
const PASSING = /^(08(?!P01)|25006|25P03|40|53|55P03|57|58)/

/** Words a failure of a statement. One that the server did not send means that the connection is gone. */
export function statementError(cause: unknown): PawlError {
  const { severity, code = '', message } = cause as Error & { severity?: string; code?: string }
  if (severity === undefined || PASSING.test(code)) return unavailable(cause)
  if (code === '22021') return new PawlError('invalid', 'a name or key cannot hold a NUL character', { cause })
  if (code === '54000') return new PawlError('limit', 'a name or key is too long for PostgreSQL to index', { cause })
  return new PawlError('internal', `PostgreSQL refused a statement: ${message}`, { cause })
}

/** Customers read this too, so it gives no address or user name. The `cause` has those, for the log. */
export function unavailable(cause: unknown): PawlError {
  return new PawlError('unavailable', `PostgreSQL is unavailable: ${reasonOf(cause)}`, {
    hint: 'try again in a moment',
    cause,
  })
}

function reasonOf(cause: unknown): string {
  const { code = '', message } = cause as Error & { code?: string }
  if (code.startsWith('28') || message.startsWith('SASL')) return 'it does not accept the user or the password'
  if (code === '3D000') return 'it has no database of that name'
  if (code === '53300') return 'it has too many connections'
  if (code === '53100') return 'its disk is full'
  if (code === '25006') return 'it is read-only'
  if (code.startsWith('57P')) return 'it is starting or shutting down'
  if (code === '57014' || /timeout/i.test(message)) return 'it did not answer in time'
  if (/certificate|SSL/.test(message)) return 'no trusted TLS connection could be made'
  return code ? `the connection failed (${code})` : 'the connection was lost'
}
