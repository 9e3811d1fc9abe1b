import ignore, { type Ignore } from 'ignore'
import { type BytePath, below, child, isWithin, parentOf, readable, toBytes } from '../model/paths.ts'
import type { TreeChange } from './changes.ts'
import type { Blobs } from './content.ts'
import { commonDirOf, readText } from './git/directory.ts'
import { type Layout, PROJECT } from './layout.ts'
import type { Tree } from './tree.ts'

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

/** The fields of a change, as users see it, that `markIgnored` reads. */
interface ShownChange {
  path: string
  pathBase64?: string | undefined
  kind: TreeChange['kind']
}

/** Sets `ignoredRoot` on the changes that `countIgnored` would count, going by the ignore files in `root`. */
export function markIgnored<T extends ShownChange>(
  blobs: Blobs,
  layout: Pick<Layout, 'gitDir'>,
  root: Tree,
  changes: T[],
): (T & { ignoredRoot?: string | undefined })[] {
  const isIgnored = ignoredIn(blobs, layout, root)
  return changes.map((change) => {
    if (change.kind !== 'added' || change.path.startsWith('/')) return change
    let path = change.pathBase64 ? Buffer.from(change.pathBase64, 'base64').toString('latin1') : toBytes(change.path)
    if (!isIgnored(path, root.at(child(PROJECT, path))?.type === 'dir')) return change
    while (isIgnored(parentOf(path), true)) path = parentOf(path)
    return { ...change, ignoredRoot: readable(path) }
  })
}

/**
 * Counts the changes that add something which Git ignores, as an install or a build does. Other changes to ignored
 * files do not count, since Git could not bring back what they replace.
 */
export function countIgnored(blobs: Blobs, layout: Pick<Layout, 'gitDir'>, root: Tree, changes: TreeChange[]): number {
  const isIgnored = ignoredIn(blobs, layout, root)
  return changes.filter(
    ({ key, kind, after }) =>
      kind === 'added' && isWithin(key, PROJECT) && isIgnored(below(key, PROJECT), after?.type === 'dir'),
  ).length
}
