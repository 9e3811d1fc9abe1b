// Keeps an apply from dropping a login, or sending it to another server. pawl stores no login, so no undo could bring
// one back.
import { shown } from '../../evidence/index.ts'
import { cli, prose } from '../../model/hints.ts'
import { parentOf } from '../../model/paths.ts'
import { LARGEST_LOGIN_FILE, loginKindOf, losesLogin, readLoginFile } from '../../sources/index.ts'
import type { Blobs } from '../../tree/content.ts'
import { compare } from '../../tree/diff.ts'
import { revertKeys } from '../../tree/draft.ts'
import { readText } from '../../tree/git/directory.ts'
import { whyLoginStays } from '../../tree/git/offer.ts'
import type { Layout } from '../../tree/layout.ts'
import type { HeldBack } from '../../tree/offer.ts'
import { type Entry, type Key, same, type Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

/**
 * Takes the changes that would lose a login out of what an apply offers. They stay pending. `merge` returns the host's
 * files with the offered changes.
 */
export function sparingLogins(
  { store, layout, project, state }: Workspace,
  { base, host, offered }: Record<'base' | 'host' | 'offered', Tree>,
  merge: (offered: Tree) => Tree,
): { tree: Tree; heldBack: HeldBack[] } {
  const loginFiles = project.rulebook.findings.loginFiles ?? []
  const changed = loginFiles.filter((key) => !same(base.at(key), offered.at(key)))
  const merged = changed.length > 0 ? merge(offered) : host
  const lost = changed.filter((key) => losesLogin(store, layout, key, [host, merged]))
  // A directory that goes with the file stays whole, because a repository cut down to its config would be broken.
  const topOf = (key: Key): Key => {
    const parent = parentOf(key)
    return parent === '' || offered.at(parent)?.type === 'dir' ? key : topOf(parent)
  }
  const keys = [...new Set(lost.map(topOf))]
  const heldBack: HeldBack[] = keys.map((key) => ({ key, reason: whyLoginStays(shown(layout, key)), isFinal: true }))
  // An apply of some paths may offer the new file without the deletion of the old one.
  for (const old of loginFiles.filter((key) => lost.includes(key) || (base.at(key) && !state.head.at(key)))) {
    for (const key of movedTo(store, layout, old, [base, offered])) {
      const [from, to] = [shown(layout, loginKindOf(old) === 'git' ? parentOf(old) : old), shown(layout, key)]
      const reason = prose`it has only a placeholder for the login in ${from}; move that here yourself, and drop this copy with ${cli`discard ${to}`}`
      heldBack.push({ key, reason, isFinal: true })
    }
  }
  const held = heldBack.map(({ key }) => key)
  return { tree: revertKeys(offered, base, held), heldBack }
}

/**
 * Finds where a login file was moved to: the files that have gained one of its placeholders. If they reached the host,
 * the user would take the move for done, and delete the only real login.
 */
function movedTo(blobs: Blobs, layout: Layout, old: Key, [base, offered]: [Tree, Tree]): Key[] {
  const placeholders = readLoginFile(layout, old)?.logins.map(({ placeholder }) => placeholder) ?? []
  const hasPlaceholder = (entry: Entry | undefined): boolean => {
    const text = entry?.type === 'file' && entry.size <= LARGEST_LOGIN_FILE ? readText(blobs, entry) : ''
    return placeholders.some((placeholder) => text.includes(placeholder))
  }
  const found: Key[] = []
  compare(base, offered, ({ key, before, after }) => {
    if (key !== old && hasPlaceholder(after) && !hasPlaceholder(before))
      // A Git config moves only with its whole repository.
      found.push(loginKindOf(key) === 'git' && !before ? parentOf(key) : key)
    return after?.type === 'dir'
  })
  return found
}
