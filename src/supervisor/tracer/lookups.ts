// Finds what the paths of a traced call lead to in the workspace, and makes them ready for the call.
import { type Found, lookUp } from '../../linux/lookup.ts'
import type { Operand } from '../../linux/seccomp/traced-calls.ts'
import { type BytePath, innermost } from '../../model/paths.ts'
import type { MountPlan } from '../../protocol/supervisor.ts'
import type { Gates } from '../gates/gates.ts'
import type { Attempts } from './attempts.ts'
import { absolutePath, type Caller, THROUGH_PROC } from './callers.ts'
import type { ReadCache } from './read-cache.ts'
import type { Recorder } from './recorder.ts'

interface Parts {
  plan: MountPlan
  rootFd: number
  gates: Gates
  recorder: Recorder
  reads: ReadCache
  attempts: Attempts
}

export class Lookups {
  private readonly plan: MountPlan
  private readonly rootFd: number
  private readonly gates: Gates
  private readonly recorder: Recorder
  private readonly reads: ReadCache
  private readonly attempts: Attempts

  constructor(parts: Parts) {
    this.plan = parts.plan
    this.rootFd = parts.rootFd
    this.gates = parts.gates
    this.recorder = parts.recorder
    this.reads = parts.reads
    this.attempts = parts.attempts
  }

  find(caller: Caller, operand: Operand, access: number): Found | undefined {
    const path = absolutePath(caller, operand)
    return path ? this.prepared(() => lookUp(this.rootFd, path, operand.follow, access)) : undefined
  }

  /** Looks up a path that a call is about to use, and does for it what its overlay cannot do by itself. */
  prepared(look: () => Found): Found {
    let found = look()
    if (this.gates.built.at(found.path)?.catchUpWith(found.path)) {
      this.reads.clear()
      this.gates.update()
      found = look()
    }
    this.gates.copyUp.directoriesTo(found)
    return found
  }

  findToWrite(caller: Caller, operand: Operand, access = 0): Found | undefined {
    const path = absolutePath(caller, operand)
    if (path === undefined || THROUGH_PROC.test(path)) this.recorder.loseTrack(caller.tag)
    const found = path ? this.prepared(() => lookUp(this.rootFd, path, operand.follow, access)) : undefined
    if (found) this.reads.forget(found.path)
    if (found) this.attempts.beforeWrite(caller.proc, found.path)
    return found
  }

  /** Like `findToWrite`, for a call that changes or moves the file itself, and so cannot work on a read-only mount. */
  findToChange(caller: Caller, operand: Operand, access = 0): Found | undefined {
    const found = this.findToWrite(caller, operand, access)
    const isCopied = found?.type === 'file' && this.gates.copyUp.largeFile(found.path)
    return isCopied ? this.findToWrite(caller, operand, access) : found
  }

  overlayOf(path: BytePath): MountPlan['overlays'][number] | undefined {
    return innermost(this.plan.overlays, (overlay) => overlay.target, path)
  }
}
