// Finds out what a read really reaches where the tracer's own lookup can be wrong: in a sandbox with mounts or a root of
// its own, or through a process's links in /proc. It may be the stand-in of a file that asks, under another path.
import { lookUp } from '../../linux/lookup.ts'
import { placeOf, resolveAs, rootOf, using } from '../../linux/processes/resolve.ts'
import type { Operand } from '../../linux/seccomp/traced-calls.ts'
import { type BytePath, parentOf } from '../../model/paths.ts'
import type { Gates } from '../gates/gates.ts'
import { type Caller, THROUGH_PROC } from './callers.ts'
import { isSameFor } from './postconditions.ts'

export class StandIns {
  private readonly gates: Gates
  private readonly root: number
  private readonly rootPlace: string
  private sandboxed = new WeakMap<Caller, boolean>()

  constructor(gates: Gates, root: number) {
    this.gates = gates
    this.root = root
    this.rootPlace = placeOf(root)
  }

  /** Call when a process is about to change its mounts or its root. */
  forgetRoots(): void {
    this.sandboxed = new WeakMap()
  }

  /**
   * The path of the file whose stand-in `caller` would open. `seen` is where the tracer's own lookup ended. An ordinary
   * path in the workspace is left to the guard.
   */
  reachedBy(caller: Caller, { start, path, follow }: Operand, seen: BytePath = ''): BytePath | undefined {
    const { masks } = this.gates
    if (!path || !masks.hasStandIns) return undefined
    if (!this.isSandboxed(caller) && !THROUGH_PROC.test(path) && !THROUGH_PROC.test(seen)) return undefined
    return using(resolveAs(caller.proc, start, path, follow), (handle) => masks.pathBehind(handle))
  }

  /**
   * Whether the caller's sandbox has put something of its own at `path` or above it, as one does to hide a secret.
   * Opening the workspace's file on its behalf would undo that.
   */
  isCoveredFor(caller: Caller, path: BytePath): boolean {
    if (!this.isSandboxed(caller)) return false
    const { proc } = caller
    let shown = path
    while (shown && lookUp(this.root, shown, false, 0).type === 'missing') shown = parentOf(shown)
    // A sandbox that is older than the gate still has the real file.
    return !isSameFor(proc, this.root, shown) && !isSameFor(proc, this.gates.views.open, shown)
  }

  private isSandboxed(caller: Caller): boolean {
    const known = this.sandboxed.get(caller) ?? rootOf(caller.proc) !== this.rootPlace
    this.sandboxed.set(caller, known)
    return known
  }
}
