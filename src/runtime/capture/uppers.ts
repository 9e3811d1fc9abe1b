// Turns the supervisor's scans of the overlays' upper directories into trees.

import { absenceIn } from '../../access/index.ts'
import { inspectImage, type Root } from '../../engines/index.ts'
import type { Focus, ScanResult } from '../../model/scan-result.ts'
import type { Observation } from '../../protocol/supervisor.ts'
import { absorb, unreadFiles, withoutEmpty, withoutKeys } from '../../tree/absorb.ts'
import { Draft } from '../../tree/draft.ts'
import { mergeTrees } from '../../tree/merge.ts'
import type { FileEntry, Key, Tree } from '../../tree/tree.ts'
import { touchFinder, type WorkingCopy, type Workspace } from '../../workspace/index.ts'
import type { Written } from './ingest.ts'
import { learnOutside, lookOutside } from './outside.ts'

/** The trees of a checkpoint that is being taken. */
export interface Trees {
  base: Tree
  /** The head of the last checkpoint. */
  before: Tree
  /** The head with all that has been read so far. */
  after: Tree
}

export interface Upper extends Root {
  overlay: number
  scanResult: ScanResult
}

/** Returns the upper directories in which the scan found something, without the files that no checkpoint keeps. */
export function uppersIn(
  { workingState }: Workspace,
  workingCopy: WorkingCopy,
  seen: Observation,
  head: Tree,
): Upper[] {
  const { unkept = [], unkeptIfEmpty = [] } = workingState
  return workingCopy.roots.flatMap((root, overlay) => {
    const scanResult = unkeptIfEmpty.reduce(
      (rest, key) => withoutEmpty(root.key, rest, key, head),
      withoutKeys<ScanResult | null | undefined>(root.key, seen.uppers[overlay], unkept),
    )
    const unused = scanResult?.type === 'dir' && !scanResult.children.some(([, inner]) => inner) && !head.at(root.key)
    return scanResult && !unused ? { ...root, overlay, scanResult } : []
  })
}

/**
 * Adds the host's version of each path outside the project that was written for the first time. No step made that
 * change, so it goes into all three trees.
 */
export async function withOriginals(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  trees: Trees,
  uppers: Upper[],
): Promise<Trees> {
  const live = uppers.filter((upper) => upper.live)
  if (live.length === 0) return trees
  const { store } = workspace
  const { base } = trees
  const touchAt = touchFinder(workingCopy.captures.backlog.touches)
  const image = workingCopy.instance.imageFile
  const mounts = workingCopy.roots.map(({ target }) => target)
  const readHost = (focus: Focus): Promise<Tree> =>
    image
      ? inspectImage(store, { file: image, mounts, patches: workingCopy.lowerTree }, base, focus)
      : lookOutside(store, base, focus, { isAbsent: absenceIn(workspace) })
  const learned = await learnOutside(readHost, {
    base,
    head: trees.after,
    uppers: live,
    writtenAt: (path) => touchAt(path)?.since,
  })
  if (learned === base) return trees
  const add = (ours: Tree): Tree => mergeTrees({ base, ours, theirs: learned }, { blobs: store, objects: 'keep' }).tree
  const before = add(trees.before)
  return { base: learned, before, after: trees.after === trees.before ? before : add(trees.after) }
}

/** Returns the files that must be read, because their metadata does not prove that `head` has their content. */
export function unreadIn(uppers: Upper[], head: Tree): Written[] {
  return uppers.flatMap(({ key, scanResult, overlay }) =>
    unreadFiles(key, scanResult, head.at(key)).map((file) => ({ ...file, overlay })),
  )
}

/** Gives the new head. `read` has the content of the files that `unreadIn` named. */
export function absorbUppers(
  workingCopy: WorkingCopy,
  { base, after }: Trees,
  uppers: Upper[],
  read: Map<Key, FileEntry>,
): Tree {
  if (uppers.length === 0) return after
  const draft = new Draft(after)
  for (const [overlay, { key, live }] of workingCopy.roots.entries()) {
    const scanResult = uppers.find((upper) => upper.overlay === overlay)?.scanResult
    const known = after.at(key)
    // A root within another root is set again, because the outer root's upper directory does not contain it.
    const entry = scanResult
      ? absorb(key, scanResult, known, (live ? base : workingCopy.lowerTree).at(key), read)
      : known
    if (entry) draft.set(key, entry)
  }
  return draft.finish()
}
