// Tells a person's saves from the output of programs, by the path that changed on the host.

import { below, child, parentOf, segments } from '../../model/paths.ts'
import { isInGit } from '../../tree/git/directory.ts'
import { ignoredIn } from '../../tree/ignore.ts'
import { PROJECT } from '../../tree/layout.ts'
import type { Key } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import type { ChangeKind } from './pace.ts'

/** The files that Git rewrites when it only reads or prepares, as when an editor asks for the status. */
const GIT_HOUSEKEEPING = /\.lock$|\/(index|FETCH_HEAD)$|\/(objects|fsmonitor--daemon)(\/|$)/
/** Logs, and the swap files of Vim. */
const OUTPUT_FILE = /\.log$|\/\.[^/]*\.sw[a-p]$/

export type Classifier = (key: Key, isOpen: boolean) => [source: string, kind: ChangeKind] | undefined

/** Returns a function that gives a change's source and kind, or undefined if the change is no reason for a sync. */
export function classifierFor({ store, layout, state: { base } }: Workspace): Classifier {
  const isIgnored = ignoredIn(store, layout, base)
  return (key, isOpen) => {
    if (isInGit(`${key}/`)) return GIT_HOUSEKEEPING.test(key) ? undefined : ['Git', 'output']
    let directory = ''
    for (const name of segments(below(key, PROJECT)).slice(0, -1)) {
      directory = child(directory, name)
      if (isIgnored(directory, true)) return [child(PROJECT, directory), 'output']
    }
    if (OUTPUT_FILE.test(key)) return [key, 'output']
    // New files count with their directory, because a program may never use a name twice.
    return [base.at(key) ? key : `${parentOf(key)}/`, isOpen ? 'output' : 'save']
  }
}
