// Finds the processes that are writing to given files.
import { type BigIntStats, constants, lstatSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, native } from '../../model/paths.ts'
import { writeStateOf } from '../leases.ts'
import { AT_FDCWD } from '../libc.ts'
import { withShortPath } from '../long-paths.ts'
import { mountIdOf } from '../stat.ts'
import { listPids } from './processes.ts'

const UNSEEN = [...VANISHED, 'EACCES', 'EPERM', 'EINVAL', 'ENAMETOOLONG', 'ESTALE', 'ENOTCONN', 'EIO']
const SHARED_WRITABLE_MAPPING = /^\S+ .w.s \S+ (\w+):(\w+) (\d+)/gm
const LOCK = /^\d+: (?:POSIX|FLOCK|OFDLCK) +\w+ +(READ|WRITE) +(-?\d+) (\w+):(\w+):(\d+)/gm

/** A process that has a file open or mapped for writing. The pid is missing if /proc does not show the process. */
export interface Writer {
  pid?: number | undefined
}

/**
 * A cached scan of the machine's processes. Files are compared by device and inode, so it also finds a process that
 * reaches a file by another name or from a container. /proc is read only if a lease cannot settle the question.
 */
export class Writers {
  private writers: Map<string, number> | undefined
  private lockers: Map<string, Writer & { isExclusive: boolean }> | undefined
  private residents: Map<string, number[]> | undefined
  private devices: Map<string, string> | undefined

  /** Gives a process that is writing to the regular file at `path`. */
  of(path: BytePath): Writer | undefined {
    const state = writeStateOf(path)
    const stat = (): BigIntStats => withShortPath(path, (short) => lstatSync(native(short), { bigint: true }))
    const stats = state === 'closed' ? undefined : tolerate(UNSEEN, stat)
    if (!stats?.isFile()) return undefined
    this.writers ??= readWriters()
    const listed = this.listedIdentity(path, stats)
    const pid = this.writers.get(identityOf(stats)) ?? this.writers.get(listed)
    if (pid) return { pid }
    // Every user may read /proc/locks, so it identifies a database server whose own /proc directory is unreadable.
    this.lockers ??= readLockers()
    const locker = this.lockers.get(listed)
    if (state === 'open') return writeStateOf(path) === 'open' ? { pid: locker?.pid } : undefined
    return locker?.isExclusive ? { pid: locker.pid } : undefined
  }

  /** Gives the processes whose working directory is `path`. */
  workingIn(path: BytePath): number[] {
    this.residents ??= readResidents()
    return this.residents.get(identityAt(path) ?? '') ?? []
  }

  /**
   * A file's identity as /proc lists it for locks and mappings, with the device of its mount. On Btrfs, `stat` gives
   * another device for each subvolume. A file of another subvolume can have the same identity, and then both count.
   */
  private listedIdentity(path: BytePath, stats: BigIntStats): string {
    this.devices ??= readDevices()
    const mount = tolerate(UNSEEN, () => withShortPath(path, (short) => mountIdOf(AT_FDCWD, short)))
    const device = this.devices.get(String(mount))
    return device ? `${device}:${stats.ino}` : identityOf(stats)
  }
}

/** The name of a process's program, as `ps` shows it. */
export function programOf(pid: number): string | undefined {
  return readProc(`${pid}/comm`).trim() || undefined
}

function readWriters(): Map<string, number> {
  const writers = new Map<string, number>()
  // Backwards, so that a file is credited to the oldest process, which is usually the parent of the others.
  for (const pid of listPids('/proc').reverse()) {
    for (const fd of tolerate(UNSEEN, () => readdirSync(`/proc/${pid}/fd`)) ?? []) {
      const link = `/proc/${pid}/fd/${fd}`
      const isWritable = (tolerate(UNSEEN, () => lstatSync(link).mode) ?? 0) & constants.S_IWUSR
      const identity = isWritable && identityAt(link)
      if (identity) writers.set(identity, pid)
    }
    for (const [, major, minor, inode] of readProc(`${pid}/maps`).matchAll(SHARED_WRITABLE_MAPPING))
      writers.set(identityFromProc(major, minor, inode), pid)
  }
  return writers
}

function readLockers(): Map<string, Writer & { isExclusive: boolean }> {
  const lockers: ReturnType<typeof readLockers> = new Map()
  for (const [, kind, pid, major, minor, inode] of readProc('locks').matchAll(LOCK)) {
    const identity = identityFromProc(major, minor, inode)
    if (lockers.get(identity)?.isExclusive) continue
    lockers.set(identity, { pid: Number(pid) > 0 ? Number(pid) : undefined, isExclusive: kind === 'WRITE' })
  }
  return lockers
}

/** The `major:minor` of each mount, by its id. */
function readDevices(): Map<string, string> {
  const mounts = readProc('self/mountinfo').matchAll(/^(\d+) \d+ (\S+)/gm)
  return new Map([...mounts].map(([, id = '', device = '']) => [id, device]))
}

function readResidents(): Map<string, number[]> {
  const residents = new Map<string, number[]>()
  for (const pid of listPids('/proc')) {
    const identity = identityAt(`/proc/${pid}/cwd`)
    if (identity) residents.set(identity, [...(residents.get(identity) ?? []), pid])
  }
  return residents
}

function readProc(name: string): string {
  return tolerate(UNSEEN, () => readFileSync(`/proc/${name}`, 'utf8')) ?? ''
}

function identityAt(path: BytePath): string | undefined {
  return tolerate(UNSEEN, () => identityOf(withShortPath(path, (short) => statSync(native(short), { bigint: true }))))
}

/** Splits the device number as major(3) and minor(3) do. */
function identityOf({ dev, ino }: BigIntStats): string {
  return `${(dev >> 8n) & 0xfffn}:${(dev & 0xffn) | ((dev >> 12n) & 0xfff00n)}:${ino}`
}

function identityFromProc(major = '', minor = '', inode = ''): string {
  return `${Number.parseInt(major, 16)}:${Number.parseInt(minor, 16)}:${inode}`
}
