// Answers each traced call, at once or when the daemon has decided.

import { writeSync } from 'node:fs'
import { constants } from 'node:os'
import { signalIf } from '../../linux/processes/processes.ts'
import { isBusy } from '../../linux/processes/threads.ts'
import type { Doorbell } from '../../linux/seccomp/doorbell.ts'
import { Listener, ListenerPair } from '../../linux/seccomp/listener.ts'
import { decode, type Intent, isWrite } from '../../linux/seccomp/traced-calls.ts'
import type { WaitingCall } from '../../linux/seccomp/waiting-call.ts'
import type { BytePath } from '../../model/paths.ts'
import type { Outcome } from '../../protocol/api.ts'
import type { Asker, FileAccess, FolderLookup, Grant, MountPlan, Tag } from '../../protocol/supervisor.ts'
import { ReplicaGates } from '../host/replica-gates.ts'
import type { WritingThread } from '../in-flight.ts'
import type { BuiltMounts } from '../keeper/build-mounts.ts'
import { announce } from '../thread.ts'
import { type Caller, Callers, outputOf } from './callers.ts'
import { Cgroups } from './cgroups.ts'
import { Connections } from './connections.ts'
import { folderLookupOf } from './folder-lookups.ts'
import type { CallDecision } from './guard.ts'
import { Interpreter } from './interpreter.ts'
import { Recorder } from './recorder.ts'
import { Restarts } from './restarts.ts'

/**
 * How long cached paths and callers are used. The host can change a live directory unseen, and thread ids are reused.
 */
const REMEMBER_MS = 1000
const WRITES_TOLD_MS = 100
/**
 * Programs that would silently truncate an approved file to the size that its mask showed. If that size was wrong their
 * open fails, and their next try sees the right one.
 */
const TRUSTS_SIZES = /\/(git|git-lfs|(bsd|g)?tar|cpio|pax)$/
/** The result for a call that was set aside, to be answered later. */
const ASIDE = Symbol('aside')

export interface Attachment {
  plan: MountPlan
  builtMounts: BuiltMounts
  listener: number
}

/** What the tracer tells the main thread. A `call` waits for its `Resolution`. */
export type TracerEvent =
  | { type: 'ask'; call: number; access: FileAccess | FolderLookup }
  | { type: 'connect'; call: number; asker: Asker; socket: number; host: string; port: number }
  | { type: 'listening'; tag: Tag; port: number }
  | { type: 'wrote'; tag: Tag }

export type Resolution = { call: number } & (
  | { grant: Grant }
  | { errno: number; endpoint: string | undefined; outcome: Outcome }
)

export class Dispatcher {
  readonly recorder = new Recorder()
  readonly gates: ReplicaGates
  readonly cgroups = new Cgroups()
  /** Steps that are being killed. Their processes die at their next traced call. */
  readonly doomed = new Set<Tag>()
  /** Steps whose first process is pawl's own job-control shell. */
  readonly wrapped = new Set<Tag>()
  /** For each run that is split into steps, when the main thread was last told that it wrote. */
  readonly stepwise = new Map<Tag, number>()
  /** While true, no call is received, so every process waits at its next traced call. */
  holding = false
  private readonly callers = new Callers()
  private readonly connections = new Connections()
  private readonly restarts = new Restarts()
  private readonly usual: Listener
  private pair: ListenerPair | undefined
  /** The listener whose call is being answered. */
  private listener: Listener
  private readonly interpreter: Interpreter
  private readonly waiting = new Map<
    number,
    { call: WaitingCall; caller: Caller; intent: Intent; access?: FileAccess | FolderLookup; size?: number | undefined }
  >()
  private readonly postponed: Resolution[] = []
  /**
   * While true, writes are received and set aside. So reads go on, and from Linux 5.19 on no signal can make a write
   * fail with EINTR.
   */
  private holdingWrites = false
  private readonly heldWrites: { call: WaitingCall; caller: Caller; intent: Intent }[] = []
  /** The threads whose latest call was a write, by their directories in /proc. */
  private readonly writing = new Map<string, Tag>()
  private lastCall = 0
  private since = 0

  constructor({ plan, builtMounts, listener }: Attachment) {
    const root: BytePath = `/proc/${builtMounts.init}/root`
    this.gates = new ReplicaGates(builtMounts, plan)
    this.usual = new Listener(listener)
    this.listener = this.usual
    this.recorder.onWrite = (tag) => this.tellOfWrite(tag)
    this.interpreter = new Interpreter(plan, root, this.recorder, this.gates, this.connections)
  }

