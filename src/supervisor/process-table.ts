// The processes of a workspace, through its own /proc.

import { constants } from 'node:os'
import { setTimeout } from 'node:timers/promises'
import {
  commandOf,
  cpuMsOf,
  filesHeldForWriting,
  listPids,
  listThreads,
  pathsHeld,
  readLink,
  signalIf,
  statusOf,
  tagOf,
} from '../linux/processes/processes.ts'
import { mayStillWrite, stateOf } from '../linux/processes/threads.ts'
import { socketsOnPort, tcpListeners } from '../linux/socket-table.ts'
import { PawlError } from '../model/errors.ts'
import { type BytePath, isWithin } from '../model/paths.ts'
import type { Asker, ProcessRow, Tag } from '../protocol/supervisor.ts'

const KILL_PATIENCE_MS = 10_000
/** How long to wait for processes to stop. One `write` can be of gigabytes, and a stop signal does not interrupt it. */
const STOP_PATIENCE_MS = 10_000
const MOST_RESCANS = 4

export interface HeldFile {
  path: BytePath
  mapped: boolean
  tag: Tag
}

export class ProcessTable {
  private readonly proc: BytePath

  constructor(root: BytePath) {
    this.proc = `${root}/proc`
  }

  processes(): ProcessRow[] {
    return this.others().flatMap((pid) => {
      const directory = `${this.proc}/${pid}`
      const [status, tag] = [statusOf(directory), tagOf(directory)]
      return status && !status.dead && tag !== undefined
        ? { pid, parent: status.parent, tag, command: commandOf(directory) }
        : []
    })
  }

  /** Undefined for a process that has ended. */
  isStopped(pid: number): boolean | undefined {
    const status = statusOf(`${this.proc}/${pid}`)
    return status?.dead ? undefined : status?.stopped
  }

  signal(pid: number, signal: number): void {
    signalIf(`${this.proc}/${pid}`, signal, () => true)
  }

  /** The state of each of a process's threads, by its id. */
  threadStates(pid: number): Map<number, string> {
    const directory = `${this.proc}/${pid}`
    return new Map(listThreads(directory).map((id) => [Number(id), stateOf(`${directory}/task/${id}`)]))
  }

  /** Waits until processes that were told to stop can no longer change a file. */
  async untilAtRest(pids = this.others()): Promise<void> {
    const deadline = Date.now() + STOP_PATIENCE_MS
    const isActive = (pid: number): boolean =>
      listThreads(`${this.proc}/${pid}`).some((id) => mayStillWrite(`${this.proc}/${pid}/task/${id}`))
    // Two scans, because a thread that was asleep in the first may have woken before the stop reached it.
    while ((pids.some(isActive) || pids.some(isActive)) && Date.now() < deadline) await setTimeout(1)
  }

  get isEmpty(): boolean {
    return this.others().length === 0
  }

  /** The CPU time of one step's processes, or of all. */
  cpuMs(tag?: Tag): number {
    return this.pids(tag).reduce((sum, pid) => sum + cpuMsOf(`${this.proc}/${pid}`), 0)
  }

  pids(tag: Tag | undefined): number[] {
    return this.others().filter((pid) => tag === undefined || tagOf(`${this.proc}/${pid}`) === tag)
  }

  /** The listening TCP ports with their processes. A socket that several processes share counts for the oldest. */
  ports(): { port: number; pid: number }[] {
    const listeners = tcpListeners()
    // A command that is just starting still has copies of the supervisor's own sockets.
    for (const own of pathsHeld('/proc/self')) listeners.delete(own)
    const owners = new Map<number, number>()
    for (const pid of this.others().sort((a, b) => b - a))
      for (const held of pathsHeld(`${this.proc}/${pid}`)) owners.set(listeners.get(held) ?? 0, pid)
    return [...owners].flatMap(([port, pid]) => (port > 0 ? { port, pid } : []))
  }

  /** The process that has a socket on a port. The search starts with the newest, which is the likeliest. */
  holderOf(protocol: 'udp' | 'tcp', port: number): Asker | undefined {
    const sockets = socketsOnPort(protocol, port)
    for (const pid of sockets.length > 0 ? this.others().sort((a, b) => b - a) : []) {
      const directory = `${this.proc}/${pid}`
      const tag = pathsHeld(directory).some((held) => sockets.includes(held)) ? tagOf(directory) : undefined
      if (tag !== undefined) return { tag, pid, exe: readLink(`${directory}/exe`) ?? '' }
    }
    return undefined
  }

  /** The files that one process has open or mapped for writing. */
  writtenBy(pid: number): BytePath[] {
    return [...new Set(filesHeldForWriting(`${this.proc}/${pid}`).map(({ path }) => path))]
  }

  /** The files that are open or mapped for writing, and the steps that have processes. */
  writers(): { held: HeldFile[]; alive: Tag[] } {
    const seen = new Set<number>()
    const alive = new Set<Tag>()
    const held: HeldFile[] = []
    // During a scan, a process can hand its file to a new child and close it.
    for (let scan = 0; scan < MOST_RESCANS; scan++) {
      const fresh = this.others().filter((pid) => !seen.has(pid) && seen.add(pid))
      if (fresh.length === 0) break
      for (const directory of fresh.map((pid) => `${this.proc}/${pid}`)) {
        const tag = statusOf(directory)?.dead === false ? tagOf(directory) : undefined
        if (tag === undefined) continue
        alive.add(tag)
        for (const file of filesHeldForWriting(directory)) held.push({ ...file, tag })
      }
    }
    return { held, alive: [...alive] }
  }

  /**
   * The steps that new gates at `paths` may not stop: one of their processes has such a path open, is inside it, or has
   * its own mount namespace.
   */
  behind(paths: BytePath[]): Tag[] {
    const own = readLink(`${this.proc}/1/ns/mnt`)
    const isBehind = (directory: string): boolean =>
      (readLink(`${directory}/ns/mnt`) ?? own) !== own ||
      pathsHeld(directory).some((held) => paths.some((path) => isWithin(held, path)))
    const found = paths.length > 0 ? this.processes().filter(({ pid }) => isBehind(`${this.proc}/${pid}`)) : []
    return [...new Set(found.map(({ tag }) => tag))]
  }

  /** Kills until two scans in a row find nothing, since a process can fork between the scan and the signal. */
  async kill(tags: Tag[] | undefined): Promise<void> {
    const deadline = Date.now() + KILL_PATIENCE_MS
    for (let clean = 0; clean < 2; ) {
      let found = false
      const wanted = (directory: string): boolean => {
        const match = statusOf(directory)?.dead === false && (!tags || tags.includes(tagOf(directory) ?? -1))
        found ||= match
        return match
      }
      for (const pid of this.others().reverse()) signalIf(`${this.proc}/${pid}`, constants.signals.SIGKILL, wanted)
      clean = found ? 0 : clean + 1
      if (found && Date.now() > deadline)
        throw new PawlError('refused', 'some processes do not die; they may be waiting for a disk')
      if (found) await setTimeout(2)
    }
  }

  /** The ids of all processes but the namespace's first, including those that have ended and are not yet collected. */
  others(): number[] {
    return listPids(this.proc).filter((pid) => pid !== 1)
  }
}
