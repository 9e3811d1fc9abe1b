// Hands the daemon's process over to another build, while the supervisors and their commands go on. The pid and the
// lock on PAWL_HOME stay, so systemd notices nothing, and no client can start a second daemon in between.
import { accessSync, constants, mkdirSync, openSync } from 'node:fs'
import { join } from 'node:path'
import { tryLock } from '../../linux/files.ts'
import { inherit, replaceProgram } from '../../linux/processes/replace.ts'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { count } from '../../model/units.ts'
import type { Input } from '../../protocol/requests.ts'
import { SUPERVISOR_PROTOCOL } from '../../protocol/supervisor.ts'
import type { Registry } from '../../workspace/index.ts'

/** The variable in which a daemon tells its successor the descriptor of the lock. */
const LOCK_VARIABLE = 'PAWL_DAEMON_LOCK'

export type Successor = Input<'POST /daemon/restart'>

/** Returns the descriptor that holds the lock on `home`, or undefined if another daemon has it. */
export function lockHome(home: string): number | undefined {
  const inherited = Number(process.env[LOCK_VARIABLE])
  delete process.env[LOCK_VARIABLE]
  if (inherited) inherit(inherited)
  mkdirSync(join(home, 'run'), { recursive: true, mode: 0o700 })
  const lock = inherited || openSync(join(home, 'run/daemon.lock'), 'a', 0o600)
  return tryLock(lock) ? lock : undefined
}

/** Throws if the successor cannot start, or could not talk to the supervisors that run. */
export function checkSuccessor(registry: Registry, { node, program, supervisorProtocol }: Successor): void {
  accessSync(node, constants.X_OK)
  accessSync(program, constants.R_OK)
  if (supervisorProtocol === SUPERVISOR_PROTOCOL) return
  const awake = registry.inUse().filter(({ workingCopy }) => workingCopy?.channel.isOpen).length
  if (awake === 0) return
  const versions = `this build speaks version ${supervisorProtocol} of the supervisors' protocol, and the running one ${SUPERVISOR_PROTOCOL}`
  throw new PawlError('refused', `cannot take over ${count(awake, 'workspace')}: ${versions}. Nothing was stopped.`, {
    hint: prose`when their commands may end, run ${cli`daemon stop`} and then ${cli`daemon start`}`,
  })
}

export function becomeSuccessor({ node, program }: Successor, home: string, lock: number): never {
  return replaceProgram([node, program, home], { ...process.env, [LOCK_VARIABLE]: String(lock) }, lock)
}
