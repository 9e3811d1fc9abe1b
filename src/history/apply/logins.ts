// Keeps an apply from dropping a login, or sending it to another server. pawl stores no login, so no undo could bring
// one back.
import { shown } from '../../evidence/index.ts'
import { parentOf } from '../../model/paths.ts'
import { losesLogin } from '../../sources/index.ts'
import { revertKeys } from '../../tree/draft.ts'
import { whyLoginStays } from '../../tree/git/offer.ts'
import type { HeldBack } from '../../tree/offer.ts'
import { type Key, same, type Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

/**
 * Takes the changes that would lose a login out of what an apply offers. They stay pending. `merge` returns the host's
 * files with the offered changes.
 */
export function sparingLogins(
  { store, layout, project }: Workspace,
  { base, host, offered }: Record<'base' | 'host' | 'offered', Tree>,
  merge: (offered: Tree) => Tree,
): { tree: Tree; heldBack: HeldBack[] } {
  const changed = (project.rulebook.findings.loginFiles ?? []).filter((key) => !same(base.at(key), offered.at(key)))
  if (changed.length === 0) return { tree: offered, heldBack: [] }
  const merged = merge(offered)
  const lost = changed.filter((key) => losesLogin(store, layout, key, [host, merged]))
  // A directory that goes with the file stays whole, because a repository cut down to its config would be broken.
  const topOf = (key: Key): Key => {
    const parent = parentOf(key)
    return parent === '' || offered.at(parent)?.type === 'dir' ? key : topOf(parent)
  }
  const keys = [...new Set(lost.map(topOf))]
  return {
    tree: revertKeys(offered, base, keys),
    heldBack: keys.map((key) => ({ key, reason: whyLoginStays(shown(layout, key)), isFinal: true })),
  }
}
