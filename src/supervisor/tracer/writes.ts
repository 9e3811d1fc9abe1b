// Rules on the traced calls that create, link, rename, delete or alter an entry, and records them.
import { constants as os } from 'node:os'
import { AT_FDCWD } from '../../linux/libc.ts'
import type { Found } from '../../linux/lookup.ts'
import type { Intent, Operand } from '../../linux/seccomp/traced-calls.ts'
import { modeAt } from '../../linux/stat.ts'
import { type BytePath, below, child, isWithin, parentOf } from '../../model/paths.ts'
import { isClosed } from '../../model/rules.ts'
import type { EffectOp, Outcome } from '../../protocol/api.ts'
import type { MountPlan } from '../../protocol/supervisor.ts'
import type { Gates } from '../gates/gates.ts'
import type { Attempts } from './attempts.ts'
import { type Caller, mayWrite } from './callers.ts'
import type { CallDecision, Guard } from './guard.ts'
import type { Lookups } from './lookups.ts'
import { migrate } from './migrate.ts'
import type { Outcomes } from './outcomes.ts'
import { isStoreTrial, STORE_IN_PROJECT } from './pnpm.ts'
import { changed, created, exchanged, isSameFor, type Postcondition, removed, renamed } from './postconditions.ts'
import type { ReadCache } from './read-cache.ts'
import type { Recorder } from './recorder.ts'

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

interface Parts {
  plan: MountPlan
  root: BytePath
  rootFd: number
  gates: Gates
  recorder: Recorder
  guard: Guard
  reads: ReadCache
  attempts: Attempts
  lookups: Lookups
  outcomes: Outcomes
}

export class Writes {
  private readonly plan: MountPlan
  private readonly root: BytePath
  private readonly rootFd: number
  private readonly gates: Gates
  private readonly recorder: Recorder
  private readonly guard: Guard
  private readonly reads: ReadCache
  private readonly attempts: Attempts
  private readonly lookups: Lookups
  private readonly outcomes: Outcomes

  constructor(parts: Parts) {
    this.plan = parts.plan
    this.root = parts.root
    this.rootFd = parts.rootFd
    this.gates = parts.gates
    this.recorder = parts.recorder
    this.guard = parts.guard
    this.reads = parts.reads
    this.attempts = parts.attempts
    this.lookups = parts.lookups
    this.outcomes = parts.outcomes
  }

  /** Handles a call such as `mkdir` or `symlink`. It clears the read cache, as it can change where paths lead. */
  make(caller: Caller, intent: Intent & { file: Operand }): CallDecision {
    const found = this.lookups.findToWrite(caller, intent.file)
    if (found?.type !== 'missing') return void this.create(caller, found)
    this.reads.willRearrange(caller)
    return this.guard.judge(caller, intent, 'create', found.path) ?? void this.create(caller, found)
  }

  create(caller: Caller, found: Found | undefined, mappable = false): void {
    if (!found) return
    // Creating what exists fails and does nothing, as in each `mkdir -p`.
    const outcome = found.type === 'missing' ? this.outcomes.ofEntry(found.path) : undefined
    this.recorder.touch(caller.tag, found.path, { likely: outcome === 'ok', mappable })
    if (outcome)
      this.record(caller, {
        op: 'create',
        path: found.path,
        expected: outcome,
        postcondition: created(found.path),
      })
  }

  link(caller: Caller, intent: Intent & { action: 'link' }): CallDecision {
    this.reads.willRearrange(caller)
    const [original, found] = [
      this.lookups.findToChange(caller, intent.file),
      this.lookups.findToWrite(caller, intent.to),
    ]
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
    return (
      modeAt(this.rootFd, child(this.lookups.overlayOf(path)?.target ?? '/', STORE_IN_PROJECT).slice(1)) !== undefined
    )
  }

  /** Whether a lower layer of its overlay has this path. */
  private isInLower(path: BytePath): boolean {
    const { lower = [], target = '/' } = this.lookups.overlayOf(path) ?? {}
    return lower.some((layer) => modeAt(AT_FDCWD, child(layer, below(path, target))))
  }

