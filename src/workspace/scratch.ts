// Leaves scratch out of a workspace's changes. Everything that lists, counts or judges changes asks here.
import { tmpdir } from 'node:os'
import { type BytePath, isWithin, parentOf, toBytes } from '../model/paths.ts'
import type { Places } from '../policy/pattern.ts'
import { EDITOR_SERVERS, SCRATCH, ScratchPaths } from '../policy/scratch.ts'
import { GUEST_HOME } from '../protocol/home.ts'
import { bothDirectories, compare, type Difference, differsItself } from '../tree/diff.ts'
import { graft } from '../tree/draft.ts'
import { isOutside, type Layout, pathOf } from '../tree/layout.ts'
import { type Key, type Tree, treeOf } from '../tree/tree.ts'
import type { Workspace } from './workspace.ts'

/** The parsed patterns, by what they were made from. Parsing them takes longer than the rest of a small step. */
const parsed = new WeakMap<Workspace, { from: string; paths: ScratchPaths }>()

export class Scratch {
  private readonly workspace: Workspace
  private readonly layout: Layout
  /** Whether the project is a directory of the host. Otherwise it is the workspace's home, which has scratch in it. */
  private readonly hasDirectory: boolean
  private knownPaths: ScratchPaths | undefined

  constructor(workspace: Workspace, paths?: ScratchPaths) {
    this.knownPaths = paths
    this.workspace = workspace
    this.layout = workspace.layout
    this.hasDirectory = Boolean(workspace.project.source.directory)
  }

  /** Only the part of scratch that editors' servers run from. */
  get editorServers(): Scratch {
    return new Scratch(this.workspace, new ScratchPaths(placesOf(this.workspace), EDITOR_SERVERS))
  }

  has(key: Key): boolean {
    return !this.isProjects(key) && this.paths.has(pathOf(this.layout, key))
  }

  /**
   * Returns `after`, with its scratch as `before` has it. `named` has the keys that the user asked for. Those that are
   * scratch themselves keep their changes, but naming a directory above scratch does not bring that in.
   */
  leaveOut(before: Tree, after: Tree, named: Key[] = []): Tree {
    return graft(after, before, this.changedKeys(before, after, named))
  }

  /** Returns the highest keys at which the trees differ only in scratch. It does not walk what lies below them. */
  changedKeys(before: Tree, after: Tree, named: Key[] = []): Key[] {
    const wanted = named.filter((key) => this.has(key))
    const keys: Key[] = []
    const visitAll = (old: Tree, fresh: Tree, at: Key): boolean => {
      let isAllScratch = true
      const each = (difference: Difference): boolean => {
        const known = keys.length
        if (isOnlyScratch(difference)) keys.splice(known, keys.length - known, difference.key)
        else isAllScratch = false
        return false
      }
      compare(old, fresh, each, at)
      return isAllScratch
    }
    const isOnlyScratch = (difference: Difference): boolean => {
      const { key, before: old, after: fresh } = difference
      if (this.isProjects(key) || wanted.some((each) => isWithin(key, each))) return false
      const path = pathOf(this.layout, key)
      const isScratch = this.paths.has(path)
      // An agent makes empty directories for its settings among its bookkeeping, such as `~/.codex/skills`.
      if (!old && fresh?.type === 'dir' && fresh.tree.entries.size === 0 && this.paths.has(parentOf(path))) return true
      if (!this.paths.mayDifferBelow(path) && !wanted.some((each) => isWithin(each, key))) return isScratch
      const sides = [old, fresh].flatMap((entry) => entry ?? [])
      // A file or a symlink in place of a directory also replaces whatever is not scratch below it.
      if (sides.some(({ type }) => type !== 'dir')) return isScratch && sides.every(({ type }) => type !== 'dir')
      // A directory that came or went only with the scratch in it, such as `~/.local`, is no change either.
      const isOwnChange = bothDirectories(difference) ? differsItself(difference) : old && !treeOf(old).entries.size
      return visitAll(treeOf(old), treeOf(fresh), key) && (isScratch || !isOwnChange)
    }
    visitAll(before, after, '')
    return keys
  }

  /** Nothing in a project that has a snapshot is scratch, whatever the patterns say, since a plain apply delivers it. */
  private isProjects(key: Key): boolean {
    const { layout } = this
    if (!this.hasDirectory) return false
    return !isOutside(key) || (layout.zones.length > 0 && isWithin(pathOf(layout, key), layout.project))
  }

  private get paths(): ScratchPaths {
    this.knownPaths ??= pathsOf(this.workspace)
    return this.knownPaths
  }
}

function pathsOf(workspace: Workspace): ScratchPaths {
  const { seesHost, policy } = workspace
  const places = placesOf(workspace)
  const from = JSON.stringify([places, policy.scratch])
  const known = parsed.get(workspace)
  if (known?.from === from) return known.paths
  const paths = new ScratchPaths(places, [...SCRATCH, ...policy.scratch], seesHost ? namedByVariables() : [])
  parsed.set(workspace, { from, paths })
  return paths
}

function placesOf({ layout, project, engine }: Workspace): Places {
  return { project: layout.project, home: engine.usesHostSystem ? project.rulebook.places.home : GUEST_HOME }
}

function namedByVariables(): BytePath[] {
  const { XDG_CACHE_HOME = '', XDG_STATE_HOME = '', XDG_DATA_HOME, PNPM_HOME } = process.env
  const stores = [XDG_DATA_HOME ? `${XDG_DATA_HOME}/pnpm/store` : '', PNPM_HOME ? `${PNPM_HOME}/store` : '']
  return [tmpdir(), XDG_CACHE_HOME, XDG_STATE_HOME, ...stores].filter((path) => /^\/+[^/]/.test(path)).map(toBytes)
}