  /** Waits for one call and answers it. Returns early if the doorbell rings. */
  answerNext(doorbell: Doorbell): void {
    doorbell.expose()
    const listener = this.pair && this.probed.size > 0 ? this.pair.ready() : this.usual
    const received = listener?.receive()
    doorbell.shield()
    if (!listener || !received) return
    this.listener = listener
    if (this.restarts.rejoin(listener)) return
    const now = performance.now()
    if (now - this.since > REMEMBER_MS) {
      this.since = now
      this.callers.clear()
      this.restarts.sweep(now)
      this.resolveAttempts()
      // Called for its side effect: it drops ended threads, which would pile up while nothing is read.
      this.interpreter.reads.arePathsStable()
      for (const proc of this.writing.keys()) if (!isBusy(proc)) this.writing.delete(proc)
      this.forgetPaths()
    }
    const caller = this.callers.of(listener.thread)
    const errno = caller && this.handle(caller)
    if (errno === undefined) listener.proceed()
    else if (errno !== ASIDE) listener.finish(errno)
  }

  get probed(): Set<Tag> {
    return this.interpreter.probed
  }

  /** Marks a step as a check. `listener` belongs to the seccomp filter that checks run under. */
  probe(tag: Tag, listener: number): void {
    this.pair ??= new ListenerPair(this.usual, new Listener(listener))
    this.probed.add(tag)
  }

  /** Corrects the outcomes of the latest writes. Call before anything but a command changes what paths lead to. */
  resolveAttempts(): void {
    this.interpreter.attempts.resolveAll()
  }

  forgetPaths(): void {
    this.interpreter.reads.clear()
  }

  release(): void {
    this.holding = false
    this.answerHeld()
  }

  /** Starts setting writes aside. Returns the threads that may be in the middle of a write; each is reported once. */
  holdWrites(): WritingThread[] {
    this.holdingWrites = true
    const threads = [...this.writing].map(([proc, tag]) => ({ proc, tag }))
    this.writing.clear()
    return threads
  }

  releaseWrites(): void {
    this.holdingWrites = false
    this.answerHeld()
  }

  /** Answers a call as the daemon has decided. `isBack` says that its caller has just returned from a signal. */
  resume(resolution: Resolution, isBack = false): void {
    const waiting = this.waiting.get(resolution.call)
    if (!waiting) return
    if (this.holding || (this.holdingWrites && isWrite(waiting.intent))) {
      this.postponed.push(resolution)
      return
    }
    const { call, caller, intent, access, size } = waiting
    if ('grant' in resolution && !isBack && !call.isOver && !call.isWaiting) {
      call.whenBack(() => this.resume(resolution, true))
      return
    }
    this.waiting.delete(resolution.call)
    if ('errno' in resolution) {
      if (resolution.endpoint) this.recorder.effect(caller, 'connect', resolution.endpoint, resolution.outcome)
      if (resolution.errno === 0) call.proceed()
      else call.finish(resolution.errno)
      return
    }
    // The rules may have changed meanwhile, and so may the place that the path leads to.
    this.forgetPaths()
    if (access?.op === 'look') {
      this.answerLate(call, caller, intent)
      return
    }
    const grant = call.isOver ? null : resolution.grant
    if (grant && access?.op === 'read') {
      const real = this.gates.refresh(access.path, grant.from)
      if (size !== undefined && size !== real && TRUSTS_SIZES.test(caller.exe)) {
        call.finish(constants.errno.ESTALE)
        return
      }
    }
    const decision = grant ? this.interpret(caller, intent) : access
    if (decision === undefined) call.proceed()
    else if (typeof decision === 'number') call.finish(decision)
    else
      this.interpreter.guard.finishCall(caller, intent, decision, call, isSameAccess(decision, access) ? grant : null)
  }

  /** The waiting calls whose processes have gone. */
  abandoned(): number[] {
    // During a hold, a restarted call is not received, and would look abandoned.
    if (!this.holding) this.restarts.sweep()
    return [...this.waiting].flatMap(([number, { call }]) => (call.isOver ? number : []))
  }

  /** Answers the calls that no hold applies to any more. */
  private answerHeld(): void {
    for (const resolution of this.postponed.splice(0)) this.resume(resolution)
    if (this.holding || this.holdingWrites) return
    for (const { call, caller, intent } of this.heldWrites.splice(0)) this.answerLate(call, caller, intent)
  }

