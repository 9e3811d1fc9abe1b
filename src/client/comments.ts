import type { Comment, NewComment } from '../protocol/record.ts'
import type { Link } from './link.ts'

/** A reviewer's comments on lines of one workspace's files. */
export class Comments {
  readonly #link: Link

  constructor(link: Link) {
    this.#link = link
  }

  /** Lists the open comments, oldest first, or every one with `all`. */
  list(options: { all?: boolean | undefined } = {}): Promise<Comment[]> {
    return this.#link.get('comments', options)
  }

  /** Comments on a line. A running agent gets it with its next tool result or prompt, and a new one in its briefing. */
  add(comment: NewComment): Promise<Comment> {
    return this.#link.post('comments', comment)
  }

  /** Resolves comments, so that agents are no longer given them. */
  resolve(...ids: number[]): Promise<Comment[]> {
    return this.#link.post('comments/resolve', { ids })
  }

  /** Opens resolved comments again. Agents are given them anew. */
  reopen(...ids: number[]): Promise<Comment[]> {
    return this.#link.post('comments/reopen', { ids })
  }
}
