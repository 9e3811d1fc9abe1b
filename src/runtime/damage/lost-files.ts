// Finds the files of a workspace's head whose stored copy is damaged, and tells the user how to go on.
import { shown } from '../../evidence/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cli, cliIn, type Prose, prose } from '../../model/hints.ts'
import { abridge } from '../../model/units.ts'
import { unlessDamaged } from '../../store/index.ts'
import { type Key, substance } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { damagedFiles } from './working-files.ts'

/** A hint names at most this many paths. The next hint names the rest. */
const MOST_PATHS = 20

export function discardCommand({ layout, subject }: Workspace, keys: Key[]): Prose {
  const paths = keys.slice(0, MOST_PATHS).map((key) => shown(layout, key).replace(/^-/, './-'))
  return cliIn(subject)`discard ${paths}`
}

/** Refuses, and names the files, if the store cannot give back all that the working files are made from. */
export async function checkNoneLost(workspace: Workspace): Promise<void> {
  const { lost, pending } = await lostFiles(workspace)
  if (lost.length === 0) return
  const paths = lost.map((key) => shown(workspace.layout, key))
  const drop =
    pending.length > 0 ? prose`; if that finds no good copy, go on with ${discardCommand(workspace, pending)}` : ''
  const message = `cannot start ${workspace.name}: the stored copy of ${abridge(paths)} is damaged. Your own files are not affected.`
  throw new PawlError('damaged', message, { hint: prose`mend it with ${cli`fsck --repair`}${drop}`, paths })
}

/** Lists the head's damaged files. A discard helps only with the `pending` ones, since the base has the others too. */
export async function lostFiles(workspace: Workspace): Promise<{ lost: Key[]; pending: Key[] }> {
  const files = (await damagedFiles(workspace)) ?? []
  const pending = files.filter(([key, { content }]) => {
    const original = unlessDamaged(() => workspace.state.base.at(key))
    return !original || substance(original) !== content
  })
  return { lost: files.map(([key]) => key), pending: pending.map(([key]) => key) }
}