  /** Judges and answers a call that was set aside before it was judged. */
  private answerLate(call: WaitingCall, caller: Caller, intent: Intent): void {
    // Nothing has been done yet, so the call can start over if it is restarted.
    if (!call.isWaiting) return void call.abandon()
    const decision = this.interpret(caller, intent)
    if (decision === undefined) call.proceed()
    else if (typeof decision === 'number') call.finish(decision)
    else announce<TracerEvent>({ type: 'ask', call: this.setAside(caller, intent, decision, call), access: decision })
  }

  private handle(caller: Caller): number | typeof ASIDE | undefined {
    if (this.doomed.has(caller.tag)) {
      signalIf(`/proc/${caller.process}`, constants.signals.SIGKILL, () => true)
      return constants.errno.EPERM
    }
    this.recorder.calls.admit(caller)
    const intent = decode(this.listener)
    if (this.writing.size > 0) this.writing.delete(caller.proc)
    if (this.holdingWrites && isWrite(intent) && !(caller.launched && this.wrapped.has(caller.tag))) {
      this.heldWrites.push({ call: this.restarts.setAside(this.listener, intent), caller, intent })
      return ASIDE
    }
    if (intent.action === 'listen') {
      const port = this.connections.listen(caller, intent.fd, (path) => this.interpreter.socketAt(caller, path)?.path)
      return void (port && announce<TracerEvent>({ type: 'listening', tag: caller.tag, port }))
    }
    if (intent.action === 'connect' && intent.address && 'port' in intent.address) {
      const { host, port } = intent.address
      const server = this.connections.serverAt(intent.address)
      if (server) return void this.recorder.request(caller, server)
      const socket = this.connections.leaving(caller, intent.fd, intent.address)
      if (socket === undefined) return undefined
      const output = outputOf(caller)
      if (output) this.recorder.effect(caller, 'output', output, 'ok')
      const asker = { tag: caller.tag, pid: caller.pid, exe: caller.exe }
      announce<TracerEvent>({ type: 'connect', call: this.setAside(caller, intent), asker, socket, host, port })
      return ASIDE
    }
    if (intent.action === 'exec' && caller.launched) {
      this.forgetPaths()
      if (!this.tryToEnclose(caller)) return constants.errno.EPERM
    }
    const isOwn = caller.launched && this.wrapped.has(caller.tag)
    const folderLookup = isOwn ? undefined : folderLookupOf(this.gates, caller, intent, this.callers.isNewProgram)
    const decision = isOwn ? undefined : (folderLookup ?? this.interpret(caller, intent))
    if (intent.action === 'exec' && (isOwn || folderLookup || this.interpreter.mayExecute))
      this.callers.willExecute(caller, this.listener.thread)
    if (typeof decision !== 'object') return decision
    announce<TracerEvent>({ type: 'ask', call: this.setAside(caller, intent, decision), access: decision })
    return ASIDE
  }

  private tellOfWrite(tag: Tag): void {
    const last = this.stepwise.get(tag)
    if (last === undefined || Date.now() - last < WRITES_TOLD_MS) return
    this.stepwise.set(tag, Date.now())
    announce<TracerEvent>({ type: 'wrote', tag })
  }

  private tryToEnclose({ process }: Caller): boolean {
    try {
      this.cgroups.admit(process)
      return true
    } catch (error) {
      writeSync(2, `${(error as Error).stack}\n`)
      return false
    }
  }

  private interpret(caller: Caller, intent: Intent): CallDecision {
    if (isWrite(intent)) this.writing.set(caller.proc, caller.tag)
    try {
      return this.interpreter.interpret(caller, intent)
    } catch (error) {
      // Mounts do the enforcing, so the call may go ahead. A full scan will find what it changed.
      this.recorder.loseTrack(caller.tag)
      writeSync(2, `${(error as Error).stack}\n`)
      return undefined
    }
  }

  private setAside(
    caller: Caller,
    intent: Intent,
    access?: FileAccess | FolderLookup,
    call = this.restarts.setAside(this.listener, intent),
  ): number {
    this.writing.delete(caller.proc)
    this.waiting.set(++this.lastCall, {
      call,
      caller,
      intent,
      ...(access && { access, size: this.gates.shownSize(access.path) }),
    })
    return this.lastCall
  }
}

function isSameAccess(now: FileAccess, asked: FileAccess | undefined): boolean {
  return now.path === asked?.path && now.to === asked.to && (now.op === asked.op || asked.op === 'create')
}
