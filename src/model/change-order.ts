// The order and folding of changes for a reviewer, which the CLI, the page and the report share.

import { commonDirectory, type Fold, fold, groupsOf, PACKAGES, packagesAbove } from './fold.ts'
import { count } from './units.ts'

/** How many rows one kind of change may have in a full list before its directories are folded. */
export const ROWS_PER_KIND = 40

const KINDS = ['deleted', 'modified', 'renamed', 'added'] as const
export type Kind = (typeof KINDS)[number]

/** The fields of a change that decide its place. */
export interface Ranked {
  path: string
  kind: Kind
  from?: string | undefined
  ignoredRoot?: string | undefined
  heldBack?: string | undefined
}

/** Changes of one kind, in one place: outside the project, in it, or in it and ignored by Git. */
export interface Group<T> {
  kind: Kind
  place: 'project' | 'outside' | 'ignored'
  changes: T[]
}

/** What a reviewer would least expect comes first, and what an install or a build leaves behind comes last. */
const ORDER: [Group<unknown>['place'], Kind][] = [
  ['project', 'deleted'],
  ...KINDS.map((kind): ['outside', Kind] => ['outside', kind]),
  ['project', 'modified'],
  ['project', 'renamed'],
  ['project', 'added'],
  ['ignored', 'added'],
]

/** Sorts `changes` into groups, in the order in which to review them. Empty groups are left out. */
export function groupChanges<T extends Ranked>(changes: T[]): Group<T>[] {
  const placeOf = ({ path, ignoredRoot, heldBack }: T): Group<T>['place'] =>
    path.startsWith('/') ? 'outside' : ignoredRoot !== undefined && !heldBack ? 'ignored' : 'project'
  return ORDER.map(([place, kind]) => ({
    place,
    kind,
    changes: changes.filter((change) => change.kind === kind && placeOf(change) === place),
  })).filter((group) => group.changes.length > 0)
}

/**
 * Folds a group into about `limit` rows. An ignored directory is always one row. A change that `apply` holds back needs
 * a decision, so it comes first and is never folded.
 */
export function foldGroup<T extends Ranked>({ place, changes }: Group<T>, limit = ROWS_PER_KIND): Fold<T>[] {
  if (place === 'ignored') return foldIgnored(changes, limit)
  const held = changes.filter(({ heldBack }) => heldBack).map((change): Fold<T> => ({ members: [change] }))
  const others = changes.filter(({ heldBack }) => !heldBack)
  return [...held, ...fold(others, limit)]
}

function foldIgnored<T extends Ranked>(changes: T[], limit: number): Fold<T>[] {
  const roots = groupsOf(changes, ({ ignoredRoot }) => ignoredRoot).map((members) => ({
    path: members.length > 1 ? `${members[0].ignoredRoot}/` : members[0].path,
    members,
  }))
  // The packages of a monorepo are one row, however many `node_modules` it has.
  const rows = groupsOf(roots, ({ path }) => packagesAbove(path) && PACKAGES).map((group) => ({
    path: group.length > 1 ? PACKAGES : group[0].path,
    members: group.flatMap(({ members }) => members),
  }))
  return fold(rows, limit)
    .map(({ members: folded, directory = folded[0].path }): Fold<T> => {
      const members = folded.flatMap((row) => row.members) as Fold<T>['members']
      return members.length > 1 ? { members, directory } : { members }
    })
    .sort((a, b) => Number(a.members.length > 1) - Number(b.members.length > 1))
}

/** Where a row's renamed files came from: a path, or their common directory. Undefined if there is no such place. */
export function sourceOf({ members, directory }: Fold<Ranked>): string | undefined {
  const [{ from }] = members
  const source = directory && from ? commonDirectory(members.map((change) => change.from ?? '')) : from
  return source && source !== directory ? source : undefined
}

/** Names a row. A rename has both its ends, as in `old/ → new/`. */
export function nameOf(row: Fold<Ranked>): string {
  const [source, target] = [sourceOf(row), row.directory ?? row.members[0].path]
  return source ? `${source} → ${target}` : target
}

/** Sorts changes for reading one by one: those with a row of their own in order, and then the folded ones. */
export function inReadingOrder<T extends Ranked>(changes: T[]): T[] {
  return groupChanges(changes)
    .flatMap((group) => foldGroup(group))
    .sort((a, b) => Number(a.directory !== undefined) - Number(b.directory !== undefined))
    .flatMap(({ members }) => members)
}

export interface Tally {
  /** A kind of change in the project, or the place of other changes. */
  name: Kind | 'outside' | 'ignored'
  /** For example, `2 deleted`. */
  text: string
}

/** Counts changes by kind, in the order of their groups. */
export function tallyOf(groups: Group<unknown>[]): Tally[] {
  const counts = new Map<Tally['name'], number>()
  for (const { place, kind, changes } of groups) {
    const name = place === 'project' ? kind : place
    counts.set(name, (counts.get(name) ?? 0) + changes.length)
  }
  return [...counts].map(([name, amount]) => ({ name, text: count(amount, name, name) }))
}

/** Words how much there is, as in `5 changes and 500 ignored files`, so that an install does not swell the number. */
export function countChanges(changes: Pick<Ranked, 'ignoredRoot'>[]): string {
  const ignored = changes.filter(({ ignoredRoot }) => ignoredRoot !== undefined).length
  const [own, others] = [count(changes.length - ignored, 'change'), count(ignored, 'ignored file')]
  return ignored === 0 ? own : ignored === changes.length ? others : `${own} and ${others}`
}
