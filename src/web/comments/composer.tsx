// The field in which a reviewer writes a comment.
import type { ComponentChildren, JSX } from 'preact'
import { useLayoutEffect, useRef } from 'preact/hooks'
import { COMMENT_LENGTH } from '../../protocol/record.ts'
import { type Action, keyOf } from '../actions/action.ts'
import { json } from '../api.ts'
import { followFocus, isConfirmKey } from '../keyboard.ts'
import { Button } from '../parts.tsx'
import { useScene } from '../scene.ts'
import type { Comments } from './comments.ts'
import type { Draft } from './drafts.ts'

interface Props {
  draft: Draft
  comments: Comments
  /** Shown above the field, where the line itself is not. */
  children?: ComponentChildren
}

export function Composer({ draft, comments: { drafts, toFocus, setTyping }, children }: Props): JSX.Element {
  const { workspace, actions } = useScene()
  const [form, field] = [useRef<HTMLFormElement>(null), useRef<HTMLTextAreaElement>(null)]
  useLayoutEffect(() => {
    if (toFocus.current !== draft.key || children) return
    toFocus.current = undefined
    field.current?.focus()
    // The row gets its new height, and the list room to scroll to it, only after this render.
    requestAnimationFrame(() => form.current?.scrollIntoView({ block: 'nearest' }))
  })
  // A field that is removed while it has the focus gets no `blur`.
  useLayoutEffect(() => () => void (field.current === document.activeElement && setTyping(false)), [])

  const { exactPath: path, line, side, quote, text } = draft
  const action: Action = {
    label: 'Comment',
    title: `Comment on ${draft.path}:${line}`,
    seen: `${draft.key} ${text}`,
    workspace: workspace.id,
    async run() {
      await json(`POST /workspaces/${workspace.id}/comments`, { path, line, side, quote, text })
      drafts.drop(draft)
      // The comment takes the draft's place, which says enough. A message could cover the next field.
      return undefined
    },
  }
  const isSending = actions.messages.some(({ key, status }) => key === keyOf(action) && status === 'running')
  const excess = text.trim().length - COMMENT_LENGTH
  const canSend = text.trim() !== '' && excess <= 0 && !isSending
  const leave = (): void => {
    form.current?.closest<HTMLElement>('[tabindex="0"]')?.focus({ preventScroll: true })
    followFocus()
  }
  // Sending what one has just typed is no accident, so this needs no `ActionButton` and no dialog.
  const send = (): void => {
    if (!canSend) return
    leave()
    actions.start(action)
  }
  const cancel = (): void => {
    leave()
    drafts.drop(draft)
  }
  const press = (event: KeyboardEvent): void => {
    if (event.isComposing) return
    if (isConfirmKey(event)) send()
    else if (event.key === 'Escape') (text.trim() ? leave : cancel)()
  }
  return (
    <form ref={form} class="comment composer" onSubmit={(event) => event.preventDefault()}>
      {children}
      <textarea
        ref={field}
        rows={3}
        aria-label={`Your comment on ${side === 'old' ? 'deleted ' : ''}line ${line}`}
        placeholder="Tell the agent what to change"
        value={text}
        readOnly={isSending}
        onInput={(event) => drafts.save({ ...draft, text: event.currentTarget.value })}
        onKeyDown={press}
        onFocus={() => setTyping(true)}
        onBlur={() => setTyping(false)}
      />
      {/* biome-ignore lint/a11y/noStaticElementInteractions: this only keeps the focus in the field during a click. */}
      <footer onMouseDown={(event) => event.preventDefault()}>
        {excess > 0 ? (
          <span class="excess" role="alert">
            Too long by {excess.toLocaleString('en')}: a comment has {COMMENT_LENGTH.toLocaleString('en')} characters at
            most.
          </span>
        ) : (
          <span class="muted">The agent gets it with its next tool result or prompt.</span>
        )}
        <div class="buttons">
          <Button onPress={cancel}>Cancel</Button>
          <button
            type="button"
            class="primary"
            disabled={!canSend}
            title="Key: Ctrl+Enter"
            aria-keyshortcuts="Control+Enter"
            onClick={send}
          >
            {action.label}
          </button>
        </div>
      </footer>
    </form>
  )
}
