// Tells a person's saves from the output of programs, by the path that changed on the host.

import { PawlError } from '../../model/errors.ts'
import { below, child, parentOf, segments } from '../../model/paths.ts'
import { KiB } from '../../model/units.ts'
import { isInGit } from '../../tree/git/directory.ts'
import { ignoredIn } from '../../tree/ignore.ts'
import { PROJECT } from '../../tree/layout.ts'
import { isText } from '../../tree/lines.ts'
import type { Key } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import type { ChangeKind } from './pace.ts'

/** The files that Git rewrites when it only reads or prepares, as when an editor asks for the status. */
const GIT_HOUSEKEEPING = /\.lock$|\/(index|FETCH_HEAD)$|\/(objects|fsmonitor--daemon)(\/|$)/
/** Logs, and the swap files of Vim. */
const OUTPUT_FILE = /\.log$|\/\.[^/]*\.sw[a-p]$/
/** Other text files that programs keep writing. */
const RECORD_FILE = /\.(out|err|output|stdout|stderr|jsonl|ndjson|csv|tsv|pid|lock|log\.\d+)$|\/logs?\//
/** An editor's save touches a few names at most: the file, a backup and a temporary file. */
const MOST_NAMES_OF_A_SAVE = 8
const LARGEST_EDITED = 256 * KiB

export type Classifier = (key: Key, isOpen: boolean) => [source: string, kind: ChangeKind] | undefined

/**
 * Returns a function that gives a change's source and kind, or undefined if the change is no reason for a sync. `count`
 * is how many paths changed in the same moment.
 */
export function classifierFor({ store, layout, state: { base } }: Workspace, count: number): Classifier {
  const isIgnored = ignoredIn(store, layout, base)
  // People also edit files in ignored directories, and some editors keep their file open.
  const looksEdited = (key: Key): boolean => {
    const entry = count > MOST_NAMES_OF_A_SAVE || RECORD_FILE.test(key) ? undefined : base.at(key)
    if (entry?.type !== 'file' || entry.size > LARGEST_EDITED) return false
    try {
      return isText(store.read(entry))
    } catch (error) {
      // A content that is lost is for the sync to report.
      if (error instanceof PawlError) return false
      throw error
    }
  }
  return (key, isOpen) => {
    if (isInGit(`${key}/`)) return GIT_HOUSEKEEPING.test(key) ? undefined : ['Git', 'output']
    let directory = ''
    for (const name of segments(below(key, PROJECT)).slice(0, -1)) {
      directory = child(directory, name)
      if (!isIgnored(directory, true)) continue
      const source = child(PROJECT, directory)
      return !OUTPUT_FILE.test(key) && looksEdited(key) ? [`${source}/*`, 'save'] : [source, 'output']
    }
    if (OUTPUT_FILE.test(key)) return [key, 'output']
    // New files count with their directory, because a program may never use a name twice.
    return [base.at(key) ? key : `${parentOf(key)}/`, isOpen && !looksEdited(key) ? 'output' : 'save']
  }
}
