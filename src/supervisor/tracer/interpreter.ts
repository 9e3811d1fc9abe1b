// Works out what a traced call is about to do. A notification comes before the call, so each outcome is first inferred,
// and that of a write is checked afterwards (`attempts.ts`).

import { constants } from 'node:fs'
import { constants as os } from 'node:os'
import { posix } from 'node:path'
import { openDirectory } from '../../linux/beneath.ts'
import { AT_FDCWD } from '../../linux/libc.ts'
import { type Found, lookUp, tidy } from '../../linux/lookup.ts'
import { commandOf } from '../../linux/processes/processes.ts'
import type { Intent, Opening, Operand } from '../../linux/seccomp/traced-calls.ts'
import { modeAt } from '../../linux/stat.ts'
import { type BytePath, below, child, innermost, isWithin, parentOf } from '../../model/paths.ts'
import { isClosed } from '../../model/rules.ts'
import type { EffectOp, Outcome } from '../../protocol/api.ts'
import { INSIDE } from '../../protocol/home.ts'
import type { FolderLookup, MountPlan, Tag } from '../../protocol/supervisor.ts'
import type { Gates } from '../gates/gates.ts'
import { isHostSocket } from '../host/sockets.ts'
import { Attempts } from './attempts.ts'
import { absolutePath, type Caller, mayWrite, THROUGH_PROC } from './callers.ts'
import type { Connections } from './connections.ts'
import { type CallDecision, Guard } from './guard.ts'
import { migrate } from './migrate.ts'
import { isStoreTrial, STORE_IN_PROJECT } from './pnpm.ts'
import { changed, created, exchanged, isSameFor, type Postcondition, removed, renamed } from './postconditions.ts'
import { ReadCache } from './read-cache.ts'
import type { Recorder } from './recorder.ts'
import { StandIns } from './stand-ins.ts'

const { R_OK, W_OK, X_OK, O_RDWR, O_DIRECTORY } = constants
const INPUT_ACTIONS: Intent['action'][] = ['look', 'chdir', 'open', 'exec']
/** An absolute path or one that leads upward, alone or as an option's value. */
const PATH_ARGUMENT = /^(?:-[\w-]+=|-\w)?((?:\.\.)?\/.*)$/
const MOST_ARGUMENTS = 50
/** Stands for the server of a socket that was renamed after `listen`, or that takes datagrams. */
const UNKNOWN_SERVER = { tag: 0, pid: 0 }
const GIT_OBJECTS = /\/objects\/([0-9a-f]{2}|pack|info)\//
const GIT_PACK = /\/objects\/pack\/pack-\w+\.pack$/

interface Write {
  op: EffectOp
  path: BytePath
  to?: BytePath
  /** The outcome that the workspace's own mounts and permissions suggest. */
  expected: Outcome
  postcondition?: Postcondition
}

export class Interpreter {
  readonly attempts: Attempts
  readonly reads: ReadCache
  /** The checks that may still have processes. */
  readonly probed = new Set<Tag>()
  /** Whether the last exec could succeed. */
  mayExecute = false
  private readonly plan: MountPlan
  private readonly recorder: Recorder
  private readonly root: BytePath
  private readonly rootFd: number
  private readonly gates: Gates
  private readonly connections: Connections
  private readonly standIns: StandIns
  readonly guard: Guard

