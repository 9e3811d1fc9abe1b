// Works out what a traced call is about to do. A notification comes before the call, so outcomes are inferred.
import { constants } from 'node:fs'
import { constants as os } from 'node:os'
import { openDirectory } from '../../linux/beneath.ts'
import { type Found, lookUp } from '../../linux/lookup.ts'
import type { Intent, Operand } from '../../linux/traced-calls.ts'
import { type BytePath, innermost, isWithin, parentOf } from '../../model/paths.ts'
import type { Outcome } from '../../protocol/api.ts'
import type { MountPlan } from '../../protocol/supervisor.ts'
import { absolutePath, type Caller } from './callers.ts'
import { migrate } from './migrate.ts'
import { ReadCache } from './read-cache.ts'
import type { Recorder } from './recorder.ts'

const { R_OK, W_OK, X_OK } = constants
const OTHER_PROCESS = /^\/proc\/\d+\/(task\/\d+\/)?(root|cwd|fd)\//
const GIT_PACK = /\/objects\/pack\/pack-\w+\.pack$/

export class Interpreter {
  readonly reads = new ReadCache()
  private readonly plan: MountPlan
  private readonly recorder: Recorder
  private readonly root: BytePath
  private readonly rootFd: number

  constructor(plan: MountPlan, root: BytePath, recorder: Recorder) {
    this.plan = plan
    this.recorder = recorder
    this.root = root
    this.rootFd = openDirectory(root)
  }

  /** Records the call. Gives an errno, or 0, to end it with instead of carrying it out. */
  interpret(caller: Caller, intent: Intent): number | undefined {
    if (intent.action === 'remount') this.recorder.loseTrack(caller.tag)
    if (intent.action === 'none' || intent.action === 'remount' || intent.action === 'exec') return undefined
    if (intent.action === 'rename' || intent.action === 'link') this.reads.clear()
    if (intent.action === 'open') this.open(caller, intent)
    else if (intent.action === 'rename') return this.rename(caller, intent)
    else if (intent.action === 'link') this.link(caller, intent.file, intent.to)
    else if (intent.action === 'create') this.make(caller, intent.file)
    else return this.alter(caller, intent.action, intent.file)
    return undefined
  }

  private open(caller: Caller, { file, reads, writes, creates, exclusive }: Intent & { action: 'open' }): void {
    const found =
      writes || creates ? this.findToWrite(caller, file, writes ? W_OK : R_OK) : this.findToRead(caller, file)
    if (!found) return
    if (exclusive || (creates && found.type === 'missing')) {
      this.create(caller, found)
      return
    }
    const outcome = outcomeOf(found)
    if (writes || creates) this.recorder.touch(caller.tag, found.path, { likely: writes && outcome === 'ok' })
    if (reads && this.plan.recordReads)
      this.recorder.effect(caller, found.type === 'dir' ? 'list' : 'read', found.path, outcome)
    if (writes && found.type !== 'dir') this.recorder.effect(caller, 'write', found.path, outcome)
  }

  /** False if it is bound to fail, as most tries along the PATH are. */
  exec(caller: Caller, file: Operand): boolean {
    const found = this.find(caller, file, X_OK)
    if (!found) return true
    // Until its first exec, a command is a copy of the supervisor.
    const exe = caller.launched && caller.exe === process.execPath ? found.path : caller.exe
    this.recorder.effect(exe === caller.exe ? caller : { ...caller, exe }, 'exec', found.path, outcomeOf(found))
    return found.type !== 'missing' || found.path.startsWith('/proc/')
  }

  /** A new directory or symlink can change where other paths lead. */
  private make(caller: Caller, file: Operand): void {
    const found = this.findToWrite(caller, file)
    if (found?.type === 'missing') this.reads.clear()
    this.create(caller, found)
  }

  private create(caller: Caller, found: Found | undefined): void {
    if (!found) return
    // Creating what exists fails and does nothing, as in each `mkdir -p`.
    const outcome = found.type === 'missing' ? this.entryOutcome(found.path) : undefined
    this.recorder.touch(caller.tag, found.path, { likely: outcome === 'ok' })
    if (outcome) this.recorder.effect(caller, 'create', found.path, outcome)
  }

