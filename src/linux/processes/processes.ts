// What /proc says about processes. Each function takes the directory of one process, in any mount of /proc.

import { closeSync, constants, lstatSync, openSync, readdirSync, readlinkSync, readSync, statSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, isWithin, native } from '../../model/paths.ts'
import { check, declare } from '../libc.ts'
import { SYSCALL } from '../syscalls.ts'

const getrlimit = declare('int getrlimit(int resource, void *limit)')
const setrlimit = declare('int setrlimit(int resource, const void *limit)')
const prlimit = declare('long syscall(long nr, long pid, long resource, const void *set, void *get)')
const sendSignal = declare('long syscall(long nr, long pidfd, long signal, void *info, long flags)')

/**
 * The resource limit that holds a process's tag, which is the number of its step. Linux does not use this limit, and
 * every descendant inherits it.
 */
export const RLIMIT_LOCKS = 10

const GONE = [...VANISHED, 'EACCES', 'EPERM', 'EINVAL', 'ENAMETOOLONG']
const scratch = Buffer.alloc(16 * 1024)

/** Reads a file in /proc. Returns undefined if the process has ended, or if access is denied. */
export function readText(path: string): string | undefined {
  return tolerate(GONE, () => {
    const fd = openSync(path, 'r')
    try {
      let text = ''
      for (let length = readSync(fd, scratch); length > 0; length = readSync(fd, scratch)) {
        text += scratch.toString('latin1', 0, length)
      }
      return text
    } finally {
      closeSync(fd)
    }
  })
}

export function readLink(path: string): BytePath | undefined {
  return tolerate(GONE, () => readlinkSync(native(path), 'latin1'))
}

/** Tags the processes that this one starts from now on. */
export function tagChildren(tag: number): void {
  const limit = Buffer.alloc(16)
  check(getrlimit(RLIMIT_LOCKS, limit), 'getrlimit')
  limit.writeBigUInt64LE(BigInt(tag))
  check(setrlimit(RLIMIT_LOCKS, limit), 'tag a process')
}

/** Gives a running process of this pid namespace another tag, which its later children inherit. */
export function retag(pid: number, tag: number): boolean {
  if (prlimit(SYSCALL.prlimit64, pid, RLIMIT_LOCKS, null, scratch) !== 0) return false
  scratch.writeBigUInt64LE(BigInt(tag))
  return prlimit(SYSCALL.prlimit64, pid, RLIMIT_LOCKS, scratch, null) === 0
}

export function tagOf(process: string): number | undefined {
  const tag = readText(`${process}/limits`)?.match(/^Max file locks +(\d+)/m)?.[1]
  return tag === undefined ? undefined : Number(tag)
}

/** Like `tagOf`, but much faster. The thread must be in this pid namespace. */
export function tagOfThread(thread: number): number | undefined {
  return prlimit(SYSCALL.prlimit64, thread, RLIMIT_LOCKS, null, scratch) === 0
    ? scratch.readUInt32LE()
    : tagOf(`/proc/${thread}`)
}

export interface ProcessStatus {
  /** The process's id in this mount of /proc, then in each namespace nested below. */
  ids: number[]
  parent: number
  /** Whether all the process's threads have ended. */
  dead: boolean
  stopped: boolean
  /** The id of the thread that is attached to the process with ptrace, or 0. */
  tracer: number
}

export function statusOf(process: string): ProcessStatus | undefined {
  const text = readText(`${process}/status`)
  const ids = text?.match(/^NStgid:\t(.*)$/m)?.[1]
  if (!text || !ids) return undefined
  return {
    ids: ids.split('\t').map(Number),
    parent: Number(text.match(/^PPid:\t(\d+)/m)?.[1]),
    dead: /^State:\t[ZX]/m.test(text) && /^Threads:\t[01]$/m.test(text),
    stopped: /^State:\t[Tt]/m.test(text),
    tracer: Number(text.match(/^TracerPid:\t(\d+)/m)?.[1]),
  }
}

