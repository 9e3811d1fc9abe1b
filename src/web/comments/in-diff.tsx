// Puts comments and drafts into the list of files and into a file's diff.
import type { JSX } from 'preact'
import { useMemo } from 'preact/hooks'
import { count } from '../../model/units.ts'
import type { Change } from '../../protocol/api.ts'
import { COMMENT_LENGTH, type Comment } from '../../protocol/record.ts'
import { type Entry, pathsOf } from '../changes/entries.ts'
import { type Line, parsePatch } from '../changes/lines.ts'
import type { PatchSlots } from '../changes/patch.tsx'
import { CommentCard } from './card.tsx'
import type { Comments } from './comments.ts'
import { Composer } from './composer.tsx'
import type { Draft } from './drafts.ts'

type Place = Pick<Comment, 'path' | 'side' | 'line'>

export function isIn({ path, side }: Place, change: Change | undefined): boolean {
  return path === (side === 'old' ? (change?.from ?? change?.path) : change?.path)
}

export function isOn({ side, line }: Place, { before, after }: Line): boolean {
  return line === (side === 'old' ? before : after)
}

/** The slots that show a file's open comments and drafts below their lines, and that let a reviewer start a draft. */
export function commentSlots(comments: Comments, entry: Entry, mayReview: boolean): PatchSlots {
  const { change } = entry
  const open = comments.open.filter((comment) => isIn(comment, change))
  const drafts = comments.drafts.all.filter((draft) => isIn(draft, change))
  // A draft does not follow its line. Once another line has that number, it is only in the list of comments.
  const draftOn = (line: Line): Draft | undefined =>
    drafts.find((draft) => isOn(draft, line) && draft.quote === quoteOf(line))
  const start = (line: Line): void => {
    const draft = draftOn(line) ?? blankDraft(entry, line)
    comments.toFocus.current = draft.key
    comments.drafts.save(draft)
  }
  return {
    onComment: mayReview && !entry.path.startsWith('/') ? start : undefined,
    belowLine(line) {
      const [here, draft] = [open.filter((comment) => isOn(comment, line)), draftOn(line)]
      if (here.length === 0 && !draft) return undefined
      return (
        <div class="comments below-line">
          {here.map((comment) => (
            <CommentCard key={comment.id} comment={comment} />
          ))}
          {draft && <Composer key={draft.key} draft={draft} comments={comments} />}
        </div>
      )
    },
  }
}

/** A file's open comments on lines that its diff does not show, as after their hunk was applied. */
export function CommentsOutsideDiff(props: { comments: Comments; entry: Entry; patch: string }): JSX.Element | null {
  const { comments, entry, patch } = props
  const own = comments.open.filter((comment) => isIn(comment, entry.change))
  const lines = useMemo(() => (own.length > 0 ? parsePatch(patch).lines : []), [patch, own.length > 0])
  const outside = own.filter((comment) => !lines.some((line) => isOn(comment, line)))
  if (outside.length === 0) return null
  return (
    <div class="comments outside-diff">
      {outside.map((comment) => (
        <CommentCard key={comment.id} comment={comment}>
          <code>line {comment.line}</code>
        </CommentCard>
      ))}
    </div>
  )
}

/** The number of open comments on a file or in a folded directory, for its row. */
export function CommentCount({ comments, entry }: { comments: Comments; entry: Entry }): JSX.Element | null {
  const { change, folder } = entry
  const number = useMemo(() => {
    const paths = new Set(comments.open.length > 0 ? folder?.changes.map(({ path }) => path) : [])
    return comments.open.filter((comment) => isIn(comment, change) || paths.has(comment.path)).length
  }, [entry, comments.open])
  if (number === 0) return null
  return (
    <span class="comment-count" role="img" aria-label={count(number, 'open comment')}>
      {number}
    </span>
  )
}

/** The daemon keeps less of a line than this. It gets more, so that it can redact a secret which its cut would split. */
function quoteOf({ text }: Line): string {
  // The daemon reads a byte that is not UTF-8 as U+FFFD.
  return text.slice(0, COMMENT_LENGTH).replace(/\p{Cs}/gu, '\ufffd')
}

function blankDraft(entry: Entry, line: Line): Draft {
  const [exactPath = '', exactFrom = exactPath] = pathsOf(entry)
  const place =
    line.after === undefined
      ? ({ side: 'old', line: line.before ?? 1, path: entry.change?.from ?? entry.path, exactPath: exactFrom } as const)
      : ({ side: 'new', line: line.after, path: entry.path, exactPath } as const)
  const quote = quoteOf(line)
  return { ...place, key: JSON.stringify([place, quote]), quote, text: '' }
}
