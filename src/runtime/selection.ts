// Turns the paths that a user names on the command line into keys of the workspace's trees.
import { posix } from 'node:path'
import { realDirectory } from '../engines/index.ts'
import { shown } from '../evidence/index.ts'
import { PawlError } from '../model/errors.ts'
import { cliIn, NOTHING_CHANGED, prose } from '../model/hints.ts'
import { type BytePath, child, isWithin, nameOf, parentOf, readable, toBytes } from '../model/paths.ts'
import { abridge } from '../model/units.ts'
import { dataDirectoryOf, differsInData } from '../tree/data-directories.ts'
import { graft } from '../tree/draft.ts'
import { stackAround } from '../tree/git/reftable/stack.ts'
import { keysUnder, shownKey, shownPath } from '../tree/layout.ts'
import { unitKeys } from '../tree/sqlite/unit.ts'
import type { Key, Tree } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'
import { unstoredIn } from './capture/unstored.ts'

const REF = /^(git|.*?\/\.git)\/(.*\/)?refs\//

/** Resolves a path that a user gave, absolute or relative to the project, to a real path. */
export function realPath({ layout }: Pick<Workspace, 'layout'>, given: string): BytePath {
  const resolve = (path: BytePath): BytePath => {
    if (path === '/' || isWithin(path, layout.project)) return path
    return realDirectory(path) === layout.project
      ? layout.project
      : child(realDirectory(parentOf(path)) ?? resolve(parentOf(path)), nameOf(path))
  }
  return resolve(posix.resolve(layout.project, toBytes(given)))
}

/**
 * Returns the keys for the user's paths. Naming one file of a SQLite database or a reftable selects all its files. It throws for a
 * path that none of `trees` has, unless the path has files that could not be stored.
 */
export function selectKeys(workspace: Workspace, paths: string[], trees: Tree[]): Key[] {
  return paths.flatMap((given) => {
    const path = realPath(workspace, given)
    const keys = keysUnder(workspace.layout, path)
    // A ref may be packed and have no file of its own, so it counts as existing if its Git directory does.
    const exists = (key: Key): boolean => trees.some((tree) => tree.at(REF.exec(key)?.[1] ?? key))
    if (keys.some(exists)) {
      return keys.flatMap((key) => stackAround(key, trees) ?? unitKeys(key, trees, workspace.store))
    }
    if (unstoredIn(workspace).some((file) => within(keys)(file.key))) return keys
    throw new PawlError('not-found', `the workspace knows nothing of ${readable(shownPath(workspace.layout, path))}`, {
      hint: prose`see what is pending with ${cliIn(workspace.subject)`status`}`,
    })
  })
}

/** Refuses to take `keys` from `from` to `to` if that leaves other changes of the same data directory behind. */
export function checkNoneTorn({ layout }: Workspace, keys: Key[], from: Tree, to: Tree): void {
  const moved = graft(from, to, keys)
  for (const key of keys) {
    const directory = dataDirectoryOf(key, [from, to])
    if (!directory || !differsInData(moved.subtree(directory), to.subtree(directory))) continue
    const [file, whole] = [key, directory].map((each) => readable(shownKey(layout, each)))
    const message = prose`${file} is only valid with the other changes in the data directory ${whole}.${NOTHING_CHANGED}`
    throw new PawlError('refused', message, { hint: `name ${whole} in its place` })
  }
}

/** Returns a test for whether a key lies within one of `keys`. With no keys, every key passes. */
export function within(keys: Key[]): (key: Key) => boolean {
  return (key) => keys.length === 0 || keys.some((chosen) => isWithin(key, chosen))
}

export function listed({ layout }: Workspace, keys: Key[]): string {
  return abridge(keys.map((key) => shown(layout, key)))
}
