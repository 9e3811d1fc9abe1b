// What the Review tab knows of a workspace's comments.
import { useMemo, useRef, useState } from 'preact/hooks'
import type { PawlError } from '../../model/errors.ts'
import type { Comment, ReviewSummary } from '../../protocol/record.ts'
import { json } from '../api.ts'
import { useLoad } from '../hooks.ts'
import { useScene } from '../scene.ts'
import { type Drafts, useDrafts } from './drafts.ts'

const NONE: Comment[] = []

export interface Comments {
  open: Comment[]
  resolved: Comment[]
  /** Why the comments could not be loaded. */
  error: PawlError | undefined
  drafts: Drafts
  /** Holds the key of the draft whose field is to take the focus when it is next rendered. */
  toFocus: { current: string | undefined }
  setTyping(isTyping: boolean): void
}

/**
 * Loads the comments, and returns them with the review summary to show. Both stay as they are while the reviewer types
 * a comment, or a working agent would move the line from under the field.
 */
export function useComments(latest: ReviewSummary): [Comments, ReviewSummary] {
  const { workspace, version } = useScene()
  const base = `/workspaces/${workspace.id}` as const
  const loaded = useLoad(base, `${version} ${latest.state}`, () => json(`GET ${base}/comments`, { all: true }))
  const [drafts, toFocus] = [useDrafts(workspace.id), useRef<string | undefined>(undefined)]
  const [isTyping, setTyping] = useState(false)
  const shown = useRef({ all: NONE, standing: latest })
  if (!isTyping) shown.current = { all: loaded.value ?? NONE, standing: latest }
  const { all, standing } = shown.current
  const withStatus = (wanted: Comment['status']): Comment[] => all.filter(({ status }) => status === wanted)
  const [open, resolved] = useMemo(() => [withStatus('open'), withStatus('resolved')] as const, [all])
  return [{ open, resolved, error: loaded.error, drafts, toFocus, setTyping }, standing]
}
