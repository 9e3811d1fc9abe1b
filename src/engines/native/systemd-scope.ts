// Asks systemd for a control group that pawl may divide. The scope of an SSH or console session belongs to root, and
// systemd may take controllers away from any other group that it has not delegated.
import { execFile } from 'node:child_process'
import { mkdirSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { descendantsOf, readLink, readText } from '../../linux/processes/processes.ts'
import { hasEnded } from '../../linux/processes/threads.ts'
import { tolerate } from '../../model/errors.ts'
import { type Controller, controllersIn, hierarchyOf } from './cgroup-parents.ts'

const MANAGER = ['org.freedesktop.systemd1', '/org/freedesktop/systemd1', 'org.freedesktop.systemd1.Manager']
const HOST_PID_NAMESPACE = 'pid:[4026531836]'
const PATIENCE_MS = 20_000
const RETRY_MS = 10
/** The child of the scope for processes without limits. A group that passes controllers on can have none itself. */
const UNLIMITED = 'supervisor'

/**
 * Moves a supervisor and its processes into a delegated scope, and returns the scope's directory. Returns undefined if
 * systemd gives none. The scope ends with its last process.
 */
export async function delegatedScope(supervisor: number, controller: Controller): Promise<string | undefined> {
  // In a container that shares the host's bus, our process ids would mean other processes to systemd.
  if (readText('/proc/1/comm') !== 'systemd\n' && readLink('/proc/self/ns/pid') !== HOST_PID_NAMESPACE) return undefined
  const unit = `pawl-${supervisor}.scope`
  const groupOf = (pid: number): string => hierarchyOf(controller, pid)?.own ?? ''
  const properties = ['PIDs', 'au', 1, supervisor, 'Delegate', 'b', 'true', 'CollectMode', 's', 'inactive-or-failed']
  if (!(await call('StartTransientUnit', 'ssa(sv)a(sa(sv))', unit, 'fail', 3, ...properties, 0))) return undefined
  const deadline = performance.now() + PATIENCE_MS
  while (basename(groupOf(supervisor)) !== unit) {
    if (performance.now() > deadline) return undefined
    await setTimeout(RETRY_MS)
  }
  const scope = groupOf(supervisor)
  mkdirSync(join(scope, UNLIMITED))
  for (let pids = membersOf(scope); pids.length > 0; pids = membersOf(scope))
    for (const pid of pids) tolerate(['ESRCH'], () => writeFileSync(join(scope, UNLIMITED, 'cgroup.procs'), pid))
  // Only systemd can take processes out of a session's scope. They may fork or end meanwhile, so look again.
  while (performance.now() < deadline) {
    const left = descendantsOf(supervisor).filter((pid) => !groupOf(pid).startsWith(scope) && !hasEnded(`/proc/${pid}`))
    if (left.length === 0) {
      for (const each of controllersIn(scope, 'controllers'))
        writeFileSync(join(scope, 'cgroup.subtree_control'), `+${each}`)
      return scope
    }
    await call('AttachProcessesToUnit', 'ssau', unit, `/${UNLIMITED}`, left.length, ...left)
  }
  return undefined
}

function membersOf(group: string): string[] {
  return (readText(join(group, 'cgroup.procs'))?.match(/\d+/g) ?? []).filter((pid) => !hasEnded(`/proc/${pid}`))
}

/** Calls a method of the user's systemd, or for root the system's. Returns whether it succeeded. */
function call(method: string, ...values: (string | number)[]): Promise<boolean> {
  const uid = process.getuid?.()
  const words = [uid === 0 ? '--system' : '--user', 'call', ...MANAGER, method, ...values.map(String)]
  const env = { PATH: process.env.PATH, XDG_RUNTIME_DIR: `/run/user/${uid}` }
  return new Promise((resolve) => execFile('busctl', words, { env, timeout: PATIENCE_MS }, (error) => resolve(!error)))
}
