// Sums up a fork's own work, so that it can be compared with that of other forks.

import { differVisibly, hasExpired, isUnasked, only, StepReader } from '../../evidence/index.ts'
import type { Attempt, Outline } from '../../protocol/record.ts'
import { openCheckpoint } from '../../runtime/index.ts'
import type { Tree } from '../../tree/tree.ts'
import type { Captured, Workspace } from '../../workspace/index.ts'
import { stateId } from '../approvals.ts'
import { statsIn } from '../diff.ts'

/** The page asks again at every event, and counting lines reads every changed file. */
const sizes = new WeakMap<Workspace, { head: Tree; size: Attempt['size'] }>()

/** `parent` is the workspace that this one was forked from, if the caller can reach it. */
export async function attemptOf(workspace: Captured, parent: Workspace | undefined): Promise<Omit<Attempt, 'checks'>> {
  const { head } = workspace.state
  const known = sizes.get(workspace)
  const size = known?.head === head ? known.size : await sizeSinceStart(workspace)
  sizes.set(workspace, { head, size })
  return {
    workspace: workspace.name,
    state: stateId(workspace),
    run: mainRun(workspace),
    size,
    merged: parent !== undefined && isMergedInto(workspace, parent),
  }
}

async function sizeSinceStart(workspace: Captured): Promise<Attempt['size']> {
  if (hasExpired(workspace.log.ofStep(0))) return undefined
  const from = `${workspace.name}:0`
  const foreign = new Map([[from, { owner: workspace, head: openCheckpoint(workspace, '0').head }]])
  const { stats } = await statsIn(workspace, { from, foreign, brief: true, audience: 'sdk' })
  const total = (what: 'insertions' | 'deletions'): number => stats.reduce((sum, stat) => sum + stat[what], 0)
  return { files: stats.length, insertions: total('insertions'), deletions: total('deletions') }
}

/** Finds the step that did the work: the latest agent's session, or if there is none, the latest command. */
function mainRun(workspace: Workspace): Outline | undefined {
  const { log } = workspace
  const runs = log
    .ofType('started')
    .filter((started) => started.kind === 'run' && !started.parent && !started.check && !isUnasked(started))
  const main = runs.findLast(({ agent }) => agent) ?? runs.findLast(({ terminal }) => !terminal)
  return main && new StepReader(workspace).outline(main.step, log.ofStep(main.step))
}

/** Whether a merge that still stands has taken the fork's present files. */
function isMergedInto(fork: Workspace, parent: Workspace): boolean {
  const merge = parent.log.ofType('started').findLast(({ merged }) => merged?.id === fork.id)
  if (!merge?.merged || new StepReader(parent).outline(merge.step, parent.log.ofStep(merge.step))?.undone) return false
  const events = fork.log.ofStep(merge.merged.step)
  const [ended] = hasExpired(events) ? [] : only(events, 'ended')
  return ended !== undefined && !differVisibly(fork, fork.store.tree(ended.head), fork.state.head)
}