  alter(caller: Caller, intent: Intent & { action: 'delete' | 'attr' | 'touch' }): CallDecision {
    const { action, file } = intent
    const found = action === 'delete' ? this.lookups.findToWrite(caller, file) : this.lookups.findToChange(caller, file)
    if (!found) return undefined
    // A descriptor has passed the gates already.
    const guarded = file.path !== '' && found.type !== 'missing'
    const decision = guarded
      ? this.guard.judge(caller, intent, action === 'delete' ? 'delete' : 'attr', found.path)
      : undefined
    if (decision !== undefined) return decision
    if (found.type === 'dir' || found.type === 'link') this.reads.willRearrange(caller)
    // Git touches a pack to say that it is in use, which would copy all of it up.
    if (action === 'touch' && found.type === 'file' && GIT_PACK.test(found.path) && caller.exe.endsWith('/git'))
      return 0
    const { path } = found
    if (action !== 'delete') this.gates.copyUp.entry(path)
    const expected =
      found.type === 'missing'
        ? 'missing'
        : action === 'delete'
          ? this.outcomes.ofEntry(path)
          : this.outcomes.ofAttributes(path)
    // If the delete then failed, a large file would be unreadable until its next use.
    const isUnlink = intent.action === 'delete' && !intent.directory && expected === 'ok'
    if (found.type === 'dir' ? action === 'delete' : isUnlink) this.gates.vacate(path)
    this.recorder.touch(caller.tag, path, { likely: expected === 'ok' })
    if (intent.action === 'delete') this.record(caller, { op: 'delete', path, expected, postcondition: removed(path) })
    else {
      const postcondition = changed(this.rootFd, path, intent.change, caller.proc)
      this.record(caller, { op: 'attr', path, expected, postcondition })
    }
    return undefined
  }

  rename(caller: Caller, intent: Intent & { action: 'rename' }): CallDecision {
    this.reads.willRearrange(caller)
    const [from, to] = [
      this.lookups.findToChange(caller, intent.file),
      intent.exchange ? this.lookups.findToChange(caller, intent.to) : this.lookups.findToWrite(caller, intent.to),
    ]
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
        this.outcomes.ofEntry(from.path) === 'failed' ? 'failed' : 'denied',
        to.path,
      )
      return os.errno.EBUSY
    }
    if (from.type !== 'missing' && this.gates.built.at(from.path)?.crosses(from.path, to.path)) {
      this.recorder.effect(caller, 'rename', from.path, 'failed', to.path)
      return os.errno.EXDEV
    }
    const outcomes =
      from.type === 'missing' ? ['missing' as const] : [from, to].map(({ path }) => this.outcomes.ofEntry(path))
    const outcome = outcomes.includes('failed') ? 'failed' : (outcomes.find((each) => each !== 'ok') ?? 'ok')
    for (const { path } of [from, to]) this.recorder.touch(caller.tag, path, { deep: true, likely: outcome === 'ok' })
    const overlay = this.lookups.overlayOf(from.path)
    const mayMove =
      outcome === 'ok' && overlay && overlay === this.lookups.overlayOf(to.path) && !isWithin(to.path, from.path)
    if (mayMove && from.type !== 'dir' && to.type === 'file' && !intent.keepsTarget) this.gates.vacate(to.path)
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
      this.record(caller, { op: 'rename', path: from.path, to: to.path, expected: outcome, postcondition })
    }
    return undefined
  }

  /**
   * Records a write, and schedules the check of its outcome. A sandbox inside the workspace has its own mounts, and may
   * be able to write where the workspace cannot.
   */
  record(caller: Caller, { op, path, to, expected: inferred, postcondition }: Write): void {
    const needed = (): BytePath[] => (op === 'write' || op === 'attr' ? [path] : [path, to ?? path].map(parentOf))
    const isSandboxed = this.recorder.hasLostTrack(caller.tag)
    const isRefused = inferred === 'denied' || inferred === 'failed'
    const expected = isRefused && isSandboxed && mayWrite(caller, needed()) ? 'ok' : inferred
    const correct = this.recorder.attempt(caller, op, path, expected, to)
    if (!correct || !postcondition || expected === 'missing') return
    if (isSandboxed && !needed().every((each) => isSameFor(caller.proc, this.rootFd, each))) return
    this.attempts.add({ proc: caller.proc, paths: to ? [path, to] : [path], expected, postcondition, correct })
  }
}
