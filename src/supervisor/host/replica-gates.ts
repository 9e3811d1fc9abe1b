import type { MountPlan } from '../../protocol/supervisor.ts'
import { Gates } from '../gates/gates.ts'
import type { BuiltMounts } from '../keeper/build-mounts.ts'
import { Replicas } from './replicas.ts'

/** Gates that first update the replicas (see `Replica`), because a gate needs a current file to be mounted on. */
export class ReplicaGates extends Gates {
  private readonly replicas: Replicas

  constructor(builtMounts: BuiltMounts, plan: MountPlan) {
    super(builtMounts, plan)
    this.replicas = new Replicas(builtMounts, plan.stage, (path) => this.anyBelow(path))
  }

  override update(...wanted: Parameters<Gates['update']>): ReturnType<Gates['update']> {
    this.replicas.update()
    return super.update(...wanted)
  }

  /**
   * Updates the replicas, and the gates if an entry changed. Call it when the host may have changed a replica, and
   * before every command while `hasOverlays` is true, because those overlays need refreshing.
   */
  catchUp(): { hasOverlays: boolean } {
    if (this.replicas.update()) super.update()
    return { hasOverlays: this.replicas.overlays.size > 0 }
  }
}
