// Replaces the program of this process, which keeps its pid, its cgroup and its children.
import { toBytes } from '../../model/paths.ts'
import { check, cString, declare } from '../libc.ts'
import { SYSCALL } from '../syscalls.ts'
import { listPids, statusOf } from './processes.ts'
import { reap, stringArray } from './spawn.ts'

const execve = declare('int execve(const void *path, const void *argv, const void *env)')
const fcntl = declare('int fcntl(int fd, int command, long argument)')
const closeRange = declare('long syscall(long nr, long first, long last, long flags)')

const F_SETFD = 2
const FD_CLOEXEC = 1
const CLOSE_RANGE_CLOEXEC = 4

/** Returns only by throwing. The standard descriptors and `kept` stay open. */
export function replaceProgram(argv: [string, ...string[]], env: NodeJS.ProcessEnv, kept: number): never {
  check(closeRange(SYSCALL.close_range, 3, 2 ** 32 - 1, CLOSE_RANGE_CLOEXEC), 'close_range')
  for (const fd of [0, 1, 2, kept]) fcntl(fd, F_SETFD, 0)
  const variables = Object.entries(env).map(([name, value]) => toBytes(`${name}=${value}`))
  check(execve(cString(toBytes(argv[0])), stringArray(argv.map(toBytes)), stringArray(variables)), `start ${argv[0]}`)
  throw new Error('execve returned')
}

/**
 * Takes over from the earlier program of this process. Its descriptor `kept` must not reach new children. Node does not
 * know the children that it started, and would leave them as zombies when they end.
 */
export function inherit(kept: number): void {
  check(fcntl(kept, F_SETFD, FD_CLOEXEC), 'fcntl')
  const children = new Set(listPids('/proc').filter((pid) => statusOf(`/proc/${pid}`)?.parent === process.pid))
  const reapEnded = (): void => {
    for (const pid of children) if (reap(pid)) children.delete(pid)
    if (children.size === 0) process.off('SIGCHLD', reapEnded)
  }
  process.on('SIGCHLD', reapEnded)
  reapEnded()
}
