// Finds commits of a change that the user has since taken out of the files. No diff shows that change any more, and
// moving the branch would deliver it all the same.
import { shown } from '../../evidence/index.ts'
import { type Git, linesOf } from '../../git/index.ts'
import { cliIn, prose } from '../../model/hints.ts'
import { child, toText } from '../../model/paths.ts'
import { withNewObjects } from '../../review/index.ts'
import { listed } from '../../runtime/index.ts'
import { unlessGone } from '../../tree/content.ts'
import { movedCheckouts } from '../../tree/git/checkouts.ts'
import { commonDirOf } from '../../tree/git/directory.ts'
import { hasBlob } from '../../tree/git/move-index.ts'
import { positionOf, readRefs } from '../../tree/git/refs.ts'
import { checkoutOf } from '../../tree/git/work-trees.ts'
import { keyOf, pathOf } from '../../tree/layout.ts'
import type { BarredRef } from '../../tree/offer.ts'
import { type Key, same, type Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

/** A row of `git diff-tree -z` for a file or a link, with the old and the new id. It leaves submodules out. */
const CHANGE = /:(?!160000)\d+ (?!160000)\d+ (\w+) (\w+) \w\0([^\0]+)\0/g
/** The steps in which the user, and not a command, changes a workspace's files. */
const BY_THE_USER = ['discard', 'undo', 'restore', 'sync']

/** Returns the checked-out refs whose new commits have such a change, unless the user has named them. */
export async function refsWithDiscarded(workspace: Workspace, offered: Tree, named: Key[]): Promise<BarredRef[]> {
  const { store, layout, state, subject } = workspace
  const barred: BarredRef[] = []
  for (const checkout of movedCheckouts(store, layout, state.base, offered)) {
    const [from, { branch, commit }] = [
      positionOf(store, state.base, checkout).commit,
      positionOf(store, offered, checkout),
    ]
    const [gitDir, name] = branch ? [commonDirOf(checkout), branch] : [checkout, 'HEAD']
    if (!from || !commit || from === commit || named.includes(child(gitDir, name))) continue
    // If Git cannot read the commits, the check for risky commits holds the ref back and says why.
    const keys = await withNewObjects(workspace, checkout, (git) =>
      discardedIn(workspace, git, { offered, checkout, from, commit }).catch(() => []),
    )
    if (keys.length === 0) continue
    const drop = cliIn(subject)`discard ${keys.map((key) => shown(layout, key))}`
    const take = cliIn(subject)`apply . ${shown(layout, child(gitDir, name))}`
    const reason = prose`its commits have a change to ${listed(workspace, keys)} that was taken out of the files; in the project's top directory, take it out of them with ${drop}, or keep it with ${take}`
    barred.push({ gitDir, name, reason })
  }
  return barred
}

async function discardedIn(
  workspace: Workspace,
  git: Git,
  { offered, checkout, from, commit }: { offered: Tree; checkout: Key; from: string; commit: string },
): Promise<Key[]> {
  const { store, layout, state, project } = workspace
  const top = checkoutOf(store, layout, offered, checkout)
  const remote = [...readRefs(store, state.head.subtree(commonDirOf(checkout)))].flatMap(([name, id]) =>
    name.startsWith('refs/remotes/') && !id.startsWith('ref: ') ? `^${id}` : [],
  )
  const found: Key[] = []
  for (const [, old = '', fresh, path = ''] of (await git(['diff-tree', '-r', '-z', from, commit])).matchAll(CHANGE)) {
    const key = child(top, path)
    const [base, host] = [state.base.at(key), project.host.at(key)]
    const isPending = !same(base, state.head.at(key)) || !same(base, offered.at(key))
    if (old === fresh || isPending || keyOf(layout, pathOf(layout, key)) !== key) continue
    const isAsBefore = host ? unlessGone(() => hasBlob(store, host, old)) : /^0+$/.test(old)
    if (!isAsBefore || (same(base, host) && !wasTakenBack(workspace, key))) continue
    const walk = ['rev-list', '-1', '--ignore-missing', '--stdin', '--not', '--all', '--', `:(literal)${toText(path)}`]
    if (linesOf(await git(walk, { input: `${[commit, ...remote].join('\n')}\n` })).length > 0) found.push(key)
  }
  return found
}

/** Whether the file's last change was the user's. A command may well commit a file and then change it back. */
function wasTakenBack({ store, log }: Workspace, key: Key): boolean {
  const last = log
    .ofType('changed')
    .findLast(({ head }) => head && unlessGone(() => !same(store.tree(head[0]).at(key), store.tree(head[1]).at(key))))
  return BY_THE_USER.includes(log.started(last?.step ?? 0)?.kind ?? '')
}
