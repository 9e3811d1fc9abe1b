// Brings another workspace's work into this one.
import { describeGit } from '../evidence/describe.ts'
import { PawlError } from '../model/errors.ts'
import type { Moved, Notice } from '../protocol/api.ts'
import { anyChange } from '../tree/changes.ts'
import { graft } from '../tree/draft.ts'
import { isOutside, OUTSIDE, sameLayout } from '../tree/layout.ts'
import { type Merged, mergeTrees } from '../tree/merge.ts'
import type { MergeOptions, Side } from '../tree/merge-types.ts'
import { type Key, same, Tree } from '../tree/tree.ts'
import { type Checkpoint, presentCheckpoint } from './checkpoints.ts'
import { checkNoOperation } from './host-merge.ts'
import { commonPoint, lineageOf } from './lineage.ts'
import { conflictError, freshenIfMoved, listed, parkedNotices, readStep } from './merging.ts'
import type { Registry } from './registry.ts'
import { adoptLayout } from './rezone.ts'
import { sparingClosed } from './rules/closed.ts'
import { Transaction } from './transaction.ts'
import { land, whileHeld } from './view.ts'
import type { Caller, State, Workspace } from './workspace.ts'

export interface MergeChoices {
  /** Whose version stands at a conflict, which then refuses nothing. */
  prefer?: Side | undefined
  markers?: boolean | undefined
}

export interface Carried extends Merged {
  /** The present state, once it knows what the host had at the outside paths that are about to change. */
  before: State
  after: State
}

/** A conflict changes nothing. It takes the turns of both workspaces, one after the other. */
export function merge(
  registry: Registry,
  workspace: Workspace,
  other: Workspace,
  caller: Caller,
  choices: MergeChoices,
): Promise<Moved> {
  if (other === workspace)
    throw new PawlError('invalid', `cannot merge ${other.name} into itself`, {
      hint: 'choose the workspace that is to take the work with -w',
    })
  if (other.project !== workspace.project) throw new PawlError('invalid', `${other.name} belongs to another project`)
  return registry.lock.shared(async () => {
    const theirs = await other.inOwnTurn(async () => {
      await adoptLayout(other)
      return presentCheckpoint(other, caller)
    })
    return workspace.inOwnTurn(async () => {
      await adoptLayout(workspace)
      if (!sameLayout(workspace.layout, other.layout))
        throw new PawlError('refused', "the project's pawl.yaml changed just now. Nothing was changed.", {
          hint: 'try again',
        })
      return whileHeld(workspace, () => take(workspace, other, theirs, caller, choices), true)
    })
  })
}

/** Works out what the change from one state to another comes to in a workspace. It changes nothing. */
export function carry(workspace: Workspace, from: State, to: State, options: Partial<MergeOptions> = {}): Carried {
  const { base, head } = workspace.state
  const quietly: MergeOptions = { blobs: workspace.store, objects: 'union' }
  const learn = (tree: Tree, old: Tree, learned: Tree): Tree =>
    mergeTrees({ base: old, ours: tree, theirs: graft(old, learned, [OUTSIDE]) }, quietly).tree
  // What the other side took from the host, or applied to it, is not pending here either.
  const nextBase = sparingClosed(
    workspace,
    base,
    mergeTrees({ base: from.base, ours: base, theirs: to.base }, quietly).tree,
  )
  const before = { base: graft(base, nextBase, [OUTSIDE]), head: learn(head, base, nextBase) }
  const ancestor = learn(from.head, from.base, to.base)
  const merged = mergeTrees(
    { base: ancestor, ours: before.head, theirs: sparingClosed(workspace, ancestor, to.head) },
    { ...quietly, freshen: freshenIfMoved(ancestor, head), ...options },
  )
  return { ...merged, before, after: { base: nextBase, head: merged.tree } }
}

async function take(
  workspace: Workspace,
  other: Workspace,
  theirs: Checkpoint,
  caller: Caller,
  { prefer, markers }: MergeChoices,
): Promise<Moved> {
  const { store, layout, flag, state } = workspace
  const points = lineageOf(other, theirs)
  const point = commonPoint(workspace, points)
  // Workspaces that never met have only the host in common, so what the other has pending is taken.
  const start = graft(theirs.base, Tree.empty, [OUTSIDE])
  const from = point ? { base: store.tree(point.base), head: store.tree(point.head) } : { base: start, head: start }
  const to = { base: theirs.base, head: sparingClosed(other, from.head, theirs.head) }
  checkNoOperation(workspace, 'merge', to.head, other.name, [from.head, to.head])
  checkNoOperation(workspace, 'merge', state.head, workspace.name, [from.head, to.head])
  const host = { side: 'ours', parking: `refs/pawl/${other.name}` } as const
  const { before, after, conflicts, marked, parked } = carry(workspace, from, to, { prefer, markers, host })

  const isFromHost = (key: Key): boolean =>
    same(to.base.at(key), to.head.at(key)) && !same(from.base.at(key), state.base.at(key))
  const real = conflicts.filter(({ key }) => !isOutside(key) && !isFromHost(key))
  if (real.length > 0 && !prefer) {
    const choose = `let one side win with \`pawl merge${flag} ${other.name} --ours\` or \`--theirs\``
    const hint = markers ? choose : `write the conflicts into the files with --markers, or ${choose}`
    throw conflictError(workspace, `merge ${other.name}`, real, 'changed in both workspaces', hint)
  }
  // Caches and histories outside the project differ after any work at all.
  const settled = prefer ? conflicts.map(({ key }) => key) : conflicts.map(({ key }) => key).filter(isOutside)
  const notices: Notice[] = parkedNotices(parked)
  const winner = prefer === 'theirs' ? other.name : workspace.name
  if (settled.length > 0)
    notices.push({ message: `both changed ${listed(workspace, settled)}; the version of ${winner} stands` })
  if (marked.length > 0)
    notices.push({
      message: `conflicts are marked in ${listed(workspace, marked)}`,
      hint: 'resolve them in the workspace',
    })
  const visible =
    anyChange(before.head, after.head, () => true) || describeGit(store, layout, before.head, after.head).length > 0
  if (!visible && real.length === 0) return { notices }

  const transaction = new Transaction(workspace)
  transaction.state = before
  if (marked.length > 0) transaction.settings.marked = [...new Set([...(workspace.settings.marked ?? []), ...marked])]
  const step = transaction.start('merge', caller, { merged: { id: other.id, name: other.name, step: theirs.step } })
  transaction.add(step, { type: 'joined', points })
  transaction.change(step, after)
  transaction.end(step)
  notices.push(...(await land(workspace, transaction, { showing: before.head })))
  return { step: readStep(workspace, step), notices }
}
