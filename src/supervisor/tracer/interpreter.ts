// Works out what a traced call is about to do. A notification comes before the call, so each outcome is first inferred,
// and that of a write is checked afterwards (`attempts.ts`).

import { constants } from 'node:fs'
import { constants as os } from 'node:os'
import { posix } from 'node:path'
import { openDirectory } from '../../linux/beneath.ts'
import { type Found, lookUp } from '../../linux/lookup.ts'
import type { Intent, Opening, Operand } from '../../linux/seccomp/traced-calls.ts'
import { type BytePath, isWithin } from '../../model/paths.ts'
import { INSIDE } from '../../protocol/home.ts'
import type { MountPlan, Tag } from '../../protocol/supervisor.ts'
import type { Gates } from '../gates/gates.ts'
import { isHostSocket } from '../host/sockets.ts'
import { Attempts } from './attempts.ts'
import { absolutePath, type Caller } from './callers.ts'
import type { Connections } from './connections.ts'
import { type CallDecision, Guard } from './guard.ts'
import { Lookups } from './lookups.ts'
import { Outcomes } from './outcomes.ts'
import { isSameFor } from './postconditions.ts'
import { ReadCache } from './read-cache.ts'
import type { Recorder } from './recorder.ts'
import { StandIns } from './stand-ins.ts'
import { Writes } from './writes.ts'

const { R_OK, W_OK, X_OK, O_RDWR, O_DIRECTORY } = constants
const INPUT_ACTIONS: Intent['action'][] = ['look', 'chdir', 'open', 'exec']
/** Stands for the server of a socket that was renamed after `listen`, or that takes datagrams. */
const UNKNOWN_SERVER = { tag: 0, pid: 0 }

export class Interpreter {
  readonly attempts: Attempts
  readonly reads: ReadCache
  /** The checks that may still have processes. */
  readonly probed = new Set<Tag>()
  /** Whether the last exec could succeed. */
  mayExecute = false
  private readonly plan: MountPlan
  private readonly recorder: Recorder
  private readonly rootFd: number
  private readonly gates: Gates
  private readonly connections: Connections
  private readonly standIns: StandIns
  private readonly lookups: Lookups
  private readonly outcomes: Outcomes
  private readonly writes: Writes
  readonly guard: Guard

  constructor(plan: MountPlan, root: BytePath, recorder: Recorder, gates: Gates, connections: Connections) {
    this.gates = gates
    this.connections = connections
    this.guard = new Guard(gates, recorder, root)
    this.plan = plan
    this.recorder = recorder
    this.rootFd = openDirectory(root)
    this.attempts = new Attempts(this.rootFd)
    this.reads = new ReadCache(this.rootFd)
    gates.copyUp.closeDirectories = () => this.reads.clear()
    this.standIns = new StandIns(gates, this.rootFd)
    const { rootFd, guard, reads, attempts } = this
    const parts = { plan, root, rootFd, gates, recorder, guard, reads, attempts }
    this.lookups = new Lookups(parts)
    this.outcomes = new Outcomes({ ...parts, lookups: this.lookups })
    this.writes = new Writes({ ...parts, lookups: this.lookups, outcomes: this.outcomes })
  }

  /** Records a call and rules on it. If the ruling is to ask, the call is recorded once the answer has come. */
  interpret(caller: Caller, intent: Intent): CallDecision {
    this.reads.heardFrom(caller)
    this.gates.copyUp.heardFrom(caller.tag)
    if (this.probed.has(caller.tag) && 'file' in intent && INPUT_ACTIONS.includes(intent.action))
      this.recordLookup(caller, intent.file)
    switch (intent.action) {
      case 'open':
        return this.open(caller, intent)
      case 'exec':
        return this.exec(caller, intent)
      case 'create':
        return this.writes.make(caller, intent)
      case 'link':
        return this.writes.link(caller, intent)
      case 'rename':
        return this.writes.rename(caller, intent)
      case 'delete':
      case 'attr':
      case 'touch':
        return this.writes.alter(caller, intent)
      case 'connect':
        return this.connect(caller, intent)
      case 'chdir':
        this.lookups.find(caller, intent.file, 0)
        return void this.reads.willChangeDirectory(caller)
      case 'mount-cgroups':
        // From a cgroup namespace they would be writable, limits included. A guest's own are no concern of the host's.
        return this.plan.hostRoot ? undefined : os.errno.EPERM
      case 'remount':
        this.attempts.resolveAll()
        this.standIns.forgetRoots()
        this.reads.willRearrange(caller)
        return void this.recorder.loseTrack(caller.tag)
      default:
        return undefined
    }
  }

  /** Records a path as an input of a check. If it leads through a symlink, both it and its target are inputs. */
  private recordLookup(caller: Caller, file: Operand): void {
    const path = file.path && absolutePath(caller, file)
    if (!path) return
    const found = this.reads.get(path) ?? lookUp(this.rootFd, path, true, 0)
    this.recorder.effect(caller, 'look', found.path, 'ok')
    if (found.path !== path) this.recorder.effect(caller, 'look', posix.resolve(path), 'ok')
  }

