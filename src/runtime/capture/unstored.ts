// Files that a workspace has and that no checkpoint can hold. They exist only in its working files, where commands go
// on seeing them. The head keeps the version that was last stored, if there was one.
import type { Unstored, UnstoredReason } from '../../engines/index.ts'
import { shown } from '../../evidence/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cli, type Hint, NOTHING_CHANGED, prose } from '../../model/hints.ts'
import { PATH_DEPTH, STORED_FILE_BYTES } from '../../model/limits.ts'
import { isWithin } from '../../model/paths.ts'
import { count, formatBytes } from '../../model/units.ts'
import { worded } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import type { Key } from '../../tree/tree.ts'
import type { LeftOutRecord, Workspace } from '../../workspace/index.ts'
import { keysToDiscard } from './discard-hint.ts'

const REASONS: Record<UnstoredReason, string> = {
  size: `larger than ${formatBytes(STORED_FILE_BYTES)}`,
  depth: `nested more than ${PATH_DEPTH} levels deep`,
  room: 'the disk is full',
  io: 'the disk fails to read it',
  companion: 'another file of the same database is not stored',
}
const NAMED = 5
const LONGEST_NAME = 120

/** The files that the last capture could not store. While no supervisor runs, only the first few are known. */
export function unstoredIn({ workingCopy, workingState }: Workspace): Unstored[] {
  return workingCopy?.captures.unstored ?? workingState.disk?.unstored ?? []
}

/** The keys at which the head has an older version than the working files, or none. */
export function unstoredKeys(workspace: Workspace): Key[] {
  // For `depth`, the key names a directory that is itself stored. Only its contents are not.
  return unstoredIn(workspace).flatMap(({ key, reason }) => (reason === 'depth' ? [] : key))
}

export function whyUnstored({ reason }: Unstored): string {
  return REASONS[reason]
}

/** Returns the path and the reason for each unstored file, in the form that `status` lists. */
export function describeUnstored(
  workspace: Workspace,
  files = unstoredIn(workspace),
): { path: string; reason: string }[] {
  return files.map((file) => ({ path: shown(workspace.layout, file.key), reason: whyUnstored(file) }))
}

/** Lists unstored files for a message, such as `a, b (the disk is full); c (larger than 1024 GiB)`. */
export function listUnstored(workspace: Workspace, files = unstoredIn(workspace)): string {
  const counts = recordedCounts(workspace, files)
  const listFor = (reason: UnstoredReason): string => {
    const matching = files.filter((file) => file.reason === reason)
    const paths = matching.slice(0, NAMED).map(({ key }) => shortened(shown(workspace.layout, key)))
    const rest = (counts?.[reason] ?? matching.length) - paths.length
    return `${paths.join(', ')}${rest > 0 ? ` and ${count(rest, 'more', 'more')}` : ''} (${REASONS[reason]})`
  }
  return [...new Set(files.map(({ reason }) => reason))].map(listFor).join('; ')
}

/** Says how to store the files after all, and how to drop them. */
export function unstoredHint(workspace: Workspace, files = unstoredIn(workspace)): Hint {
  const total = Object.values(recordedCounts(workspace, files) ?? {}).reduce((sum, each) => sum + each, 0)
  const keys = total > files.length ? undefined : keysToDiscard(workspace.state, files, NAMED)
  const paths = keys?.map((key) => shown(workspace.layout, key))
  const drop = paths
    ? prose`drop ${files.length === 1 ? 'it' : 'them'} with ${cli`discard ${paths}`}`
    : prose`drop some with ${cli`discard PATH`}, or all with ${cli`stop --force`}, which also ends the workspace's processes`
  return files.some(({ reason }) => reason === 'room')
    ? prose`free some space, and the next command stores what fits; or ${drop}`
    : drop
}

/** How many files there are for each reason, if `files` is the catalog's record, which has only the first few. */
function recordedCounts({ workingState }: Workspace, files: Unstored[]): LeftOutRecord['counts'] | undefined {
  return files === workingState.disk?.unstored ? workingState.leftOut?.counts : undefined
}

/**
 * Returns a notice about the unstored files, if there are any. Every verb that takes or reports a checkpoint sends it.
 */
export function unstoredNotices(workspace: Workspace): Notice[] {
  if (unstoredIn(workspace).length === 0) return []
  const message = `cannot store ${listUnstored(workspace)}. Commands still see that, but no checkpoint, fork or apply has it; the rest is stored.`
  return [worded({ code: 'unstored-files', message, hint: unstoredHint(workspace) })]
}

/**
 * Returns a notice for a workspace that takes `source`'s checkpoint without its unstored files. It has no hint, because
 * the user would run the hinted command in the wrong workspace.
 */
export function leftBehindNotices(source: Workspace): Notice[] {
  if (unstoredIn(source).length === 0) return []
  return [
    { code: 'unstored-files', message: `${source.name} cannot store ${listUnstored(source)}, so that stays behind` },
  ]
}

/** Returns a notice that the unstored files are lost, for when they are dropped from the working files. */
export function lossNotices(workspace: Workspace, files = unstoredIn(workspace)): Notice[] {
  if (files.length === 0) return []
  return [
    {
      code: 'data-dropped',
      message: `dropped for good, because no checkpoint had it: ${listUnstored(workspace, files)}`,
    },
  ]
}

/** Refuses a verb that would replace or delete an unstored file, since nothing could bring that file back. */
export function checkNoneReplaced(workspace: Workspace, replaced: Key[]): void {
  const files = unstoredIn(workspace).filter((file) => replaced.some((key) => isWithin(file.key, key)))
  if (files.length === 0) return
  const message = prose`this would replace what no checkpoint has: ${listUnstored(workspace, files)}.${NOTHING_CHANGED}`
  throw new PawlError('refused', message, {
    hint: unstoredHint(workspace, files),
    paths: describeUnstored(workspace, files).map(({ path }) => path),
  })
}

function shortened(path: string): string {
  return path.length > LONGEST_NAME ? `${path.slice(0, LONGEST_NAME / 2)}…${path.slice(-LONGEST_NAME / 4)}` : path
}
