// Says what the user can do about damage that has no good copy. Each command names the workspace that it means.

import { join } from 'node:path'
import { cli, type Hint, joinHints, prose } from '../../model/hints.ts'
import { address, worded } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import { discardCommand, lostFiles } from '../../runtime/index.ts'
import type { Registry } from '../../workspace/index.ts'
import { type Checkable, type Damage, labelOf, labelOfTemplate } from './checker.ts'

/** Gives a notice for each workspace that is still damaged after a repair. */
export async function adviceOnLosses(registry: Registry, damage: Damage): Promise<Notice[]> {
  const notices: Notice[] = []
  const live = registry.all()
  for (const workspace of live) {
    const { pending } = damage.contents.size > 0 ? await lostFiles(workspace) : { pending: [] }
    if (pending.length === 0 && !damage.workspaces.includes(workspace)) continue
    const { snapshot, source } = workspace.project
    const ways = [
      pending.length > 0 && prose`drop the lost files with ${discardCommand(workspace, pending)}`,
      pending.length === 0 &&
        snapshot &&
        damage.contents.size > 0 &&
        prose`if a lost file came from the host, take its present version with ${cli`sync`}`,
      prose`to be rid of the damage, save what you trust${source.writer ? prose` with ${cli`apply PATH`}` : ''} and delete the workspace with ${cli`rm ${workspace.name} --force --forget`}`,
    ]
    notices.push(stillDamaged(workspace, joinHints(ways, '; ')))
  }
  for (const removed of damage.workspaces.filter(({ id }) => !registry.has(id)))
    notices.push(
      stillDamaged(
        removed,
        prose`if you no longer need it, erase it with ${cli`rm ${removed.name}@${removed.id} --forget`}`,
      ),
    )
  for (const template of damage.templates)
    notices.push(
      worded({
        code: 'damaged',
        message: `${labelOfTemplate(template)} is still damaged`,
        hint: prose`its tenant can save it again, or remove it with ${cli`template rm ${template.name}`}`,
      }),
    )
  return notices
}

/**
 * Reports logs that were sealed with another key. A store that lost its key makes a new one, so this is how that shows.
 */
export function otherKeyNotice(home: string): Notice {
  return worded({
    code: 'other-signing-key',
    message: `${join(home, 'signing.key')} is not the key that sealed these logs, so nothing vouches for them. That does not harm the workspaces' files.`,
    hint: prose`run ${cli`daemon stop`}, and put the original signing.key back in its place`,
  })
}

/** Builds the notice for a damaged workspace. `fsck` covers all projects, so the hint's commands name the project. */
function stillDamaged(workspace: Checkable, hint: Hint): Notice {
  const subject = { project: workspace.info.project, workspace: workspace.name }
  return worded({ code: 'damaged', message: `${labelOf(workspace)} is still damaged`, hint: address(hint, subject) })
}
