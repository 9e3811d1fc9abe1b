// Tells whoever ran a command that it made files from a damaged file of the snapshot.

import { cli, cliIn, prose } from '../../model/hints.ts'
import { type BytePath, readable } from '../../model/paths.ts'
import { abridge } from '../../model/units.ts'
import { worded } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import type { Tag } from '../../protocol/supervisor.ts'
import type { Key } from '../../tree/tree.ts'
import type { Running, WorkingCopy, Workspace } from '../../workspace/index.ts'
import { discardCommand } from './lost-files.ts'

/** A file that was marked as suspect, with the damaged file that it was made from. */
export interface Marked {
  key: Key
  cause: BytePath
}

const warnings = new WeakMap<Running, Notice[]>()

/**
 * Attaches a warning to the result of the command `tag`. The warning is also queued for the next verb, in case nobody
 * reads that result.
 */
export function warnOfDamage(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  tag: Tag | undefined,
  files: Marked[],
): void {
  const run = tag === undefined ? undefined : workingCopy.steps.runs.get(tag)
  // The writes of a shell, an agent or a background process go into steps that have no number yet.
  const wayBack =
    run?.ending && !run.hasParts && !run.isLongLived
      ? prose`take step ${tag} back with ${cliIn(workspace.subject)`undo ${tag}`}`
      : prose`drop what was made with ${discardCommand(
          workspace,
          files.map(({ key }) => key),
        )}`
  const causes = new Set(files.map(({ cause }) => readable(cause)))
  const warning = worded({
    code: 'damaged',
    message: `the snapshot's copy of ${abridge([...causes])} is damaged, so what was made from it cannot be applied`,
    hint: prose`mend it with ${cli`fsck --repair`}, ${wayBack}, and run the command again`,
  })
  workspace.pendingNotices.push(warning)
  if (run) warnings.set(run, [...(warnings.get(run) ?? []), warning])
}

/** Gives the warnings about a command that has ended, and takes them out of the queue for the next verb. */
export function takeDamageWarnings({ pendingNotices }: Workspace, run: Running): Notice[] {
  const own = warnings.get(run) ?? []
  for (const warning of own)
    if (pendingNotices.includes(warning)) pendingNotices.splice(pendingNotices.indexOf(warning), 1)
  return own
}
