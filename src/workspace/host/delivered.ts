// What an apply brought to the host came from a workspace. So it is no secret from workspaces, and no reason to show them more.
import { type BytePath, below, child, isWithin } from '../../model/paths.ts'
import type { Findings } from '../../policy/paths.ts'
import { holdsSecret, kindOfFile, LARGEST_KEY_FILE } from '../../policy/secret-files.ts'
import { unlessGone } from '../../tree/content.ts'
import { compare } from '../../tree/diff.ts'
import { isOutside, PROJECT, pathOf } from '../../tree/layout.ts'
import type { Tree } from '../../tree/tree.ts'
import { referencesOutOf } from '../rules/home/references.ts'
import type { Workspace } from '../workspace.ts'

const MOST_REMEMBERED = 500

/** Call when the host is about to go from `before` to `after`. */
export function noteDelivered({ store, layout, project: { rulebook } }: Workspace, before: Tree, after: Tree): void {
  const { home } = rulebook.places
  const [secrets, inHome]: [[BytePath, string][], BytePath[]] = [[], []]
  compare(before, after, ({ key, before: old, after: entry }) => {
    const path = isOutside(key) ? pathOf(layout, key) : below(key, PROJECT)
    if (isOutside(key) && !old && entry && isWithin(path, home)) {
      // A tool on the host may later keep its login in a new dot directory, so only the files there count.
      if (entry.type === 'dir' && child('/', below(path, home)).includes('/.')) return true
      inHome.push(path)
      return false
    }
    const kind = isWithin(key, PROJECT) && entry?.type === 'file' && entry.size <= LARGEST_KEY_FILE && kindOfFile(path)
    if (!kind || entry?.type !== 'file') return true
    if (kind !== 'unknown' || holdsSecret(path, unlessGone(() => store.read(entry).toString('latin1')) ?? ''))
      secrets.push([path, entry.content])
    return false
  })
  const declaredIn = (tree: Tree): BytePath[] =>
    referencesOutOf(store, tree.subtree(PROJECT)).flatMap(({ kind, path }) => (kind === 'dependency' ? path : []))
  const known = declaredIn(before)
  const declared = declaredIn(after).filter((path) => !known.includes(path))
  if (secrets.length + inHome.length + declared.length === 0) return

  const earlier = rulebook.findings.delivered
  const latest = <T>(old: T[] = [], fresh: T[]): T[] => [...new Set([...old, ...fresh])].slice(-MOST_REMEMBERED)
  const delivered: Findings['delivered'] = {
    secrets: latest(earlier?.secrets, secrets),
    inHome: latest(earlier?.inHome, inHome),
    dependencies: [...new Set([...(earlier?.dependencies ?? []), ...declared])],
  }
  rulebook.update({ delivered })
}
