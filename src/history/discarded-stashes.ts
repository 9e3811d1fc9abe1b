// A stash keeps a change after `discard PATH` has taken it out of the files and the commits. pawl does not rewrite stashes,
// so discard names them, and apply holds them back.
import { shown } from '../evidence/index.ts'
import { linesOf } from '../git/index.ts'
import { cliIn, prose } from '../model/hints.ts'
import { child, isWithin } from '../model/paths.ts'
import { abridge } from '../model/units.ts'
import type { Notice } from '../protocol/api.ts'
import { movedRefs, withNewObjects } from '../review/index.ts'
import { listed } from '../runtime/index.ts'
import { keysOf, listChanges } from '../tree/changes.ts'
import { unlessGone } from '../tree/content.ts'
import { commonDirOf, isInGit } from '../tree/git/directory.ts'
import { readReflog, readRefs, reflogTarget, STASH } from '../tree/git/refs.ts'
import { checkoutOf } from '../tree/git/work-trees.ts'
import type { BarredRef } from '../tree/offer.ts'
import type { Key, Tree } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'

/** Names the workspace's own stashes in `tree` that change one of `keys`, which are being discarded. */
export async function stashNotices(workspace: Workspace, tree: Tree, gitDir: Key, keys: Key[]): Promise<Notice[]> {
  const known = stashesIn(workspace, workspace.state.base, gitDir)
  const all = stashesIn(workspace, tree, gitDir)
  const found = await changedBy(
    workspace,
    tree,
    gitDir,
    new Map(all.flatMap((id) => (known.includes(id) ? [] : [[id, keys]]))),
  )
  if (found.size === 0) return []
  return [
    {
      code: 'partly-discarded',
      message: `a change to ${describeStashes(workspace, all, found)}`,
      hint: 'drop it in the workspace with `git stash drop`; until then, apply holds the new stashes back',
    },
  ]
}

/** Returns the stash of each repository, if a new entry was there when a file that it changes was discarded. */
export async function stashesWithDiscarded(workspace: Workspace, offered: Tree, named: Key[]): Promise<BarredRef[]> {
  const { store, layout, log, state, subject } = workspace
  const barred: BarredRef[] = []
  for (const { gitDir, name, brings } of movedRefs(workspace, offered)) {
    if (name !== STASH || named.includes(child(gitDir, name))) continue
    const [known, undone] = [stashesIn(workspace, state.base, gitDir), log.undone()]
    const discarded = new Map<string, Key[]>()
    for (const { step, head } of log.ofType('changed')) {
      if (!head || log.started(step)?.kind !== 'discard' || log.undoneBy(step, undone)) continue
      unlessGone(() => {
        const [before, after] = [store.tree(head[0]), store.tree(head[1])]
        const kept = stashesIn(workspace, after, gitDir).filter((id) => brings.includes(id) && !known.includes(id))
        const keys =
          kept.length > 0
            ? listChanges(before, after)
                .flatMap(keysOf)
                .filter((key) => !isInGit(key))
            : []
        for (const id of kept) discarded.set(id, [...(discarded.get(id) ?? []), ...keys])
      })
    }
    const checkout = gitDir === commonDirOf(layout.gitDir) ? layout.gitDir : gitDir
    const found = await changedBy(workspace, state.head, checkout, discarded)
    if (found.size === 0) continue
    const what = describeStashes(workspace, stashesIn(workspace, state.head, gitDir), found)
    const take = cliIn(subject)`apply . ${shown(layout, child(gitDir, name))}`
    const reason = prose`a discarded change to ${what}; drop it in the workspace with \`git stash drop\`, or keep it with ${take} in the project's top directory`
    barred.push({ gitDir, name, reason })
  }
  return barred
}

/** A repository's stashes, latest first. */
function stashesIn({ store }: Workspace, tree: Tree, gitDir: Key): string[] {
  return readReflog(store, tree.subtree(commonDirOf(gitDir)), STASH)
    .flatMap((line) => reflogTarget(line) ?? [])
    .reverse()
}

function describeStashes(workspace: Workspace, all: string[], found: Map<string, Key[]>): string {
  const names = all.flatMap((id, at) => (found.has(id) ? `stash@{${at}}` : []))
  return `${listed(workspace, [...new Set([...found.values()].flat())])} is still in ${abridge(names, 3)}`
}

/**
 * For each stash, the files within its `wanted` keys that it changes: in its files, its index, its untracked files, or a
 * commit below it that no branch has any more. Stashes with none are left out.
 */
async function changedBy(
  workspace: Workspace,
  tree: Tree,
  gitDir: Key,
  wanted: Map<string, Key[]>,
): Promise<Map<string, Key[]>> {
  const { store, layout } = workspace
  const found = new Map<string, Key[]>()
  if (wanted.size === 0) return found
  const top = checkoutOf(store, layout, tree, gitDir)
  const others = [...readRefs(store, tree.subtree(commonDirOf(gitDir)))].flatMap(([name, id]) =>
    name === STASH || id.startsWith('ref: ') ? [] : `^${id}`,
  )
  await withNewObjects(workspace, gitDir, async (git) => {
    for (const [id, keys] of wanted) {
      // If Git cannot read a stash, the check for risky commits holds it back and says why.
      const run = (args: string[], lines: string[]): Promise<string> =>
        git(args, { input: `${lines.join('\n')}\n`, accept: [128] })
      const commits = await run(
        ['rev-list', '--parents', '--ignore-missing', '--stdin', '--not', '--all'],
        [id, ...others],
      )
      const withFirstParent = linesOf(commits).map((line) => line.split(' ', 2).join(' '))
      const paths = await run(
        ['diff-tree', '--stdin', '-r', '-z', '--root', '--no-commit-id', '--name-only'],
        withFirstParent,
      )
      const files = linesOf(paths, '\0')
        .map((path) => child(top, path))
        .filter((file) => keys.some((key) => isWithin(file, key)))
      if (files.length > 0) found.set(id, files)
    }
  })
  return found
}
