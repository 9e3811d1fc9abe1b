// A refresh token works once, and a provider may end the whole login when it sees one twice. So the daemon carries each
// request that renews an agent's login, and lets a token out only once.

import { closeSync, mkdirSync, openSync, rmdirSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import { tryLock } from '../linux/files.ts'
import { tolerate, VANISHED } from '../model/errors.ts'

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
  /** Of the requests that renew it. */
  urls: string[]
  /** What the agent holds while it renews on the host: a directory that it makes, or a file that it locks. */
  lock?: { path: string; isFile?: boolean } | undefined
  /** Whether the host's login had this token, and has another now. */
  isReplaced(token: string): boolean
}

const answers = new Map<string, Promise<Answer>>()

/** Whoever brings a token that has gone out already gets the same answer as the first. */
export function renewOnce(renewal: Renewal, body: string, send: () => Promise<Answer>): Promise<Answer> {
  const token = /"refresh_token"\s*:\s*"([^"]+)"/.exec(body)?.[1] ?? new URLSearchParams(body).get('refresh_token')
  if (!token) return send()
  const known = answers.get(token)
  if (known) return known
  const answer = renew(renewal, token, send)
  answers.set(token, answer)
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
    // The agent takes this for a passing fault, and reads the login again.
    const body = Buffer.from('pawl: the login was renewed on the host meanwhile\n')
    answer = isReplaced(token) ? { status: 503, headers: ['content-type', 'text/plain'], body } : await send()
    return answer
  } finally {
    if (unlock)
      void until(() => !answer || answer.status >= 300 || isReplaced(token))
        .then(unlock)
        .catch(console.error)
  }
}

/** Gives the function that releases it, or nothing if another holds it. */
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
