import ignore, { type Ignore } from 'ignore'
import { type BytePath, below, child, isWithin, parentOf, readable, toBytes } from '../model/paths.ts'
import type { TreeChange } from './changes.ts'
import type { Blobs } from './content.ts'
import { commonDirOf, readText } from './git/directory.ts'
import { readJoinedIndex } from './git/split-index.ts'
import { checkoutFinder, checkoutOf } from './git/work-trees.ts'
import { type Layout, PROJECT } from './layout.ts'
import { type Entry, type Key, same, type Tree } from './tree.ts'

/** Whether Git's ignore files cover a path, given relative to the project. It may be tracked all the same. */
export type IsIgnored = (path: BytePath, isDirectory?: boolean) => boolean

/** Builds an `IsIgnored` test. `rulesIn` returns the text of the ignore rules that a directory holds. */
export function ignoreRules(rulesIn: (directory: BytePath) => string): IsIgnored {
  const matchers = new Map<BytePath, Ignore | undefined>()
  const directories = new Map<BytePath, boolean>([['', false]])

  const matcherIn = (directory: BytePath): Ignore | undefined => {
    if (!matchers.has(directory)) {
      const rules = rulesIn(directory)
      matchers.set(directory, rules ? ignore({ ignorecase: false, allowRelativePaths: true }).add(rules) : undefined)
    }
    return matchers.get(directory)
  }
  const matches = (path: BytePath, suffix: string): boolean => {
    for (let directory = parentOf(path); ; directory = parentOf(directory)) {
      const verdict = matcherIn(directory)?.test(below(path, directory) + suffix)
      if (verdict?.ignored || verdict?.unignored) return verdict.ignored
      if (directory === '') return false
    }
  }
  const isIgnored: IsIgnored = (path, isDirectory) => {
    if (!isDirectory) return isIgnored(parentOf(path), true) || matches(path, '')
    if (!directories.has(path)) directories.set(path, isIgnored(parentOf(path), true) || matches(path, '/'))
    return directories.get(path) ?? false
  }
  return isIgnored
}

export function ignoredIn(blobs: Blobs, layout: Pick<Layout, 'gitDir'>, root: Tree): IsIgnored {
  const exclude = readText(blobs, root.at(child(commonDirOf(layout.gitDir), 'info/exclude')))
  return ignoreRules((directory) => {
    const rules = readText(blobs, root.at(child(child(PROJECT, directory), '.gitignore')))
    return directory === '' ? `${exclude}\n${rules}` : rules
  })
}

/** For a key that a review may pass over, gives the outermost ignored directory above it, or else its own path. */
export type IgnoredRootOf = (key: Key) => BytePath | undefined

/**
 * Finds what a review of the changes from `base` to `head` may pass over as ignored. The changes can include the ignore
 * files, so a rule that `base` lacks counts only for a whole new directory, such as a first `node_modules`. A file that
 * Git tracks never counts.
 */
export function ignoredInReview(blobs: Blobs, layout: Layout, [base, head]: [Tree, Tree]): IgnoredRootOf {
  const [wasIgnored, isIgnored] = [ignoredIn(blobs, layout, base), ignoredIn(blobs, layout, head)]
  const isTracked = trackedIn(blobs, layout, [base, head])
  const roots = new Map<BytePath, BytePath | undefined>([['', undefined]])

  const isIgnoredDirectory = (path: BytePath): boolean => {
    if (base.at(child(PROJECT, path))) return isIgnored(path, true) && wasIgnored(path, true)
    // A rule such as `dist/*` covers any name in a directory, and so does the `.gitignore` that Python writes in `.venv`.
    const { entries } = head.subtree(child(PROJECT, path))
    const isAllIgnored = (): boolean =>
      (entries.has('.gitignore') || isIgnored(child(path, '*'))) &&
      [...entries].every(([name, { type }]) => isIgnored(child(path, name), type === 'dir'))
    return isIgnored(path, true) || isAllIgnored()
  }
  const rootOf = (directory: BytePath): BytePath | undefined => {
    if (!roots.has(directory))
      roots.set(directory, rootOf(parentOf(directory)) ?? (isIgnoredDirectory(directory) ? directory : undefined))
    return roots.get(directory)
  }

  return (key) => {
    if (!isWithin(key, PROJECT)) return undefined
    const path = below(key, PROJECT)
    const root =
      (head.at(key) ?? base.at(key))?.type === 'dir'
        ? rootOf(path)
        : (rootOf(parentOf(path)) ?? (isIgnored(path) && wasIgnored(path) ? path : undefined))
    return root === undefined || isTracked(key, child(PROJECT, root)) ? undefined : root
  }
}

/**
 * Returns a test of whether Git tracks a key below the ignored `root`, in `base` or in `head`. A new repository inside
 * `root`, such as a dependency that a build cloned, does not count.
 */
function trackedIn(blobs: Blobs, layout: Layout, [base, head]: [Tree, Tree]): (key: Key, root: Key) => boolean {
  const [aroundInBase, aroundInHead] = [checkoutFinder(blobs, layout, base), checkoutFinder(blobs, layout, head)]
  const isTrackedBy = (gitDir: Key, key: Key): boolean => {
    const index = child(gitDir, 'index')
    // An index is slow to parse. It can have a new file only if the index has changed too.
    if (!base.at(key) && same(base.at(index), head.at(index))) return false
    return [head, base].some((tree) =>
      pathsIn(blobs, tree.subtree(gitDir)).has(below(key, checkoutOf(blobs, layout, tree, gitDir))),
    )
  }
  return (key, root) =>
    [...new Set([layout.gitDir, aroundInBase(key), aroundInHead(root)])].some(
      (gitDir) => gitDir !== undefined && isTrackedBy(gitDir, key),
    )
}

const indexed = new WeakMap<Entry, Set<BytePath>>()

function pathsIn(blobs: Blobs, gitDir: Tree): Set<BytePath> {
  const index = gitDir.at('index')
  if (!index) return new Set()
  const paths = indexed.get(index) ?? new Set(readJoinedIndex(blobs, gitDir)?.paths.keys())
  indexed.set(index, paths)
  return paths
}

/** The fields of a change, as users see it, that `markIgnored` reads. */
interface ShownChange {
  path: string
  pathBase64?: string | undefined
  kind: TreeChange['kind']
}

/** Sets `ignoredRoot` on the changes that `countIgnored` would count. */
export function markIgnored<T extends ShownChange>(
  blobs: Blobs,
  layout: Layout,
  trees: [base: Tree, head: Tree],
  changes: T[],
): (T & { ignoredRoot?: string | undefined })[] {
  const ignoredRootOf = ignoredInReview(blobs, layout, trees)
  return changes.map((change) => {
    if (change.kind !== 'added' || change.path.startsWith('/')) return change
    const path = change.pathBase64 ? Buffer.from(change.pathBase64, 'base64').toString('latin1') : toBytes(change.path)
    const root = ignoredRootOf(child(PROJECT, path))
    return root === undefined ? change : { ...change, ignoredRoot: readable(root) }
  })
}

/**
 * Counts the changes that add something which Git ignores, as an install or a build does. Other changes to ignored
 * files do not count, since Git could not bring back what they replace.
 */
export function countIgnored(
  blobs: Blobs,
  layout: Layout,
  trees: [base: Tree, head: Tree],
  changes: TreeChange[],
): number {
  const ignoredRootOf = ignoredInReview(blobs, layout, trees)
  return changes.filter(({ key, kind }) => kind === 'added' && ignoredRootOf(key) !== undefined).length
}
