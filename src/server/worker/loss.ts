// Records in each log that the home's last worker ended before it had pushed everything.
import type { Assignment } from '../../control/index.ts'
import { rootOf } from '../../review/index.ts'
import type { Catalog } from '../../store/index.ts'
import { type Registry, Transaction, type Workspace } from '../../workspace/index.ts'

const FACT = 'unrecorded loss'

/** Call before anything is pushed. A push tells the cluster that the loss is known, so it must carry this note. */
export function noteLoss(catalog: Catalog, { wasLost, publishedAt }: Assignment): void {
  if (wasLost && publishedAt && !catalog.fact(FACT)) catalog.keepFact(FACT, publishedAt)
}

/**
 * Adds a `loss` step to each workspace. The numbers of the lost steps will be used again, so what the control plane has
 * tied to a step is untied first. Call before any verb runs.
 */
export async function recordLoss(registry: Registry): Promise<void> {
  const { catalog } = registry.store
  const after = catalog.fact<string>(FACT)
  if (!after) return
  const workspaces = registry.all()
  for (const family of new Set(workspaces.map((each) => each.family))) await endSessionClaims(registry, family)
  const effects = await Promise.all(workspaces.map((workspace) => concludeEffects(registry, workspace)))
  for (const [index, workspace] of workspaces.entries()) {
    const transaction = new Transaction(workspace)
    const step = transaction.start('loss', { actor: 'pawl', trigger: 'loss' })
    transaction.add(step, { type: 'lost', after, effects: effects[index] ?? [] })
    transaction.end(step)
    transaction.commit()
    workspace.pendingNotices.push({
      code: 'machine-lost',
      message: `the workspace's machine was lost, with its processes and whatever was done after ${after}. Steps up to ${step - 1} are kept.`,
    })
  }
  catalog.deleteFact(FACT)
}

/** No session has survived, and a later step with its number must not bring its claim back. */
async function endSessionClaims({ control: { claims } }: Registry, family: number): Promise<void> {
  for (const [task, claim] of await claims.list(family))
    if (claim.during !== undefined && !claim.isFinished) await claims.swap(family, task, claim, undefined)
}

/**
 * Returns the side effects whose steps were lost. One with no outcome may have happened, so it stays unsettled for good,
 * whatever later gets its step's number.
 */
async function concludeEffects(
  { control: { ledger } }: Registry,
  workspace: Workspace,
): Promise<{ key: string; attempt: string }[]> {
  const root = rootOf(workspace)
  const lost = (await ledger.list(root)).filter(
    ({ workspaceId, step = 0 }) => workspaceId === workspace.id && step > workspace.log.lastStep,
  )
  for (const { key, attempt, isConcluded } of lost)
    if (!isConcluded) await ledger.report({ root, key, attempt }, 'unsettled')
  return lost.map(({ key, attempt }) => ({ key, attempt }))
}
