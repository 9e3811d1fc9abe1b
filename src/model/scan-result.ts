// The result of scanning a real directory, and the edits to make in one. Both pass between processes as JSON.
import type { DirMetadata, FileMetadata, LinkMetadata, Metadata } from './metadata.ts'
import { type BytePath, segments } from './paths.ts'

export interface DirScanResult extends DirMetadata {
  /** `null` for a name that was looked for and is absent. */
  children: [BytePath, ScanResult | null][]
  /** Whether `children` lists every name in the directory, and not only those in the scan's `Focus`. */
  complete: boolean
  /** Set for a directory in an overlay's upper layer that hides the same directory in the lower layers. */
  opaque?: boolean
  /** Set if the contents are unknown, because listing the directory was denied or it lies at the depth limit. */
  unreadable?: boolean
}

export type ScanResult = FileMetadata | LinkMetadata | DirScanResult | { type: 'whiteout' }

/** The paths that a scan should visit, as a tree of names. Everything below a `deep` node is visited. */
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

/**
 * One action on a real directory. A file is sent as a series of `write`s, and `place` then puts it at its path.
 * `settle` sets the metadata of an existing entry.
 */
export type Edit =
  | { op: 'unlink' | 'rmdir' | 'whiteout' | 'mkdir'; path: BytePath }
  /** Deletes whatever is at the path, with all that is below it. */
  | { op: 'erase'; path: BytePath }
  | { op: 'write'; path: BytePath; offset: number; length: number }
  | { op: 'place'; path: BytePath; metadata: FileMetadata | LinkMetadata }
  | { op: 'settle'; path: BytePath; metadata: Metadata }