  private open(caller: Caller, intent: Opening): CallDecision {
    const { file, reads, writes, creates, exclusive } = intent
    // Where reads are not recorded, `chdir` is not traced either, and the cache depends on that.
    const isRecorded = this.plan.recordReads || this.probed.has(caller.tag)
    const plain = !writes && !creates && file.follow && isRecorded && this.reads.arePathsStable()
    const path = plain ? this.reads.locate(caller, file) : undefined
    const cached = path ? this.reads.get(path) : undefined
    let found = cached
    if (writes && !exclusive) found = this.lookups.findToChange(caller, file, W_OK)
    else if (writes || creates) found = this.lookups.findToWrite(caller, file, writes ? W_OK : R_OK)
    else found ??= path ? this.lookups.prepared(() => this.reads.lookUp(path)) : this.lookups.find(caller, file, R_OK)
    const standIn = reads && !writes && !exclusive ? this.standIns.reachedBy(caller, file, found?.path) : undefined
    if (standIn) return this.guard.readBehind(caller, intent, standIn)
    if (!found) return undefined
    if (!cached) {
      const decision = this.guard.open(caller, intent, found)
      if (typeof decision === 'object' && this.standIns.isCoveredFor(caller, decision.path)) return undefined
      if (decision !== undefined) return decision
      if (path && !this.gates.hasLeftovers) this.reads.set(path, found)
    }
    // A sandbox inside may have a /proc of its own, where the same number is another process.
    const isInProc = found.path.startsWith('/proc/')
    if (isInProc && this.guard.exposesAgent(caller, found.path) && isSameFor(caller.proc, this.rootFd, found.path)) {
      // Recorded as a failure and not as a denial, because `ps` tries this for every process.
      this.recorder.effect(caller, 'read', found.path, 'failed')
      return os.errno.EACCES
    }
    const mappable = (intent.flags & O_RDWR) !== 0
    if (exclusive || (creates && found.type === 'missing')) return void this.writes.create(caller, found, mappable)
    const isWrongType = found.type === 'file' ? (intent.flags & O_DIRECTORY) !== 0 : found.type !== 'missing'
    const outcome = writes && isWrongType ? 'failed' : this.outcomes.ofAccess(found, writes ? W_OK : R_OK)
    if (writes && found.type === 'file' && outcome === 'ok') this.gates.copyUp.entry(found.path)
    if (writes || creates) this.recorder.touch(caller.tag, found.path, { likely: writes && outcome === 'ok', mappable })
    if (reads && isRecorded) this.recorder.effect(caller, found.type === 'dir' ? 'list' : 'read', found.path, outcome)
    const isSameFile = (): boolean =>
      !this.recorder.hasLostTrack(caller.tag) || isSameFor(caller.proc, this.rootFd, found.path)
    if (writes && isWrongType && isSameFile()) this.recorder.effect(caller, 'write', found.path, outcome)
    else if (writes) this.writes.record(caller, { op: 'write', path: found.path, expected: outcome })
    return undefined
  }

  private exec(caller: Caller, intent: Intent & { file: Operand }): CallDecision {
    const found = this.lookups.find(caller, intent.file, X_OK)
    // Most tries along the PATH find nothing.
    this.mayExecute = found?.type !== 'missing' || found.path.startsWith('/proc/')
    if (!found) return undefined
    // Until its first exec, a command is a copy of the supervisor.
    const named = caller.launched && caller.exe === process.execPath ? { ...caller, exe: found.path } : caller
    const decision = found.type === 'missing' ? undefined : this.guard.judge(named, intent, 'exec', found.path)
    if (decision === undefined)
      this.recorder.effect(
        named,
        'exec',
        found.path,
        found.type === 'dir' ? 'failed' : this.outcomes.ofAccess(found, X_OK),
      )
    return decision
  }

  socketAt(caller: Caller, path: BytePath): Found | undefined {
    return path ? this.lookups.find(caller, { start: undefined, path, follow: true }, 0) : undefined
  }

  private connect(caller: Caller, intent: Intent & { action: 'connect' }): CallDecision {
    const { path = '', name } = intent.address && 'path' in intent.address ? intent.address : {}
    const abstract = name !== undefined && this.connections.serverOfSocket(`@${name}`)
    if (abstract) this.recorder.request(caller, abstract)
    const found = this.socketAt(caller, path)
    if (!found) return undefined
    const decision = this.guard.judge(caller, intent, 'connect', found.path)
    if (decision !== undefined || found.type === 'missing' || isWithin(found.path, INSIDE.directory)) return decision
    const server = this.connections.serverOfSocket(found.path)
    // Let the kernel refuse a host socket. Its ECONNREFUSED makes a program such as tmux start its own server.
    if (isHostSocket(found, this.lookups.overlayOf(found.path), this.gates))
      this.recorder.effect(
        caller,
        'connect',
        found.path,
        this.outcomes.hostAllows(found.path, W_OK) ? 'denied' : 'failed',
      )
    else if (!server && this.gates.at(found.path)?.rule === 'share')
      this.recorder.effect(caller, 'connect', found.path, 'ok')
    else this.recorder.request(caller, server ?? UNKNOWN_SERVER)
    return undefined
  }
}
