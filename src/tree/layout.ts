// A checkpoint is one tree with three top-level zones: `project`, `git` and `outside`. A layout maps the keys in that
// tree to paths on the machine, and back.
import { type BytePath, below, child, innermost, isWithin, segments } from '../model/paths.ts'
import type { Key } from './tree.ts'

export const PROJECT: Key = 'project'
/** The repository of a linked worktree or submodule, which lies outside the project's directory. */
export const GIT: Key = 'git'
/** The zone for everything else that a workspace touched, keyed by absolute path. */
export const OUTSIDE: Key = 'outside'
export const SNAPSHOT_ZONES = [PROJECT, GIT]

/** The home directory of a workspace that does not see the host's. */
export const EMPTY_HOME: BytePath = '/home/user'

export interface Layout {
  project: BytePath
  /** The zones that are in the snapshot, with their directories. Empty if the project is `$HOME` or `/`. */
  zones: { key: Key; path: BytePath }[]
  /** Directories within the zones that are left out of the snapshot. */
  skipped: BytePath[]
  /** The Git directory that holds the project's HEAD and index. */
  gitDir: Key
}

export function sameLayout(a: Layout, b: Layout): boolean {
  return JSON.stringify(a) === JSON.stringify(b)
}

export function isOutside(key: Key): boolean {
  return isWithin(key, OUTSIDE)
}

export function keyOf(layout: Layout, path: BytePath): Key {
  const skipped = layout.skipped.some((directory) => isWithin(path, directory))
  const zone = skipped ? undefined : innermost(layout.zones, (candidate) => candidate.path, path)
  return zone ? child(zone.key, below(path, zone.path)) : child(OUTSIDE, below(path, '/'))
}

export function pathOf(layout: Layout, key: Key): BytePath {
  const [zone = '', ...rest] = segments(key)
  const root = zone === OUTSIDE ? '/' : layout.zones.find((candidate) => candidate.key === zone)?.path
  return child(root ?? (zone === GIT ? child(layout.project, '.git') : layout.project), rest.join('/'))
}

/** How users see a path: relative to the project when inside it, else absolute. */
export function shownPath(layout: Layout, path: BytePath): BytePath {
  return isWithin(path, layout.project) ? below(path, layout.project) || '.' : path
}

/** The inverse of `shownPath`. */
export function fromShown({ project }: Layout, shown: BytePath): BytePath {
  return shown.startsWith('/') ? shown : shown === '.' ? project : child(project, shown)
}

export function shownKey(layout: Layout, key: Key): BytePath {
  return key.startsWith(`${PROJECT}/`) ? below(key, PROJECT) : shownPath(layout, pathOf(layout, key))
}

/** The keys that a path covers: its own, and those of the zones and skipped directories below it. */
export function keysUnder(layout: Layout, path: BytePath): Key[] {
  const inner = [...layout.zones.map((zone) => zone.path), ...layout.skipped].filter((other) => isWithin(other, path))
  return [...new Set([path, ...inner].map((each) => keyOf(layout, each)))]
}
