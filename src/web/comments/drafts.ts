// Comments that are being written. They are kept in `sessionStorage`, so that neither another view nor a reload loses one.
import { useState } from 'preact/hooks'
import type { Comment } from '../../protocol/record.ts'

export interface Draft extends Pick<Comment, 'path' | 'side' | 'line' | 'quote' | 'text'> {
  key: string
  /** The path in the API's form, which differs from `path` if it is not UTF-8. */
  exactPath: string
}

export interface Drafts {
  all: Draft[]
  /** Adds a draft, or replaces the one with its key. Other drafts that are still empty are dropped. */
  save(draft: Draft): void
  drop(draft: Draft): void
}

export function useDrafts(workspace: number): Drafts {
  const item = `pawl drafts ${workspace}`
  const read = (): Draft[] => JSON.parse(sessionStorage.getItem(item) ?? '[]')
  const [all, setAll] = useState(read)
  const store = (next: Draft[]): void => {
    sessionStorage.setItem(item, JSON.stringify(next))
    setAll(next)
  }
  return {
    all,
    save(draft) {
      const stored = read().filter(({ key, text }) => key === draft.key || text.trim() !== '')
      const at = stored.findIndex(({ key }) => key === draft.key)
      store(at < 0 ? [...stored, draft] : stored.with(at, draft))
    },
    drop: ({ key }) => store(read().filter((each) => each.key !== key)),
  }
}
