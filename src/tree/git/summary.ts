import { child } from '../../model/paths.ts'
import type { Blobs } from '../content.ts'
import { compare } from '../diff.ts'
import { type Key, type Tree, treeOf } from '../tree.ts'
import { isScratch, NESTING } from './directory.ts'
import { changedRefs, REF_STORAGE, ROOT_REFS, readAllRefs, readReflog, readRefs, reflogTarget, STASH } from './refs.ts'
import { isSharedIndex, joinedIndex } from './split-index.ts'
import { sameIndex } from './staging.ts'

/** The meaningful differences between two states of a Git directory. New objects or a repack alone do not count. */
export interface GitSummary {
  refs: { name: string; from: string | undefined; to: string | undefined }[]
  index: boolean
  /** Hooks, config and the like. */
  files: Key[]
}

const BY_MEANING = [...REF_STORAGE, ...NESTING, 'index', 'objects']

export function summarizeGitDir(blobs: Blobs, before: Tree, after: Tree): GitSummary | undefined {
  const [old, fresh] = [readRefs(blobs, before), readRefs(blobs, after)]
  const refs = changedRefs(old, fresh).map((name) => ({ name, from: old.get(name), to: fresh.get(name) }))
  const index = !sameIndex(blobs, joinedIndex(blobs, before), joinedIndex(blobs, after))
  const files = [...otherFiles(before, after), ...changedRootRefs(blobs, before, after)].filter(
    (name) => !isScratch(name),
  )
  const stashes = (gitDir: Tree): string => readReflog(blobs, gitDir, STASH).map(reflogTarget).join()
  if (old.get(STASH) === fresh.get(STASH) && stashes(before) !== stashes(after)) files.push(child('logs', STASH))
  return refs.length > 0 || index || files.length > 0 ? { refs, index, files } : undefined
}

export function changedRootRefs(blobs: Blobs, before: Tree, after: Tree): string[] {
  const [old, fresh] = [readAllRefs(blobs, before), readAllRefs(blobs, after)]
  return ROOT_REFS.filter((name) => old.get(name) !== fresh.get(name))
}

/** The changed files of a Git directory other than refs, reflogs, the index, objects and nested Git directories. */
export function otherFiles(before: Tree, after: Tree): Key[] {
  const files: Key[] = []
  compare(before, after, ({ key, before: old, after: fresh }) => {
    if (BY_MEANING.includes(key) || isSharedIndex(key)) return false
    if ([old, fresh].some((entry) => entry && entry.type !== 'dir')) files.push(key)
    return treeOf(old) !== treeOf(fresh)
  })
  return files
}
