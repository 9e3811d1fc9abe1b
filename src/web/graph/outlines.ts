// Caches the steps of each workspace in the graph, and fetches only what is new.

import type { WorkspaceInfo } from '../../protocol/api.ts'
import { json } from '../api.ts'
import type { Branch } from './layout.ts'

export interface KnownBranch extends Branch {
  seq: number
  /** Identifies the current state of the workspace's files. */
  state: string
  isBusy: boolean
}

export class Outlines {
  private readonly known = new Map<number, KnownBranch>()

  /** Fetches a workspace's new steps. If nothing has changed, returns the same object as before. */
  async update(info: WorkspaceInfo): Promise<KnownBranch> {
    const earlier = this.known.get(info.id)
    const after = earlier?.seq ?? 0
    const { steps: fresh, seq, state } = await json(`GET /workspaces/${info.id}/outline`, { after })
    if (earlier?.seq === seq && earlier.state === state) return earlier
    const steps = [...new Map([...(earlier?.steps ?? []), ...fresh].map((step) => [step.step, step])).values()]
    const branch = { info, steps, seq, state, isBusy: steps.some(({ endedAt }) => !endedAt) }
    this.known.set(info.id, branch)
    return branch
  }
}
