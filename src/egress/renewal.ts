// Relays the requests that renew an agent's login, and sends each refresh token only once. Such a token works once, and
// a provider may end the whole login when it sees one twice.

import { closeSync, mkdirSync, openSync, rmdirSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import { tryLock } from '../linux/files.ts'
import { tolerate, VANISHED } from '../model/errors.ts'
import { logged } from '../store/index.ts'

const LOOK_MS = 50
/** How long the agent is given to store its new login, and how long the host's agent is waited for. */
const PATIENCE_MS = 10_000
const REMEMBER_MS = 600_000

export interface Answer {
  status: number
  headers: string[]
  body: Buffer
}

/** How one session renews its login. */
export interface Renewal {
  /** The URLs of the requests that renew the login. */
  urls: string[]
  /** What the agent holds while it renews on the host: a directory that it makes, or a file that it locks. */
  lock?: { path: string; isFile?: boolean } | undefined
  /** Whether the host's login had this token, and has another now. */
  isReplaced(token: string): boolean
}

const answers = new Map<string, Promise<Answer>>()

/** Sends a renewal. A later request with the same refresh token is not sent, and gets the first one's answer. */
export function renewOnce(renewal: Renewal, body: string, send: () => Promise<Answer>): Promise<Answer> {
  const token = /"refresh_token"\s*:\s*"([^"]+)"/.exec(body)?.[1] ?? new URLSearchParams(body).get('refresh_token')
  if (!token) return send()
  const known = answers.get(token)
  if (known) return known
  const answer = renew(renewal, token, send)
  answers.set(token, answer)
  // The caller gets `answer`, and with it any error.
  void answer
    .then(({ status }) => status < 300 && setTimeout(REMEMBER_MS, undefined, { ref: false }))
    .catch(() => undefined)
    .then(() => answers.delete(token))
  return answer
}

async function renew({ lock, isReplaced }: Renewal, token: string, send: () => Promise<Answer>): Promise<Answer> {
  // A lock that a dead process left behind must not stop the renewal, so it goes ahead after the wait.
  let unlock: (() => void) | undefined
  if (lock)
    await until(() => {
      unlock = tryToLock(lock)
      return unlock !== undefined
    })
  let answer: Answer | undefined
  try {
    // The agent treats a 503 as a temporary fault, and reads the login again.
    const body = Buffer.from('pawl: the login was renewed on the host meanwhile\n')
    answer = isReplaced(token) ? { status: 503, headers: ['content-type', 'text/plain'], body } : await send()
    return answer
  } finally {
    if (unlock)
      void until(() => !answer || answer.status >= 300 || isReplaced(token))
        .then(unlock)
        .catch(logged('could not unlock a renewed login'))
  }
}

/** Returns a function that releases the lock, or undefined if another process holds it. */
function tryToLock({ path, isFile }: NonNullable<Renewal['lock']>): (() => void) | undefined {
  if (!isFile)
    return tolerate(['EEXIST'], () => {
      mkdirSync(path)
      return () => tolerate(VANISHED, () => rmdirSync(path))
    })
  const fd = openSync(path, 'a', 0o600)
  if (tryLock(fd)) return () => closeSync(fd)
  closeSync(fd)
  return undefined
}

async function until(isDone: () => boolean): Promise<boolean> {
  for (const end = Date.now() + PATIENCE_MS; !isDone(); await setTimeout(LOOK_MS)) if (Date.now() > end) return false
  return true
}
