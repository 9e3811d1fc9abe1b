// A refresh token works once, and a provider may end the whole login when it sees one twice. So the daemon carries each
// request that renews an agent's login, and lets a token out only once.

import { mkdirSync, rmdirSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import { errnoOf, tolerate, VANISHED } from '../model/errors.ts'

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
  /** The directory that the agent makes on the host while it renews there. */
  lock?: string | undefined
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
  const isLocked = lock !== undefined && (await until(() => tryToLock(lock)))
  let answer: Answer | undefined
  try {
    // The agent takes this for a passing fault, and reads the login again.
    const body = Buffer.from('pawl: the login was renewed on the host meanwhile\n')
    answer = isReplaced(token) ? { status: 503, headers: ['content-type', 'text/plain'], body } : await send()
    return answer
  } finally {
    if (isLocked)
      void until(() => !answer || answer.status >= 300 || isReplaced(token))
        .then(() => tolerate(VANISHED, () => rmdirSync(lock)))
        .catch(console.error)
  }
}

function tryToLock(lock: string): boolean {
  try {
    mkdirSync(lock)
    return true
  } catch (error) {
    if (errnoOf(error) === 'EEXIST') return false
    throw error
  }
}

async function until(isDone: () => boolean): Promise<boolean> {
  for (const end = Date.now() + PATIENCE_MS; !isDone(); await setTimeout(LOOK_MS)) if (Date.now() > end) return false
  return true
}
