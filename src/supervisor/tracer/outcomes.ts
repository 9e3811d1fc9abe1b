// Infers how a traced call will end, from the mounts and permissions in the workspace and on the host.
import { constants } from 'node:fs'
import { type Found, lookUp } from '../../linux/lookup.ts'
import { modeAt } from '../../linux/stat.ts'
import { type BytePath, isWithin, parentOf } from '../../model/paths.ts'
import type { Outcome } from '../../protocol/api.ts'
import type { MountPlan } from '../../protocol/supervisor.ts'
import type { Gates } from '../gates/gates.ts'
import type { Lookups } from './lookups.ts'

const { W_OK } = constants

interface Parts {
  plan: MountPlan
  rootFd: number
  gates: Gates
  lookups: Lookups
}

export class Outcomes {
  private readonly plan: MountPlan
  private readonly rootFd: number
  private readonly gates: Gates
  private readonly lookups: Lookups

  constructor(parts: Parts) {
    this.plan = parts.plan
    this.rootFd = parts.rootFd
    this.gates = parts.gates
    this.lookups = parts.lookups
  }

  /** The expected outcome of adding or removing a name, which needs write permission on its directory. */
  ofEntry(path: BytePath): Outcome {
    return this.ofAccess(lookUp(this.rootFd, parentOf(path) || '/', true, W_OK), W_OK)
  }

  /** The expected outcome of changing a file's attributes, which needs a writable mount whatever the file's mode. */
  ofAttributes(path: BytePath): Outcome {
    if (this.lookups.overlayOf(path) || this.gates.at(path)?.rule === 'share') return 'ok'
    return this.ofAccess(lookUp(this.rootFd, path, false, W_OK), W_OK)
  }

  /**
   * The expected outcome of an access. It is `denied` only if pawl causes the refusal, and `failed` if the user would
   * be refused outside the workspace too.
   */
  ofAccess({ type, allowed, path }: Found, access: number): Outcome {
    if (type === 'missing') return 'missing'
    if (allowed) return 'ok'
    if (!this.hostAllows(path, access)) return 'failed'
    const modeIn = (root: number): number | undefined => modeAt(root, path.slice(1))?.mode
    const isWorkspaces = this.lookups.overlayOf(path) && !this.plan.masked.some((mask) => isWithin(path, mask))
    // If the modes differ, a command in the workspace has removed the permission itself.
    return isWorkspaces && modeIn(this.rootFd) !== modeIn(this.gates.hostRoot) ? 'failed' : 'denied'
  }

  hostAllows(path: BytePath, access: number): boolean {
    return lookUp(this.gates.hostRoot, path, true, access).allowed
  }
}
