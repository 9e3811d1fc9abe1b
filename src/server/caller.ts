import { userInfo } from 'node:os'
import type { Caller } from '../workspace/workspace.ts'

/** Only the daemon's own user can open its socket. */
const actor = ownName()

function ownName(): string {
  try {
    return userInfo().username
  } catch {
    // A container may run as a user who has no entry in /etc/passwd.
    return `uid ${process.getuid?.()}`
  }
}

/** `client` is the request's `pawl-client` header. */
export function callerOf(client: unknown): Caller {
  return { actor, trigger: client === 'cli' || client === 'sdk' ? client : 'api' }
}
