// Selects the pending changes that an apply takes, and those that it holds back.

import { posix } from 'node:path'
import { cli, type Hint, prose } from '../model/hints.ts'
import { below, child, isWithin, nameOf, parentOf, readable } from '../model/paths.ts'
import type { Blobs } from './content.ts'
import { bothDirectories, compare, type Difference } from './diff.ts'
import { Draft } from './draft.ts'
import { isOwnCheckout } from './git/checkouts.ts'
import { changedGitDirs, commonDirOf, isGitDir, isInGit, NESTING, readText } from './git/directory.ts'
import { offerGitDir } from './git/offer.ts'
import { positionOf, readReflog, readRefs } from './git/refs.ts'
import { summarizeGitDir } from './git/summary.ts'
import { gitDirNamedBy, linkedWorkTree } from './git/work-trees.ts'
import { isOutside, keyOf, type Layout, PROJECT, pathOf, SNAPSHOT_ZONES, shownKey } from './layout.ts'
import { withoutReads } from './sqlite/reads.ts'
import { directory, type Key, same, sameAccess, Tree, treeOf } from './tree.ts'

export interface HeldBack {
  key: Key
  reason: Hint
  /** Set if the change stays held back even when the user names its path. */
  isFinal?: true | undefined
}

/** A ref that must not move. */
export interface BarredRef {
  gitDir: Key
  name: string
  reason: Hint
}

interface OfferInputs {
  blobs: Blobs
  layout: Layout
  base: Tree
  head: Tree
  /** The keys that the user named. Empty to apply the whole project. */
  named: Key[]
  barred?: BarredRef[] | undefined
}

/** Returns the base with the changes that may go to the host, and a list of the changes that are held back. */
export function offerChanges(inputs: OfferInputs): { tree: Tree; heldBack: HeldBack[] } {
  const { base, layout, named } = inputs
  const head = withoutReads(inputs.blobs, base, inputs.head)
  const selected = named.includes(PROJECT) || named.length === 0 ? [...named, ...SNAPSHOT_ZONES] : [...named]
  const wanted = (key: Key): boolean => selected.some((choice) => isWithin(key, choice))
  selected.push(...restOfWorktrees(inputs, wanted))
  const draft = new Draft(base, head)
  const heldBack: HeldBack[] = []

  const visit = (difference: Difference): boolean => {
    const { key, before, after } = difference
    if (!wanted(key) && !selected.some((choice) => isWithin(choice, key))) return false
    if (after?.type === 'dir' && (isGitDir(key, after.tree) || isGitDir(key, treeOf(before)))) {
      visitGitDir(key, treeOf(before), after.tree)
      return false
    }
    if (!wanted(key)) return true
    const reason = named.includes(key) ? undefined : reasonToHold(inputs, difference)
    if (reason) {
      heldBack.push({ key, reason })
    } else if (after?.type !== 'dir') {
      draft.set(key, after)
    } else if (!before || !bothDirectories(difference) || !sameAccess(before, after)) {
      draft.set(key, directory(treeOf(before), after))
    }
    return !reason && after?.type === 'dir'
  }

  const visitGitDir = (key: Key, old: Tree, fresh: Tree): void => {
    const holdBack = (name: Key, reason: Hint, isFinal?: true): number =>
      heldBack.push({ key: child(key, name), reason, isFinal })
    const foreign = old.entries.size > 0 && !isOwnCheckout(layout, key)
    const linked = same(old.at('gitdir'), fresh.at('gitdir'))
      ? undefined
      : linkedWorkTree(inputs.blobs, layout, head, key)
    const leadsHere = (tree: Tree): boolean =>
      gitDirNamedBy(inputs.blobs, layout, tree, child(linked ?? '', '.git')) === key
    // Git would list a worktree that is not there, and refuse to check its branch out anywhere else.
    if (linked && !leadsHere(wanted(linked) ? head : base)) {
      const path = readable(shownKey(layout, linked))
      const drop = cli`discard ${readable(shownKey(layout, key))}`
      const remedy = prose`take both with ${cli`apply ${path}`}, or drop this half with ${drop}`
      if (wanted(key)) holdBack('', prose`its worktree ${path} is not applied; ${remedy}`, true)
      return
    }
    const workTree = key === commonDirOf(layout.gitDir) || isInGit(key) ? PROJECT : parentOf(key)
    const hasFiles = linked ? wanted(key) : wanted(workTree)
    const anchored = new Set<string>()
    if (foreign || !hasFiles) anchored.add('HEAD').add('index')
    if (!hasFiles) {
      const checkout = key === commonDirOf(layout.gitDir) ? layout.gitDir : key
      anchored.add(positionOf(inputs.blobs, base, checkout).branch ?? 'HEAD')
    }
    const { branch } = positionOf(inputs.blobs, head, key)
    const checkedOut = inputs.barred?.find(({ gitDir, name }) =>
      branch ? gitDir === commonDirOf(key) && name === branch : gitDir === key && name === 'HEAD',
    )
    // A new Git directory would be broken without its checked-out commit and the matching index, so hold back all of
    // it.
    if (checkedOut && old.entries.size === 0) {
      if (wanted(key)) holdBack('', checkedOut.reason, true)
      return
    }
    if (checkedOut) anchored.add('HEAD').add('index')
    for (const { gitDir, name, reason } of inputs.barred ?? []) {
      if (gitDir !== key) continue
      anchored.add(name)
      if (wanted(child(key, name))) holdBack(name, reason, true)
    }
    if (!isGitDir(key, fresh)) {
      holdBack('', 'it is no longer a repository')
      return
    }
    if (wasMadeAnew(inputs.blobs, old, fresh) && !named.includes(key)) {
      holdBack('', 'the repository was deleted and made anew')
      return
    }
    if (old.entries.size === 0 && !hasFiles) return
    const offered = offerGitDir({
      blobs: inputs.blobs,
      key,
      base: old,
      head: fresh,
      wanted: (name) => wanted(child(key, name)),
      named: (name) =>
        named.some(
          (choice) => below(choice, key) !== '' && isWithin(choice, key) && isWithin(child(key, name), choice),
        ),
      anchored,
      shown: (name) => readable(shownKey(layout, child(key, name))),
      holdBack,
    })
    // If only objects changed, leave the host's repository alone.
    if (summarizeGitDir(inputs.blobs, old, offered) || fresh.entries.has('worktrees')) {
      const like = [base.at(key), head.at(key)].find((entry) => entry?.type === 'dir')
      draft.set(key, directory(offered, like))
    }
    for (const name of NESTING) compare(old.subtree(name), fresh.subtree(name), visit, child(key, name))
  }

  compare(base, head, visit)
  return { tree: draft.finish(), heldBack }
}

