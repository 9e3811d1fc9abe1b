import type { MountPlan } from '../../protocol/supervisor.ts'
import { Gates } from '../gates/gates.ts'
import type { World } from '../keeper/world.ts'
import { Replicas } from './replicas.ts'

/** Gates that bring the replicas up to date first, because a gate needs its file to be there, and not deleted. */
export class ReplicaGates extends Gates {
  private readonly replicas: Replicas

  constructor(world: World, plan: MountPlan) {
    super(world, plan)
    this.replicas = new Replicas(world, plan.stage, (path) => this.anyBelow(path))
  }

  override update(...wanted: Parameters<Gates['update']>): ReturnType<Gates['update']> {
    this.replicas.update()
    return super.update(...wanted)
  }

  /** Call when the host may have changed a replica, and before every command while it `hasOverlays` to refresh. */
  catchUp(): { hasOverlays: boolean } {
    if (this.replicas.update()) super.update()
    return { hasOverlays: this.replicas.overlays.size > 0 }
  }
}
