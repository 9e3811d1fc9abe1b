// Which work a workspace has from which others, and so where two of them last agreed.
import type { Taking } from '../evidence/events.ts'
import type { Log } from '../evidence/log.ts'
import type { Store } from '../store/store.ts'
import { graft } from '../tree/draft.ts'
import { mergeTrees } from '../tree/merge.ts'
import { Tree } from '../tree/tree.ts'
import type { State } from './workspace.ts'

/** A fork or a merge. It outlasts both workspaces for as long as any other descends from them. */
export interface Link {
  /** The step that took the work. For a fork it is 0. */
  workspace: number
  step: number
  /** The checkpoint that it came from, with its time, and its trees as far as they were taken. */
  source: number
  source_step: number
  at: string
  base: string
  head: string
}

type Row = Link & { rowid: number }

/** A checkpoint's history: for each workspace, the last step whose work it has, and the links that lead there. */
export interface Past {
  steps: Map<number, number>
  links: Set<Row>
}

export function addLink({ catalog }: Store, project: number, link: Link): void {
  const { workspace, step, source, source_step, at, base, head } = link
  catalog.run(
    'INSERT INTO links VALUES (?, ?, ?, ?, ?, ?, ?, ?)',
    project,
    workspace,
    step,
    source,
    source_step,
    at,
    base,
    head,
  )
}

export function has({ steps }: Past, workspace: number, step: number): boolean {
  return (steps.get(workspace) ?? -1) >= step
}

/** The links of one project, as they are now. */
export class Lineage {
  private readonly store: Store
  private readonly byWorkspace = new Map<number, Row[]>()

  constructor(store: Store, project: number) {
    this.store = store
    for (const row of store.catalog.all<Row>('SELECT rowid, * FROM links WHERE project = ?', project))
      if (!this.byWorkspace.get(row.workspace)?.push(row)) this.byWorkspace.set(row.workspace, [row])
  }

  pastOf(...checkpoints: [workspace: number, step: number][]): Past {
    const past: Past = { steps: new Map(), links: new Set() }
    for (const [workspace, step] of checkpoints) {
      if (has(past, workspace, step)) continue
      past.steps.set(workspace, step)
      for (const link of this.byWorkspace.get(workspace) ?? [])
        if (link.step <= step && !past.links.has(link) && past.links.add(link))
          checkpoints.push([link.source, link.source_step])
    }
    return past
  }

  /** All the work that both have. Where merges have crossed no one checkpoint holds that, and those that do are merged. */
  commonState(ours: Past, theirs: Past): State | undefined {
    const { store } = this
    const shared = [...new Set([...ours.links, ...theirs.links])]
      .filter(({ source, source_step }) => has(ours, source, source_step) && has(theirs, source, source_step))
      .sort((a, b) => (a.at === b.at ? b.rowid - a.rowid : a.at < b.at ? 1 : -1))
    const used: [number, number][] = []
    let covered = this.pastOf()
    let common: State | undefined
    for (const { source, source_step, base, head } of shared) {
      if (has(covered, source, source_step)) continue
      const next = { base: store.tree(base), head: store.tree(head) }
      const earlier = common && this.commonState(covered, this.pastOf([source, source_step]))
      common = common ? this.combine(earlier ?? { base: next.base, head: next.base }, common, next) : next
      used.push([source, source_step])
      covered = this.pastOf(...used)
    }
    return common
  }

  /** Deletes the links that none of these workspaces descends from. Gives the trees of the rest. */
  keepFor(workspaces: number[]): string[] {
    const { links } = this.pastOf(...workspaces.map((id): [number, number] => [id, Number.MAX_SAFE_INTEGER]))
    for (const link of [...this.byWorkspace.values()].flat())
      if (!links.has(link)) this.store.catalog.run('DELETE FROM links WHERE rowid = ?', link.rowid)
    return [...links].flatMap(({ base, head }) => [base, head])
  }

  /** Where the two disagree there is no ancestor, so any difference there is a conflict. */
  private combine(earlier: State, ours: State, theirs: State): State {
    const options = { blobs: this.store, objects: 'union' } as const
    const { tree, conflicts } = mergeTrees({ base: earlier.head, ours: ours.head, theirs: theirs.head }, options)
    return {
      base: mergeTrees({ base: earlier.base, ours: ours.base, theirs: theirs.base }, options).tree,
      head: graft(
        tree,
        Tree.empty,
        conflicts.map(({ key }) => key),
      ),
    }
  }
}

/** The merges that an undo, a restore or a discard had taken back by step `upTo`, and that none has redone. Latest first. */
export function withdrawn(log: Log, upTo = Number.MAX_SAFE_INTEGER): Taking[] {
  const standing = log.standing('joined', upTo)
  const settled = new Set(
    standing.flatMap(({ taking, redoes }) => [taking, ...redoes]).map((taking) => JSON.stringify(taking)),
  )
  const own = log.ofType('joined').flatMap(({ step, taking }) => (step <= upTo ? taking : []))
  return [...own.reverse(), ...log.ofType('inherited').flatMap((event) => event.withdrawn)].filter(
    (taking) => !settled.has(JSON.stringify(taking)),
  )
}