  constructor(plan: MountPlan, root: BytePath, recorder: Recorder, gates: Gates, connections: Connections) {
    this.gates = gates
    this.connections = connections
    this.guard = new Guard(gates, recorder, root)
    this.plan = plan
    this.recorder = recorder
    this.root = root
    this.rootFd = openDirectory(root)
    this.attempts = new Attempts(this.rootFd)
    this.reads = new ReadCache(this.rootFd)
    gates.copyUp.closeDirectories = () => this.reads.clear()
    this.standIns = new StandIns(gates, this.rootFd)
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
        return this.make(caller, intent)
      case 'link':
        return this.link(caller, intent)
      case 'rename':
        return this.rename(caller, intent)
      case 'delete':
      case 'attr':
      case 'touch':
        return this.alter(caller, intent)
      case 'connect':
        return this.connect(caller, intent)
      case 'chdir':
        this.find(caller, intent.file, 0)
        return void this.reads.willChangeDirectory(caller)
      case 'remount':
        this.attempts.resolveAll()
        this.standIns.forgetRoots()
        this.reads.willRearrange(caller)
        return void this.recorder.loseTrack(caller.tag)
      default:
        return undefined
    }
  }

  /**
   * Raises the question for an `ask` folder early: as soon as a process enters it, runs a program in it, or starts with
   * a path in it among its arguments. A program stats a file before it opens it, and a stat is not traced.
   */
  folderLookupOf(caller: Caller, intent: Intent, isNewProgram: boolean): FolderLookup | undefined {
    if (!this.gates.built.home) return undefined
    const words = isNewProgram ? commandOf(caller.proc).slice(1, MOST_ARGUMENTS) : []
    const operands = words.flatMap((word): Operand[] => {
      const path = PATH_ARGUMENT.exec(word)?.[1]
      return path ? [{ start: undefined, path, follow: true }] : []
    })
    if (intent.action === 'chdir' || intent.action === 'exec') operands.push(intent.file)
    const paths = operands.flatMap((operand) => absolutePath(caller, operand) || []).map(tidy)
    const [path] = paths.filter((each) => this.gates.expect(each) && this.gates.at(each)?.isFolder)
    return path === undefined ? undefined : { tag: caller.tag, pid: caller.pid, exe: caller.exe, op: 'look', path }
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
    if (writes || creates) found = this.findToWrite(caller, file, writes ? W_OK : R_OK)
    else found ??= path ? this.prepared(() => this.reads.lookUp(path)) : this.find(caller, file, R_OK)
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
    if (exclusive || (creates && found.type === 'missing')) return void this.create(caller, found, mappable)
    const isWrongType = found.type === 'file' ? (intent.flags & O_DIRECTORY) !== 0 : found.type !== 'missing'
    const outcome = writes && isWrongType ? 'failed' : this.outcomeOf(found, writes ? W_OK : R_OK)
    if (writes && found.type === 'file' && outcome === 'ok') this.gates.copyUp.entry(found.path)
    if (writes || creates) this.recorder.touch(caller.tag, found.path, { likely: writes && outcome === 'ok', mappable })
    if (reads && isRecorded) this.recorder.effect(caller, found.type === 'dir' ? 'list' : 'read', found.path, outcome)
    const isSameFile = (): boolean =>
      !this.recorder.hasLostTrack(caller.tag) || isSameFor(caller.proc, this.rootFd, found.path)
    if (writes && isWrongType && isSameFile()) this.recorder.effect(caller, 'write', found.path, outcome)
    else if (writes) this.recordWrite(caller, { op: 'write', path: found.path, expected: outcome })
    return undefined
  }

  private exec(caller: Caller, intent: Intent & { file: Operand }): CallDecision {
    const found = this.find(caller, intent.file, X_OK)
    // Most tries along the PATH find nothing.
    this.mayExecute = found?.type !== 'missing' || found.path.startsWith('/proc/')
    if (!found) return undefined
    // Until its first exec, a command is a copy of the supervisor.
    const named = caller.launched && caller.exe === process.execPath ? { ...caller, exe: found.path } : caller
    const decision = found.type === 'missing' ? undefined : this.guard.judge(named, intent, 'exec', found.path)
    if (decision === undefined)
      this.recorder.effect(named, 'exec', found.path, found.type === 'dir' ? 'failed' : this.outcomeOf(found, X_OK))
    return decision
  }

  socketAt(caller: Caller, path: BytePath): Found | undefined {
    return path ? this.find(caller, { start: undefined, path, follow: true }, 0) : undefined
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
    if (isHostSocket(found, this.overlayOf(found.path), this.gates))
      this.recorder.effect(caller, 'connect', found.path, this.hostAllows(found.path, W_OK) ? 'denied' : 'failed')
    else if (!server && this.gates.at(found.path)?.rule === 'share')
      this.recorder.effect(caller, 'connect', found.path, 'ok')
    else this.recorder.request(caller, server ?? UNKNOWN_SERVER)
    return undefined
  }

  /** Handles a call such as `mkdir` or `symlink`. It clears the read cache, as it can change where paths lead. */
  private make(caller: Caller, intent: Intent & { file: Operand }): CallDecision {
    const found = this.findToWrite(caller, intent.file)
    if (found?.type !== 'missing') return void this.create(caller, found)
    this.reads.willRearrange(caller)
    return this.guard.judge(caller, intent, 'create', found.path) ?? void this.create(caller, found)
  }

  private create(caller: Caller, found: Found | undefined, mappable = false): void {
    if (!found) return
    // Creating what exists fails and does nothing, as in each `mkdir -p`.
    const outcome = found.type === 'missing' ? this.entryOutcome(found.path) : undefined
    this.recorder.touch(caller.tag, found.path, { likely: outcome === 'ok', mappable })
    if (outcome)
      this.recordWrite(caller, {
        op: 'create',
        path: found.path,
        expected: outcome,
        postcondition: created(found.path),
      })
  }

  private link(caller: Caller, intent: Intent & { action: 'link' }): CallDecision {
    this.reads.willRearrange(caller)
    const [original, found] = [this.findToWrite(caller, intent.file), this.findToWrite(caller, intent.to)]
    const decision = found && this.guard.judge(caller, intent, 'create', found.path)
    if (decision !== undefined) return decision
    if (original && isClosed(this.gates.at(original.path)?.rule))
      return this.guard.judge(caller, intent, 'read', original.path)
    // Linking copies a lower file up, which can change its inode. `git clone` takes that for an attack and stops, but it
    // copies the objects if it is told that they are on another filesystem.
    if (original && caller.exe.endsWith('/git') && GIT_OBJECTS.test(original.path) && this.isInLower(original.path))
      return os.errno.EXDEV
    if (original && found && isStoreTrial(this.rootFd, original, found) && !this.hasOwnStore(original.path)) return 0
    if (original) this.gates.copyUp.entry(original.path)
    if (original) this.recorder.touch(caller.tag, original.path, { likely: false })
    // The file may be memory-mapped under its other name.
    return void this.create(caller, found, true)
  }

  /** Whether the overlay around `path` has a pnpm store already. What was installed from it works with no other. */
  private hasOwnStore(path: BytePath): boolean {
    return modeAt(this.rootFd, child(this.overlayOf(path)?.target ?? '/', STORE_IN_PROJECT).slice(1)) !== undefined
  }

  /** Whether a lower layer of its overlay has this path. */
  private isInLower(path: BytePath): boolean {
    const { lower = [], target = '/' } = this.overlayOf(path) ?? {}
    return lower.some((layer) => modeAt(AT_FDCWD, child(layer, below(path, target))))
  }

  private alter(caller: Caller, intent: Intent & { action: 'delete' | 'attr' | 'touch' }): CallDecision {
    const { action, file } = intent
    const found = this.findToWrite(caller, file)
    if (!found) return undefined
    // A descriptor has passed the gates already.
    const guarded = file.path !== '' && found.type !== 'missing'
    const decision = guarded
      ? this.guard.judge(caller, intent, action === 'delete' ? 'delete' : 'attr', found.path)
      : undefined
    if (decision !== undefined) return decision
    if (found.type === 'dir' || found.type === 'link') this.reads.willRearrange(caller)
    if (intent.action === 'delete' && found.type === 'dir') this.gates.vacate(found.path)
    // Git touches a pack to say that it is in use, which would copy all of it up.
    if (action === 'touch' && found.type === 'file' && GIT_PACK.test(found.path) && caller.exe.endsWith('/git'))
      return 0
    const { path } = found
    if (action !== 'delete') this.gates.copyUp.entry(path)
    const expected =
      found.type === 'missing' ? 'missing' : action === 'delete' ? this.entryOutcome(path) : this.attributeOutcome(path)
    this.recorder.touch(caller.tag, path, { likely: expected === 'ok' })
    if (intent.action === 'delete')
      this.recordWrite(caller, { op: 'delete', path, expected, postcondition: removed(path) })
    else {
      const postcondition = changed(this.rootFd, path, intent.change, caller.proc)
      this.recordWrite(caller, { op: 'attr', path, expected, postcondition })
    }
    return undefined
  }

  private rename(caller: Caller, intent: Intent & { action: 'rename' }): CallDecision {
    this.reads.willRearrange(caller)
    const [from, to] = [this.findToWrite(caller, intent.file), this.findToWrite(caller, intent.to)]
    if (!from || !to) return undefined
    // `mv` first tries its last argument as the new name, without replacing it. If that exists, the call fails and
    // changes nothing, so it is not worth a question.
    if (intent.keepsTarget && to.type !== 'missing') {
      if (this.gates.at(to.path) || this.gates.hasLeftovers) return os.errno.EEXIST
      for (const { path } of [from, to]) this.recorder.touch(caller.tag, path, { deep: true, likely: false })
      if (!this.recorder.hasLostTrack(caller.tag)) return undefined
    }
    const decision =
      from.type === 'missing' ? undefined : this.guard.judge(caller, intent, 'rename', from.path, to.path)
    if (decision !== undefined) return decision
    const moving = (intent.exchange ? [from, to] : [from]).filter((found) => found.type === 'dir')
    const mountPoints = [...this.plan.overlays.map((overlay) => overlay.target), ...this.plan.masked]
    // Refuse with EBUSY, because EXDEV would make `mv` copy the project and then empty it. Also, moving a gated file
    // from outside its mount namespace, as `migrate` does, would unmount its gate.
    const busy = moving.some(({ path }) => this.gates.pins(path) || mountPoints.some((point) => isWithin(point, path)))
    if (busy) {
      this.recorder.effect(
        caller,
        'rename',
        from.path,
        this.entryOutcome(from.path) === 'failed' ? 'failed' : 'denied',
        to.path,
      )
      return os.errno.EBUSY
    }
    if (from.type !== 'missing' && this.gates.built.at(from.path)?.crosses(from.path, to.path)) {
      this.recorder.effect(caller, 'rename', from.path, 'failed', to.path)
      return os.errno.EXDEV
    }
    const outcomes =
      from.type === 'missing' ? ['missing' as const] : [from, to].map(({ path }) => this.entryOutcome(path))
    const outcome = outcomes.includes('failed') ? 'failed' : (outcomes.find((each) => each !== 'ok') ?? 'ok')
    for (const { path } of [from, to]) this.recorder.touch(caller.tag, path, { deep: true, likely: outcome === 'ok' })
    const overlay = this.overlayOf(from.path)
    const mayMove = outcome === 'ok' && overlay && overlay === this.overlayOf(to.path) && !isWithin(to.path, from.path)
    try {
      for (const { path } of mayMove ? (intent.exchange ? [from, to] : [from]) : []) this.gates.copyUp.entry(path)
      for (const { path } of mayMove ? moving.filter((found) => !this.gates.at(found.path)) : [])
        if (overlay)
          migrate(this.root, overlay, path, {
            willMove: (each) => this.gates.copyUp.entry(each),
            onMoved: (moved) => overlay.live && this.recorder.touch(caller.tag, moved),
          })
    } finally {
      // Only now, because a directory that was migrated has another inode.
      const postcondition = intent.exchange ? exchanged(this.rootFd, from.path) : renamed(from.path, to.path)
      this.recordWrite(caller, { op: 'rename', path: from.path, to: to.path, expected: outcome, postcondition })
    }
    return undefined
  }

  /**
   * Records a write, and schedules the check of its outcome. A sandbox inside the workspace has its own mounts, and may
   * be able to write where the workspace cannot.
   */
  private recordWrite(caller: Caller, { op, path, to, expected: inferred, postcondition }: Write): void {
    const needed = (): BytePath[] => (op === 'write' || op === 'attr' ? [path] : [path, to ?? path].map(parentOf))
    const isSandboxed = this.recorder.hasLostTrack(caller.tag)
    const isRefused = inferred === 'denied' || inferred === 'failed'
    const expected = isRefused && isSandboxed && mayWrite(caller, needed()) ? 'ok' : inferred
    const correct = this.recorder.attempt(caller, op, path, expected, to)
    if (!correct || !postcondition || expected === 'missing') return
    if (isSandboxed && !needed().every((each) => isSameFor(caller.proc, this.rootFd, each))) return
    this.attempts.add({ proc: caller.proc, paths: to ? [path, to] : [path], expected, postcondition, correct })
  }

  private overlayOf(path: BytePath): MountPlan['overlays'][number] | undefined {
    return innermost(this.plan.overlays, (overlay) => overlay.target, path)
  }

  /** The expected outcome of adding or removing a name, which needs write permission on its directory. */
  private entryOutcome(path: BytePath): Outcome {
    return this.outcomeOf(lookUp(this.rootFd, parentOf(path) || '/', true, W_OK), W_OK)
  }

  /** The expected outcome of changing a file's attributes, which needs a writable mount whatever the file's mode. */
  private attributeOutcome(path: BytePath): Outcome {
    if (this.overlayOf(path) || this.gates.at(path)?.rule === 'share') return 'ok'
    return this.outcomeOf(lookUp(this.rootFd, path, false, W_OK), W_OK)
  }

  /**
   * The expected outcome of an access. It is `denied` only if pawl causes the refusal, and `failed` if the user would
   * be refused outside the workspace too.
   */
  private outcomeOf({ type, allowed, path }: Found, access: number): Outcome {
    if (type === 'missing') return 'missing'
    if (allowed) return 'ok'
    if (!this.hostAllows(path, access)) return 'failed'
    const modeIn = (root: number): number | undefined => modeAt(root, path.slice(1))?.mode
    const isWorkspaces = this.overlayOf(path) && !this.plan.masked.some((mask) => isWithin(path, mask))
    // If the modes differ, a command in the workspace has removed the permission itself.
    return isWorkspaces && modeIn(this.rootFd) !== modeIn(this.gates.hostRoot) ? 'failed' : 'denied'
  }

  private hostAllows(path: BytePath, access: number): boolean {
    return lookUp(this.gates.hostRoot, path, true, access).allowed
  }

  private find(caller: Caller, operand: Operand, access: number): Found | undefined {
    const path = absolutePath(caller, operand)
    return path ? this.prepared(() => lookUp(this.rootFd, path, operand.follow, access)) : undefined
  }

  /** Looks up a path that a call is about to use, and does for it what its overlay cannot do by itself. */
  private prepared(look: () => Found): Found {
    let found = look()
    if (this.gates.built.at(found.path)?.catchUpWith(found.path)) {
      this.reads.clear()
      this.gates.update()
      found = look()
    }
    this.gates.copyUp.directoriesTo(found)
    return found
  }

  private findToWrite(caller: Caller, operand: Operand, access = 0): Found | undefined {
    const path = absolutePath(caller, operand)
    if (path === undefined || THROUGH_PROC.test(path)) this.recorder.loseTrack(caller.tag)
    const found = path ? this.prepared(() => lookUp(this.rootFd, path, operand.follow, access)) : undefined
    if (found) this.reads.forget(found.path)
    if (found) this.attempts.beforeWrite(caller.proc, found.path)
    return found
  }
}
