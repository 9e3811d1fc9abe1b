// All of a workspace's comments in one list, which is folded until the reviewer asks for it.
import type { JSX } from 'preact'
import { useLayoutEffect, useRef, useState } from 'preact/hooks'
import { printable } from '../../model/text.ts'
import { count } from '../../model/units.ts'
import type { Change } from '../../protocol/api.ts'
import type { Comment } from '../../protocol/record.ts'
import type { Target } from '../changes/target.ts'
import { useKeys } from '../keyboard.ts'
import { Name } from '../parts.tsx'
import { CommentCard, Quote } from './card.tsx'
import type { Comments } from './comments.ts'
import { Composer } from './composer.tsx'
import { isIn, isOn } from './in-diff.tsx'

interface Props {
  comments: Comments
  pending: Change[]
  /** Shows a comment's line in the diff. */
  onGo(target: Target): void
}

export function CommentList({ comments, pending, onGo }: Props): JSX.Element | null {
  const { open, resolved, error } = comments
  const [isShown, setShown] = useState(false)
  const list = useRef<HTMLDivElement>(null)
  const drafts = comments.drafts.all
  const summary = [
    open.length > 0 && count(open.length, 'open comment'),
    resolved.length > 0 &&
      (open.length > 0 ? `${resolved.length} resolved` : count(resolved.length, 'resolved comment')),
    drafts.length > 0 && count(drafts.length, 'unsent draft'),
    error && error.code !== 'unavailable' && `cannot load the comments: ${printable(error.message)}`,
  ].filter(Boolean)
  useKeys({ C: summary.length > 0 && (() => setShown(!isShown)) })
  useLayoutEffect(() => list.current?.focus(), [isShown])
  if (summary.length === 0) return null
  const placeOf = (comment: Comment): JSX.Element => {
    const name = <Name of={`${comment.path}:${comment.line}`} />
    const change = pending.find((each) => isIn(comment, each))
    if (!change) return name
    const go = (): void => {
      setShown(false)
      onGo({ change, isLine: (line) => isOn(comment, line) })
    }
    return (
      <button type="button" class="place" onClick={go}>
        {name}
      </button>
    )
  }
  const reachable: object = { role: 'group', tabIndex: 0, 'aria-label': 'Comments' }
  return (
    <div class="comment-list">
      <button
        type="button"
        class="toggle"
        title="Key: Shift+C"
        aria-keyshortcuts="Shift+C"
        aria-expanded={isShown}
        onClick={() => setShown(!isShown)}
      >
        <span aria-hidden="true">{isShown ? '▾' : '▸'}</span> {summary.join(' · ')}
      </button>
      {isShown && (
        <div ref={list} class="comments" {...reachable}>
          {drafts.map((draft) => (
            <Composer key={draft.key} draft={draft} comments={comments}>
              <Name of={`${draft.path}:${draft.line}`} />
              <Quote text={draft.quote} />
            </Composer>
          ))}
          {[...open, ...resolved].map((comment) => (
            <CommentCard key={comment.id} comment={comment}>
              {placeOf(comment)}
            </CommentCard>
          ))}
        </div>
      )}
    </div>
  )
}
