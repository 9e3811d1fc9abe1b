// Takes a discarded change out of Git's index.

import { type Reversal, stagedWithout, type TreeEntry } from '../git/index.ts'
import { type BytePath, below, child, isWithin, readable } from '../model/paths.ts'
import { abridge } from '../model/units.ts'
import type { Notice } from '../protocol/api.ts'
import { withNewObjects } from '../review/index.ts'
import { Draft } from '../tree/draft.ts'
import { commonDirOf, newFile } from '../tree/git/directory.ts'
import { formatIndex, type Index, type IndexEntry, modeOf, STAT } from '../tree/git/index-file.ts'
import { joinedIndex } from '../tree/git/split-index.ts'
import { readIndex, sameIndex, staged, withoutCache } from '../tree/git/staging.ts'
import { checkoutFinder, checkoutOf } from '../tree/git/work-trees.ts'
import type { Key, Tree } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'

/** Returns `tree` with the changes at `paths` unstaged. A path that is in `parts` loses only that part. */
export async function discardFromIndex(
  workspace: Workspace,
  tree: Tree,
  gitDir: Key,
  paths: BytePath[],
  parts: Map<BytePath, Reversal>,
): Promise<{ tree: Tree; notices: Notice[] }> {
  const { entries, files, left } = await partlyUnstaged(workspace, tree, gitDir, parts)
  const message = `what is staged for ${abridge(left.map(readable), 3)} still has the discarded lines`
  return {
    tree: unstage(workspace, withObjects(workspace, tree, gitDir, files), gitDir, paths, entries),
    notices:
      left.length > 0 ? [{ code: 'partly-discarded', message, hint: 'stage the file again in the workspace' }] : [],
  }
}

/** Whether the head's index has this file, which the working files may no longer have. */
export function isStaged({ store, layout, state: { head } }: Workspace, key: Key): boolean {
  const gitDir = checkoutFinder(store, layout, head)(key)
  const index = gitDir ? readIndex(store, head.at(child(gitDir, 'index'))) : undefined
  return Boolean(gitDir && index?.paths.has(below(key, checkoutOf(store, layout, head, gitDir))))
}

/** Stages at `paths` what the base has staged there, or else what `instead` has for the path. */
function unstage(
  { store, state }: Workspace,
  tree: Tree,
  gitDir: Key,
  paths: BytePath[],
  instead: Index['paths'],
): Tree {
  const key = child(gitDir, 'index')
  const [original, file] = [state.base, tree].map((side) => joinedIndex(store, side.subtree(gitDir)))
  if (file?.type !== 'file' || sameIndex(store, original, file)) return tree
  const [base, index] = [readIndex(store, original), readIndex(store, file)]
  if (!base || !index) return tree
  const changed = [...new Set([...base.paths.keys(), ...index.paths.keys()])].filter(
    (path) =>
      paths.some((each) => isWithin(path, each)) && staged(base.paths.get(path)) !== staged(index.paths.get(path)),
  )
  // A sparse index lists a hidden directory as one entry, and cannot have entries below that.
  const collapsed = [...base.paths.keys(), ...index.paths.keys()].filter((path) => path.endsWith('/'))
  const shown = changed.filter((path) => !collapsed.some((each) => path.startsWith(each)))
  if (shown.length === 0) return tree
  for (const path of shown) {
    const entries = instead.get(path) ?? base.paths.get(path)
    if (entries?.length) index.paths.set(path, entries.map(withoutCache))
    else index.paths.delete(path)
  }
  // Keep the index's modification time, because Git uses it to decide which entries to distrust.
  return new Draft(tree).set(key, { ...file, stamp: '', ...store.write(formatIndex(index)) }).finish()
}

/** Works out what to stage for the files that lose only a part. `left` has those whose staged version keeps that part. */
async function partlyUnstaged(
  workspace: Workspace,
  tree: Tree,
  gitDir: Key,
  parts: Map<BytePath, Reversal>,
): Promise<{ entries: Index['paths']; files: Map<BytePath, Buffer>; left: BytePath[] }> {
  const { store, state } = workspace
  const result = { entries: new Map(), files: new Map(), left: [] as BytePath[] }
  if (parts.size === 0) return result
  const [base, index] = [state.base, tree].map((side) => readIndex(store, joinedIndex(store, side.subtree(gitDir))))
  for (const path of parts.keys()) result.entries.set(path, index?.paths.get(path) ?? [])
  const changed = [...parts].filter(([path]) => staged(base?.paths.get(path)) !== staged(index?.paths.get(path)))
  if (changed.length === 0) return result
  const inTree = (entry: IndexEntry): TreeEntry => ({ mode: modeOf(entry).toString(8), id: entry.id })
  await withNewObjects(workspace, gitDir, async (git) => {
    for (const [path, reversal] of changed) {
      const [[earlier] = [], [entry, conflicting] = []] = [base, index].map((side) => side?.paths.get(path))
      if (!entry) continue
      // The files must be discarded even if the repository is damaged.
      const reverted =
        !conflicting &&
        (await stagedWithout(git, reversal, inTree(entry), earlier && inTree(earlier)).catch(() => undefined))
      if (!reverted) {
        result.left.push(path)
        continue
      }
      const stat = Buffer.from(entry.stat)
      stat.writeUInt32BE(Number.parseInt(reverted.entry.mode, 8), STAT.mode)
      result.entries.set(path, [{ ...entry, stat, id: reverted.entry.id }])
      for (const [name, bytes] of reverted.files) result.files.set(name, bytes)
    }
  })
  return result
}

/** Adds loose objects to a repository. `files` has them by their path in `objects`. */
export function withObjects({ store }: Workspace, tree: Tree, gitDir: Key, files: Map<BytePath, Buffer>): Tree {
  const common = commonDirOf(gitDir)
  const draft = new Draft(tree)
  for (const [path, bytes] of files) {
    const key = child(common, `objects/${path}`)
    if (!tree.at(key)) draft.set(key, { ...newFile(store, bytes, tree.at(child(common, 'HEAD'))), mode: 0o444 })
  }
  return draft.finish()
}
