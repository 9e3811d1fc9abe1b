// The parts of the user's home directory that a workspace has. Everything that is not listed is absent.
import type { BytePath } from '../model/paths.ts'

export interface HomeEntry {
  path: BytePath
  /**
   * `shown` is the host's file, link or whole directory. `bare` is a directory with only the entries that are listed
   * below it. `closed` is an empty file or directory that serves as a gate's mount point.
   */
  kind: 'shown' | 'bare' | 'closed'
  /** For a file of settings, the content that the daemon found free of secrets. */
  text?: BytePath | undefined
  /** A `shown` file or directory is mounted read-only, in place of a copy or a writable overlay. */
  isReadOnly?: boolean | undefined
}

export interface HomePlan {
  path: BytePath
  /** Parents first. */
  entries: HomeEntry[]
}
