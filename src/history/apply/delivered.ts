// Remembers what an apply delivered to the host. A delivered file came from a workspace, so it need not be closed as a
// secret, and a delivered dependency must not make pawl show workspaces more of the host.
import { type BytePath, below, isWithin } from '../../model/paths.ts'
import type { Findings } from '../../policy/paths.ts'
import { holdsSecret, kindOfFile, LARGEST_KEY_FILE } from '../../policy/secret-files.ts'
import { referencesOutOf } from '../../sources/index.ts'
import { unlessGone } from '../../tree/content.ts'
import { compare } from '../../tree/diff.ts'
import { isOutside, PROJECT, pathOf } from '../../tree/layout.ts'
import type { FileEntry, Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

const MOST_REMEMBERED = 500
/**
 * The most files in the home directory that one apply can have shown to workspaces, since each is checked before every
 * command. If an apply delivers more, as an installation does, none of them is shown.
 */
const MOST_SHOWN = 100

const stampOf = ({ size, mtime }: FileEntry): string => `${size} ${mtime}`

/** Records the delivered secrets, home files and dependencies. Call before the host goes from `before` to `after`. */
export function noteDelivered({ store, layout, project: { rulebook } }: Workspace, before: Tree, after: Tree): void {
  const { home } = rulebook.places
  const { secrets: closed = [] } = rulebook.findings
  const secrets: [BytePath, string][] = []
  const inHome: typeof secrets = []
  const earlierInHome = new Map(rulebook.findings.delivered?.inHome)
  compare(before, after, ({ key, before: old, after: entry }) => {
    const path = isOutside(key) ? pathOf(layout, key) : below(key, PROJECT)
    if (isOutside(key)) {
      const isOwn = !old || (old.type === 'file' && earlierInHome.get(path) === stampOf(old))
      if (isOwn && entry?.type === 'file' && isWithin(path, home)) inHome.push([path, stampOf(entry)])
      return true
    }
    // An edit of one of the user's secrets leaves it a secret.
    if (closed.some((secret) => isWithin(path, secret))) return false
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
    inHome: latest([], [...new Map([...earlierInHome, ...(inHome.length > MOST_SHOWN ? [] : inHome)])]),
    dependencies: [...new Set([...(earlier?.dependencies ?? []), ...declared])],
  }
  rulebook.update({ delivered })
}