/** Returns the Git directory and the branch of each new or moved linked worktree whose files are wanted. */
function restOfWorktrees({ blobs, layout, base, head }: OfferInputs, wanted: (key: Key) => boolean): Key[] {
  return changedGitDirs(base, head).flatMap(({ key }) => {
    const workTree = linkedWorkTree(blobs, layout, head, key)
    if (!workTree || !wanted(workTree) || workTree === linkedWorkTree(blobs, layout, base, key)) return []
    const { branch } = positionOf(blobs, head, key)
    return branch ? [key, child(commonDirOf(key), branch)] : [key]
  })
}

/**
 * Whether the repository was deleted and created again. The sign is that it has lost all its branches and has no
 * reflog, or that its reflog has a new first line which starts from no commit.
 */
function wasMadeAnew(blobs: Blobs, old: Tree, fresh: Tree): boolean {
  const hasBranch = (gitDir: Tree): boolean =>
    [...readRefs(blobs, gitDir).keys()].some((name) => name.startsWith('refs/heads/'))
  if (!hasBranch(old)) return false
  const [first] = readReflog(blobs, fresh, 'HEAD')
  return first === undefined ? !hasBranch(fresh) : /^0+ /.test(first) && !readReflog(blobs, old, 'HEAD').includes(first)
}

function reasonToHold(inputs: OfferInputs, { key, before, after }: Difference): string | undefined {
  const { blobs, layout } = inputs
  if (isOutside(key)) return undefined
  if (key === child(PROJECT, 'pawl.yaml')) return 'it sets the rules for pawl'
  if (key === child(PROJECT, '.git') && before) return "it replaces the project's repository"
  if (isInGit(key)) {
    if (after?.type === 'dir') return undefined
    return after ? 'it can change what Git does' : 'it deletes a repository'
  }
  if (nameOf(key) !== '.git' || !after) return undefined
  // A `.git` that is not itself a repository could point Git at a config that was never checked.
  const target = /^gitdir: (.+)\n?$/.exec(readText(blobs, after))?.[1]
  const gitDir = target && keyOf(layout, posix.resolve(pathOf(layout, parentOf(key)), target))
  const checked = gitDir && !isOutside(gitDir) && /(^git|\/\.git)(\/.*)?\/(modules\/.+|worktrees\/[^/]+)$/.test(gitDir)
  return checked || (after.type === 'dir' && after.tree.digest === Tree.empty.digest)
    ? undefined
    : 'it points Git elsewhere'
}
