// Works out from checkpoints by how many bytes a change makes a workspace's files grow. Shrinking is negative.
import { type Changed, only } from '../../evidence/index.ts'
import { type Choice, pickHunks, stepsBehind, withoutPicked } from '../../history/index.ts'
import { selectKeys, within } from '../../runtime/index.ts'
import { compare, type Difference } from '../../tree/diff.ts'
import type { Entry, Key, Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

/** Leaves out the files that another step wrote at the same time, since nobody can say whose bytes those are. */
export function growthOfChange(workspace: Workspace, change: Changed): number {
  const shared = new Set(change.shared)
  return growth(differencesIn(workspace, change).filter(({ key }) => !shared.has(key)))
}

export function growthOfDiscard(workspace: Workspace, paths: string[]): number {
  const { base, head } = workspace.state
  const isChosen = within(selectKeys(workspace, paths, [base, head]))
  return growth(differences(head, base).filter(({ key }) => isChosen(key)))
}

export function growthOfHunkDiscard(workspace: Workspace, choice: Choice): number {
  const { tree } = withoutPicked(workspace, pickHunks(workspace, 'discard', choice))
  return growth(differences(workspace.state.head, tree))
}

export function growthOfUndo(workspace: Workspace, reference: string): number {
  const { log, state } = workspace
  const expired = log.expired()
  const events = stepsBehind(workspace, log.resolve(reference)).steps.flatMap((step) => log.family(step))
  const changes = only(events, 'changed')
    .filter(({ step }) => !expired.has(step))
    .sort((a, b) => a.seq - b.seq)
  const reverted = new Map<Key, Difference>()
  for (const { key, before, after } of changes.toReversed().flatMap((change) => differencesIn(workspace, change))) {
    // What an undo frees is the smaller of the file's size after the step and its size now.
    const [left, present] = [(reverted.get(key) ?? { before: after }).before, state.head.at(key)]
    reverted.set(key, { key, before: bytesOf(left) < bytesOf(present) ? left : present, after: before })
  }
  return growth([...reverted.values()])
}

function differencesIn({ store }: Workspace, { head }: Changed): Difference[] {
  return head ? differences(store.tree(head[0]), store.tree(head[1])) : []
}

function differences(before: Tree, after: Tree): Difference[] {
  const found: Difference[] = []
  compare(before, after, (difference) => found.push(difference) > 0)
  return found
}

function growth(all: Difference[]): number {
  return all.reduce((total, { before, after }) => total + bytesOf(after) - bytesOf(before), 0)
}

function bytesOf(entry: Entry | undefined): number {
  return entry?.type === 'file' ? entry.size : 0
}
