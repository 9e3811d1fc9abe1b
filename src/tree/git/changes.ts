// The changed files of Git directories, such as hooks and config, for a diff.
import { child, nameOf } from '../../model/paths.ts'
import type { TreeChange } from '../changes.ts'
import type { Blobs } from '../content.ts'
import type { Entry, Key, Tree } from '../tree.ts'
import { withoutLogins } from './config.ts'
import { changedGitDirs, isScratch, newFile, readText } from './directory.ts'
import { otherFiles } from './summary.ts'

/** Lists the changed files in Git directories. Refs, the index and objects are left out: people cannot read them. */
export function gitFileChanges(blobs: Blobs, from: Tree, to: Tree, wanted: (key: Key) => boolean): TreeChange[] {
  const keys = changedGitDirs(from, to).flatMap(({ key }) =>
    otherFiles(from.subtree(key), to.subtree(key)).flatMap((name) => (isScratch(name) ? [] : child(key, name))),
  )
  return keys.filter(wanted).map((key) => {
    const sides = [from.at(key), to.at(key)].map((entry) => (entry?.type === 'dir' ? undefined : entry))
    const [before, after] = nameOf(key).startsWith('config') ? withoutOldLogins(blobs, sides) : sides
    return { key, kind: before && after ? 'modified' : before ? 'deleted' : 'added', before, after }
  })
}

/**
 * Hides the user's own tokens in the two versions of a Git config. A line that the workspace wrote is shown in full,
 * because that line is what the user is reviewing.
 */
function withoutOldLogins(blobs: Blobs, sides: (Entry | undefined)[]): (Entry | undefined)[] {
  const linesIn = (entry: Entry | undefined): string[] => readText(blobs, entry).split(/(?<=\n)/)
  const logins = new Set(linesIn(sides[0]).flatMap((line) => (withoutLogins(line) === line ? [] : line.trim())))
  if (logins.size === 0) return sides
  const hide = (line: string): string => (logins.has(line.trim()) ? withoutLogins(line) : line)
  return sides.map((entry) =>
    entry?.type === 'file' ? newFile(blobs, linesIn(entry).map(hide).join(''), entry) : entry,
  )
}
