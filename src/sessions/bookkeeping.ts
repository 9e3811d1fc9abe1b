// An agent's bookkeeping is never applied, so the workspace's copy of such a file would hide the host's for good.

import { absenceIn, ruleFor } from '../access/index.ts'
import { type BytePath, below } from '../model/paths.ts'
import { isRestricted } from '../model/rules.ts'
import { Focus } from '../model/scan-result.ts'
import { commitAndCheckOut, lookOutside, unstoredKeys, whileHeld } from '../runtime/index.ts'
import { keysOf, listChanges } from '../tree/changes.ts'
import { graft } from '../tree/draft.ts'
import { isOutside, keyOf, OUTSIDE, pathOf } from '../tree/layout.ts'
import { unitKeys } from '../tree/sqlite/unit.ts'
import { type Key, same, type Tree } from '../tree/tree.ts'
import { type Locked, Transaction } from '../workspace/index.ts'

/**
 * Takes the host's version of each scratch file that both sides have changed, among the paths that start with one of
 * `own`. Call before a session starts, once its rules are in force. No step is logged.
 */
export async function renewBookkeeping(workspace: Locked, own: BytePath[]): Promise<void> {
  if ((await findRenewed(workspace, own)).keys.length === 0) return
  await whileHeld(workspace, async () => {
    const { keys, host } = await findRenewed(workspace, own)
    const { base, head } = workspace.state
    const transaction = new Transaction(workspace)
    transaction.state = { base: graft(base, host, keys), head: graft(head, host, keys) }
    await commitAndCheckOut(workspace, transaction)
  })
}

async function findRenewed(workspace: Locked, own: BytePath[]): Promise<{ keys: Key[]; host: Tree }> {
  const { store, layout, scratch } = workspace
  const { base, head } = workspace.state
  const roots = own.map((path) => keyOf(layout, path.replace(/\/$/, ''))).filter(isOutside)
  const [isAbsent, unstored] = [absenceIn(workspace), unstoredKeys(workspace)]
  const isShown = (path: BytePath): boolean => !isAbsent(path) && !isRestricted(ruleFor(workspace, path)?.rule)
  // One file of a database must not be replaced without the others.
  const standsAlone = (key: Key): boolean => unitKeys(key, [base, head], store).length <= 1 && !unstored.includes(key)
  const written = listChanges(base, graft(base, head, roots))
    .flatMap(keysOf)
    .filter(
      (key) => head.at(key)?.type !== 'dir' && scratch.has(key) && isShown(pathOf(layout, key)) && standsAlone(key),
    )
  const focus = new Focus()
  for (const key of written) focus.add(below(key, OUTSIDE), false)
  const host = await lookOutside(store, base, focus)
  return { keys: written.filter((key) => host.at(key)?.type !== 'dir' && !same(base.at(key), host.at(key))), host }
}
