// Copies refs from one tree to another. Copying files would not do, since a ref may be packed or in a reftable.
import { child } from '../../model/paths.ts'
import type { Blobs } from '../content.ts'
import { graft } from '../draft.ts'
import { type Key, Tree, treeOf } from '../tree.ts'
import { changedGitDirs, editGitDir } from './directory.ts'
import { canReadRefs, changedReflogs, changedRefs, findReflog, REF_STORAGE, readAllRefs, writeRefs } from './refs.ts'
import { REFTABLE, stackFiles, usesReftable } from './reftable/stack.ts'

/** Returns the Git directory `onto`, with the `chosen` refs and their reflogs as `from` has them. */
export function copyRefs(blobs: Blobs, onto: Tree, from: Tree, chosen = (_name: string): boolean => true): Tree {
  if (!canReadRefs(blobs, onto) || !canReadRefs(blobs, from)) return onto
  const values = readAllRefs(blobs, from)
  const refs = changedRefs(readAllRefs(blobs, onto), values).filter(chosen)
  const logs = changedReflogs(blobs, onto, from).filter(chosen)
  return writeRefs(blobs, onto, {
    refs: new Map(refs.map((name) => [name, values.get(name)])),
    logs: new Map(logs.map((name) => [name, findReflog(blobs, from, name)])),
    from,
  })
}

/** Like `copyRefs`, for every Git directory in two whole trees. A ref's key is the path that it would have as a file. */
export function graftRefs(blobs: Blobs, onto: Tree, from: Tree, chosen: (key: Key) => boolean): Tree {
  let result = onto
  for (const { key, before, after } of changedGitDirs(onto, from)) {
    if (before?.type !== 'dir' || after?.type !== 'dir') continue
    const isChosen = (name: string): boolean => chosen(child(key, name))
    result = editGitDir(result, key, (gitDir) => copyRefs(blobs, gitDir, treeOf(after), isChosen))
  }
  return result
}

/** Returns the Git directory `onto`, with the very files in which `from` stores its refs and reflogs. */
export function withRefStorage(blobs: Blobs, onto: Tree, from: Tree): Tree {
  const isBoth = usesReftable(onto) && usesReftable(from)
  const others = REF_STORAGE.filter((name) => name !== REFTABLE)
  const cleared = graft(onto, Tree.empty, isBoth ? stackFiles(blobs, onto) : [REFTABLE])
  return graft(cleared, from, [...others, ...stackFiles(blobs, from)])
}
