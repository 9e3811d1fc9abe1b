// One comment: who wrote it, whether an agent has it, and the button that resolves or reopens it.
import type { ComponentChildren, JSX } from 'preact'
import { oneLine, printable, tidyText } from '../../model/text.ts'
import type { Comment } from '../../protocol/record.ts'
import type { Action } from '../actions/action.ts'
import { ActionButton } from '../actions/button.tsx'
import { json } from '../api.ts'
import { Badge, When } from '../parts.tsx'
import { useScene } from '../scene.ts'

/** `children` say where the comment is, for a card that is not below its line. */
export function CommentCard({ comment, children }: { comment: Comment; children?: ComponentChildren }): JSX.Element {
  const { workspace } = useScene()
  const { id, by, at, text, quote, outdated, status } = comment
  return (
    <article class={`comment ${status}`} aria-label={`Comment ${id}`}>
      <header>
        <div class="about">
          {children}
          <strong>{printable(by)}</strong>
          <span class="muted">
            comment {id} · <When at={at} />
          </span>
          {outdated && <Badge tone="doubt">line has changed</Badge>}
          <Standing comment={comment} />
        </div>
        <ActionButton needs="mayReview" action={statusAction(workspace.id, comment)} />
      </header>
      {(outdated || children) && <Quote text={quote} />}
      <p>{printable(tidyText(text), '\n\t')}</p>
    </article>
  )
}

export function Quote({ text }: { text: string }): JSX.Element | null {
  return text.trim() ? <blockquote>{oneLine(text, 200)}</blockquote> : null
}

function Standing({ comment: { resolvedBy, imported, sentTo } }: { comment: Comment }): JSX.Element {
  const session = sentTo.at(-1)
  if (resolvedBy) return <Badge tone="good">resolved by {printable(resolvedBy)}</Badge>
  if (imported) return <Badge tone="doubt">imported, so not sent to agents</Badge>
  return session ? <Badge tone="live">sent to {printable(session)}</Badge> : <Badge>waits for an agent</Badge>
}

function statusAction(workspace: number, { id, status, text }: Comment): Action {
  const [label, verb, done] =
    status === 'open' ? (['Resolve', 'resolve', 'Resolved'] as const) : (['Reopen', 'reopen', 'Reopened'] as const)
  return {
    label,
    title: `${label} comment ${id}`,
    seen: status,
    workspace,
    details: <p>{oneLine(text, 300)}</p>,
    async run() {
      await json(`POST /workspaces/${workspace}/comments/${verb}`, { ids: [id] })
      return { text: `${done} comment ${id}` }
    },
  }
}
