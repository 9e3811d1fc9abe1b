// Works out which files `setup:` read, and digests them to tell whether they have changed.

import { statSync } from 'node:fs'
import { only, StepReader } from '../../evidence/index.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, isWithin, native, parentOf } from '../../model/paths.ts'
import { NOT_THE_HOSTS } from '../../review/index.ts'
import { sha256 } from '../../tree/content.ts'
import { fromShown, isOutside, keyOf, PROJECT } from '../../tree/layout.ts'
import type { Entry, Key, Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

export interface Inputs {
  /**
   * The paths that were opened or looked for. Null if not all reads were recorded, and then the whole project counts.
   */
  keys: Key[] | null
  listed: Key[]
  /** Programs and settings outside the project. */
  host: BytePath[]
}

/** Returns what `steps` read, except what they made themselves. `before` and `after` are the heads around the steps. */
export function inputsOf(workspace: Workspace, steps: number[], before: Tree, after: Tree): Inputs {
  const { log, layout } = workspace
  const events = steps.flatMap((step) => log.ofStep(step))
  if (workspace.policy.record !== 'all' || only(events, 'observed').some(({ dropped }) => dropped))
    return { keys: null, listed: [], host: [] }
  const [keys, listed, host] = [new Set<Key>(), new Set<Key>(), new Set<BytePath>()]
  for (const { op, path: shown } of new StepReader(workspace).effectRows(events)) {
    if (op !== 'read' && op !== 'exec' && op !== 'list') continue
    const path = fromShown(layout, shown)
    const key = keyOf(layout, path)
    const [old, now] = [before.at(key), after.at(key)]
    if (isOutside(key)) {
      if (op !== 'list' && !now && workspace.engine.usesHostSystem && !NOT_THE_HOSTS.some((own) => isWithin(path, own)))
        host.add(path)
    } else if (op === 'list') {
      if (old && now) listed.add(key)
    } else keys.add(key)
  }
  // Nothing below a directory that the setup made, such as node_modules, is an input, not even a missing name.
  const isOwn = (key: Key): boolean =>
    key !== '' && !before.at(key) && (after.at(key) !== undefined || isOwn(parentOf(key)))
  return { keys: [...keys].filter((key) => !isOwn(key)), listed: [...listed], host: [...host] }
}

/** Digests the inputs as `tree` has them. File times do not count. */
export function digestIn(tree: Tree, { keys, listed }: Inputs): string {
  if (keys === null)
    return sha256(
      JSON.stringify(
        [...tree.subtree(PROJECT).entries].flatMap(([name, entry]) =>
          name === '.git' ? [] : [name, entry.type === 'dir' ? entry.tree.digest : describe(entry)],
        ),
      ),
    )
  const names = listed.map((key) => [...tree.subtree(key).entries.keys()].sort())
  return sha256(JSON.stringify([keys.map((key) => describe(tree.at(key))), names]))
}

export function digestOnHost({ host }: Inputs): string {
  const stamps = host.map((path) => {
    const stats = tolerate([...VANISHED, 'EACCES', 'ENAMETOOLONG'], () =>
      statSync(native(path), { throwIfNoEntry: false }),
    )
    return stats?.isFile() ? `${stats.size} ${stats.mtimeMs}` : ''
  })
  return sha256(stamps.join())
}

function describe(entry: Entry | undefined): string {
  return entry?.type === 'file'
    ? `${entry.mode} ${entry.content}`
    : entry?.type === 'link'
      ? entry.target
      : (entry?.type ?? '')
}