/** The CPU time of a process in milliseconds, including that of the children that it has waited for. */
export function cpuMsOf(process: string, whose: 'all' | 'children' = 'all'): number {
  const TICK_MS = 10
  const text = readText(`${process}/stat`) ?? ''
  const times = text
    .slice(text.lastIndexOf(')'))
    .split(' ')
    .slice(whose === 'all' ? 12 : 14, 16)
  return times.reduce((sum, ticks) => sum + Number(ticks) * TICK_MS, 0)
}

/** The processes below this one, by their ids in the caller's own /proc. */
export function descendantsOf(ancestor: number): number[] {
  const parents = new Map(listPids('/proc').map((pid) => [pid, statusOf(`/proc/${pid}`)?.parent ?? 0]))
  const family = new Set([ancestor])
  for (const member of family) for (const [pid, parent] of parents) if (parent === member) family.add(pid)
  return [...family].slice(1)
}

export function umaskOf(process: string): number {
  return Number.parseInt(readText(`${process}/status`)?.match(/^Umask:\t(\d+)/m)?.[1] ?? '77', 8)
}

/**
 * The paths of a process's working directory and open files. It keeps access to them even if a mount covers them later.
 */
export function pathsHeld(process: string): BytePath[] {
  const descriptors = tolerate(GONE, () => readdirSync(`${process}/fd`)) ?? []
  return ['cwd', ...descriptors.map((fd) => `fd/${fd}`)].flatMap((link) => readLink(`${process}/${link}`) ?? [])
}

/** Whether a process works in or below `directory`, and not in a mount that has the same path in another namespace. */
export function isWorkingIn(process: string, directory: BytePath): boolean {
  const cwd = readLink(`${process}/cwd`)
  if (!cwd || !isWithin(cwd, directory)) return false
  const [its, ours] = [`${process}/cwd`, cwd].map((path) => tolerate(GONE, () => statSync(native(path))))
  return its !== undefined && its.dev === ours?.dev && its.ino === ours.ino
}

export function commandOf(process: string): BytePath[] {
  return (readText(`${process}/cmdline`) ?? '').replace(/\0+$/, '').split('\0')
}

export function listThreads(process: string): string[] {
  return tolerate(GONE, () => readdirSync(`${process}/task`)) ?? []
}

export function listPids(proc: string): number[] {
  return readdirSync(proc).map(Number).filter(Number.isInteger)
}

/** The files that a process could still write without another system call that names them. */
export function filesHeldForWriting(process: string): { path: BytePath; mapped: boolean }[] {
  const held: ReturnType<typeof filesHeldForWriting> = []
  for (const fd of tolerate(GONE, () => readdirSync(`${process}/fd`)) ?? []) {
    const link = `${process}/fd/${fd}`
    const writable = (tolerate(GONE, () => lstatSync(link).mode) ?? 0) & constants.S_IWUSR
    const path = writable ? readLink(link) : undefined
    if (path?.startsWith('/')) held.push({ path, mapped: false })
  }
  for (const [, path = ''] of (readText(`${process}/maps`) ?? '').matchAll(/^\S+ .w.s \S+ \S+ \S+ +(\/.*)$/gm)) {
    held.push({ path: path.replaceAll('\\012', '\n'), mapped: true })
  }
  return held.filter(({ path }) => !path.endsWith(' (deleted)'))
}

/** Signals the process if `wanted` returns true. Both act on the same process, even if its pid is reused meanwhile. */
export function signalIf(process: string, signal: number, wanted: (process: string) => boolean): void {
  const fd = tolerate(GONE, () => openSync(process, constants.O_DIRECTORY))
  if (fd === undefined) return
  try {
    if (wanted(`/proc/self/fd/${fd}`)) sendSignal(SYSCALL.pidfd_send_signal, fd, signal, null, 0)
  } finally {
    closeSync(fd)
  }
}

/**
 * Waits up to ten seconds for processes to end. Until they do, they keep their mounts and the space of deleted files.
 */
export async function untilEnded(pids: number[]): Promise<void> {
  const PATIENCE_MS = 10_000
  const deadline = Date.now() + PATIENCE_MS
  while (pids.some((pid) => statusOf(`/proc/${pid}`)?.dead === false) && Date.now() < deadline) await setTimeout(2)
}
