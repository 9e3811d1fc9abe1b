// Describes stored comments as they stand against the present files.

import { isConcealed, isPlaceholder } from '../../access/index.ts'
import { PawlError } from '../../model/errors.ts'
import { pathFields } from '../../model/paths.ts'
import type { Comment } from '../../protocol/record.ts'
import { shownKey } from '../../tree/layout.ts'
import { isText, MAX_TEXT_BYTES, splitLines } from '../../tree/lines.ts'
import type { Entry, Key, Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { checksumsOf, lineTracker, type Position } from './lines.ts'
import { isOpen, type StoredComment, underPresentName } from './stored.ts'

type Trackers = Map<string, ((line: number) => Position) | undefined>

export function describeComments(workspace: Workspace, comments: StoredComment[]): Comment[] {
  const trackers: Trackers = new Map()
  return comments.map((comment) => {
    const { id, side, quote, text, by, at, imported } = comment.written
    const { key, line, outdated } = unlessDamaged(() => locate(workspace, comment, trackers)) ?? {
      ...comment.written,
      outdated: true,
    }
    return {
      id,
      ...pathFields(shownKey(workspace.layout, key)),
      line,
      side,
      quote: isConcealed(workspace, key) ? '' : quote,
      outdated,
      text,
      by,
      at,
      status: isOpen(comment) ? 'open' : 'resolved',
      resolvedBy: isOpen(comment) ? undefined : comment.marked?.by,
      sentTo: comment.sentTo,
      imported,
    }
  })
}

export function treeOn({ state }: Workspace, side: Comment['side']): Tree {
  return side === 'old' ? state.base : state.head
}

/** The lines that a diff shows of a file or a symlink. Undefined if it shows none. */
export function linesOf({ store }: Workspace, entry: Entry | undefined): string[] | undefined {
  if (entry?.type === 'link') return splitLines(Buffer.from(entry.target, 'latin1'))
  if (entry?.type !== 'file' || entry.size > MAX_TEXT_BYTES || isPlaceholder(entry)) return undefined
  const bytes = store.read(entry)
  return isText(bytes) ? splitLines(bytes) : undefined
}

/** Where a comment's line is now. `trackers` lets the comments on one version of a file share one comparison. */
function locate(workspace: Workspace, comment: StoredComment, trackers: Trackers): Position & { key: Key } {
  const { side, line, content, checksums } = comment.written
  const { key } = underPresentName(workspace, comment)
  const entry = treeOn(workspace, side).at(key)
  if (!checksums || isConcealed(workspace, key)) return { key, line, outdated: !checksums }
  if (entry?.type === 'file' && entry.content === content) return { key, line, outdated: false }
  const pair = `${side} ${checksums.content} ${key}`
  if (!trackers.has(pair)) {
    const lines = linesOf(workspace, entry)
    const before = (): string[] => workspace.store.readRecord(checksums).toString().split(' ')
    trackers.set(pair, lines && lineTracker(before(), checksumsOf(lines)))
  }
  return { key, ...(trackers.get(pair)?.(line) ?? { line, outdated: true }) }
}

/** A comment's words stay readable if the store has lost what it takes to find the line. `fsck` reports that damage. */
function unlessDamaged<T>(read: () => T): T | undefined {
  try {
    return read()
  } catch (error) {
    if (error instanceof PawlError && error.code === 'damaged') return undefined
    throw error
  }
}
