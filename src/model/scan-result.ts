// What a look at a real directory reports, and what to do to one. Both cross process boundaries as JSON.
import type { DirMetadata, FileMetadata, LinkMetadata, Metadata } from './metadata.ts'
import { type BytePath, segments } from './paths.ts'

export interface DirScanResult extends DirMetadata {
  /** `null` for a name that was looked for and is absent. */
  children: [BytePath, ScanResult | null][]
  /** `children` holds every name, and not only those in focus. */
  complete: boolean
  /** In an overlay's upper directory: it hides the directory beneath it. */
  opaque?: boolean
  /** What it holds is not known: it may not be listed, or lies at the limit of depth. */
  unreadable?: boolean
}

export type ScanResult = FileMetadata | LinkMetadata | DirScanResult | { type: 'whiteout' }

/** The paths that are worth a look. Below a `deep` one, everything is. */
export class Focus {
  deep = false
  isEmpty = true
  readonly children = new Map<BytePath, Focus>()

  static everything(): Focus {
    return new Focus().add('', true)
  }

  add(path: BytePath, deep: boolean): this {
    this.isEmpty = false
    let focus: Focus = this
    for (const name of segments(path)) {
      const next = focus.children.get(name) ?? new Focus()
      focus.children.set(name, next)
      focus = next
    }
    focus.deep ||= deep
    return this
  }
}

/** One action on a real directory. A file arrives as `write`s, and takes its place at `place`. */
export type Edit =
  | { op: 'unlink' | 'rmdir' | 'whiteout' | 'mkdir'; path: BytePath }
  /** Deletes whatever is at the path, with all that is below it. */
  | { op: 'erase'; path: BytePath }
  | { op: 'write'; path: BytePath; offset: number; length: number }
  | { op: 'place'; path: BytePath; metadata: FileMetadata | LinkMetadata }
  | { op: 'settle'; path: BytePath; metadata: Metadata }
