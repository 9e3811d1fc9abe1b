import type { Moved } from '../../protocol/api.ts'
import type { MemoryInfo, SOURCES } from '../../protocol/handoff.ts'
import type { Link } from '../link.ts'

export interface NoteOptions {
  /** Give `ingested` for text from outside, which then waits for review. */
  source?: (typeof SOURCES)[number] | undefined
  append?: boolean | undefined
  /** The note that this one replaces, which is then never served. */
  supersedes?: string | undefined
}

/** The notes in a workspace's `.agent/`. */
export class Notes {
  readonly #link: Link

  constructor(link: Link) {
    this.#link = link
  }

  /** Writes a note, stamped with its source. `path` is relative to `.agent/`, such as `memory/build.md`. */
  write(path: string, text: string, options: NoteOptions = {}): Promise<Moved> {
    return this.#link.post('notes', { path, text, ...options })
  }

  /** Moves a file from `.agent/wip/` to `done/` if `check` passes, which is a shell line or the name of a check. */
  promote(path: string, { check }: { check: string }): Promise<Moved> {
    return this.#link.post('notes/promote', { path, check, ...this.#link.checking() })
  }

  /** Lists the notes that are memory, each with whether it is served or waits for review. */
  list(): Promise<MemoryInfo[]> {
    return this.#link.get('memory')
  }

  /** Lets notes that wait for review be served, applied and committed. With no path, all that wait. */
  accept(...paths: string[]): Promise<Moved & { paths: string[] }> {
    return this.#link.post('memory/review', { verdict: 'accept', paths })
  }

  /** Deletes notes that wait for review, or goes back to the user's version. With no path, all that wait. */
  reject(...paths: string[]): Promise<Moved & { paths: string[] }> {
    return this.#link.post('memory/review', { verdict: 'reject', paths })
  }
}