  private link(caller: Caller, file: Operand, to: Operand): void {
    const original = this.findToWrite(caller, file)
    if (original) this.recorder.touch(caller.tag, original.path, { likely: false })
    this.create(caller, this.findToWrite(caller, to))
  }

  private alter(caller: Caller, action: 'delete' | 'attr' | 'touch', file: Operand): number | undefined {
    const found = this.findToWrite(caller, file)
    if (!found) return undefined
    if (found.type === 'dir' || found.type === 'link') this.reads.clear()
    // Git touches a pack to say that it is in use, which would copy all of it up.
    if (action === 'touch' && found.type === 'file' && GIT_PACK.test(found.path) && caller.exe.endsWith('/git'))
      return 0
    const changeable = (): Outcome =>
      this.overlayOf(found.path) || found.path.startsWith('/var/tmp/') ? 'ok' : 'denied'
    const outcome =
      found.type === 'missing' ? 'missing' : action === 'delete' ? this.entryOutcome(found.path) : changeable()
    this.recorder.touch(caller.tag, found.path, { likely: outcome === 'ok' })
    this.recorder.effect(caller, action === 'delete' ? 'delete' : 'attr', found.path, outcome)
    return undefined
  }

  private rename(caller: Caller, intent: Intent & { action: 'rename' }): number | undefined {
    const [from, to] = [this.findToWrite(caller, intent.file), this.findToWrite(caller, intent.to)]
    if (!from || !to) return undefined
    const moving = (intent.exchange ? [from, to] : [from]).filter((found) => found.type === 'dir')
    const mountPoints = [...this.plan.overlays.map((overlay) => overlay.target), ...this.plan.masked]
    // EXDEV would make `mv` copy the project and then empty it.
    const busy = moving.some(({ path }) => mountPoints.some((point) => isWithin(point, path)))
    const outcomes =
      from.type === 'missing' ? ['missing' as const] : [from, to].map(({ path }) => this.entryOutcome(path))
    const outcome = busy ? 'denied' : (outcomes.find((each) => each !== 'ok') ?? 'ok')
    this.recorder.effect(caller, 'rename', from.path, outcome, to.path)
    if (busy) return os.errno.EBUSY
    for (const { path } of [from, to]) this.recorder.touch(caller.tag, path, { deep: true, likely: outcome === 'ok' })
    const overlay = this.overlayOf(from.path)
    if (outcome !== 'ok' || !overlay || overlay !== this.overlayOf(to.path) || isWithin(to.path, from.path))
      return undefined
    for (const { path } of moving) {
      migrate(this.root, overlay, path, (moved) => overlay.live && this.recorder.touch(caller.tag, moved))
    }
    return undefined
  }

  private overlayOf(path: BytePath): MountPlan['overlays'][number] | undefined {
    return innermost(this.plan.overlays, (overlay) => overlay.target, path)
  }

  /** Adding or removing a name takes the right to write its directory. */
  private entryOutcome(path: BytePath): Outcome {
    return outcomeOf(lookUp(this.rootFd, parentOf(path) || '/', true, W_OK))
  }

  private find(caller: Caller, operand: Operand, access: number): Found | undefined {
    const path = absolutePath(caller, operand)
    return path ? lookUp(this.rootFd, path, operand.follow, access) : undefined
  }

  private findToRead(caller: Caller, operand: Operand): Found | undefined {
    const path = absolutePath(caller, operand)
    if (!path) return undefined
    if (!operand.follow) return lookUp(this.rootFd, path, false, R_OK)
    return this.reads.get(path) ?? this.reads.set(path, lookUp(this.rootFd, path, true, R_OK))
  }

  private findToWrite(caller: Caller, operand: Operand, access = 0): Found | undefined {
    const path = absolutePath(caller, operand)
    if (path === undefined || OTHER_PROCESS.test(path)) this.recorder.loseTrack(caller.tag)
    const found = path ? lookUp(this.rootFd, path, operand.follow, access) : undefined
    if (found) this.reads.forget(found.path)
    return found
  }
}

function outcomeOf(found: Found): Outcome {
  return found.type === 'missing' ? 'missing' : found.allowed ? 'ok' : 'denied'
}
