// Decides what an apply gives to Git on the host. The project's repository, its submodules, its linked worktrees and
// plain nested repositories are all treated alike.
import { shown } from '../../evidence/index.ts'
import { cliIn, type Hint, prose } from '../../model/hints.ts'
import { child, nameOf } from '../../model/paths.ts'
import { abridge } from '../../model/units.ts'
import { acceptIt, type MovedRef, movedRefs, unacceptedInCommits } from '../../review/index.ts'
import { listed } from '../../runtime/index.ts'
import { compare } from '../../tree/diff.ts'
import { revertKeys } from '../../tree/draft.ts'
import { changedGitDirs, commonDirOf } from '../../tree/git/directory.ts'
import { positionOf } from '../../tree/git/refs.ts'
import { pointersAround } from '../../tree/git/submodules.ts'
import { gitDirNamedBy } from '../../tree/git/work-trees.ts'
import type { BarredRef, HeldBack } from '../../tree/offer.ts'
import type { Key, Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { stashesWithDiscarded } from '../discarded-stashes.ts'
import { type Repository, type RiskyCommit, riskyTips, together, withoutStaged } from './autorun/committed.ts'
import { withoutRiskyEntries } from './autorun/reflogs.ts'
import { refsWithDiscarded } from './discarded.ts'
import { refsInOtherWorktrees } from './other-worktrees.ts'
import { halfPushedRefs } from './pushes.ts'
import { withShallowEnds } from './shallow.ts'

/**
 * Returns the refs to hold back: those whose commits have an unaccepted note, or a change that apply would hold back. A
 * later checkout, stash or clone would write that change to the host. So are half of a push, a branch that
 * another worktree has checked out, and a commit or a stash of a change that was discarded.
 */
export async function barredRefs(
  workspace: Workspace,
  offered: Tree,
  named: Key[],
  env: NodeJS.ProcessEnv,
): Promise<BarredRef[]> {
  const refs = movedRefs(workspace, offered).map((ref) => withPointers(workspace, offered, ref))
  const delivered = refs.flatMap((ref) => (named.includes(keyOf(ref)) ? ref.target : []))
  // Remote-tracking refs are skipped, because a note that came with a fetch is already on the remote.
  const own = refsOf(workspace.layout.gitDir, refs).filter(({ name }) => !name.startsWith('refs/remotes/'))
  const unaccepted = await unacceptedInCommits(workspace, [...new Set(own.map(({ target }) => target))])
  const barred = [
    ...halfPushedRefs(workspace, offered),
    ...refsInOtherWorktrees(workspace, offered),
    ...(await refsWithDiscarded(workspace, offered, named)),
    ...(await stashesWithDiscarded(workspace, offered, named)),
  ]
  for (const common of new Set(refs.map(({ gitDir }) => commonDirOf(gitDir)))) {
    const moved = refsOf(common, refs)
    const reasons = await whyRisky({ workspace, gitDir: common, offered, env, delivered }, refs, named)
    for (const ref of moved) {
      const notes = unaccepted.get(ref.target)
      const reason = notes
        ? prose`its commit holds ${listed(workspace, notes)}, which nobody has accepted; ${acceptIt(workspace)}, or take it out of the commit`
        : reasons.get(ref)
      const isBarred = barred.some(({ gitDir, name }) => gitDir === ref.gitDir && name === ref.name)
      if (reason && !isBarred) barred.push({ gitDir: ref.gitDir, name: ref.name, reason })
    }
  }
  return barred
}

/**
 * Adds the targets of the host's submodule pointers to what the checked-out ref of a new repository brings. Such a
 * repository arrives with all its objects, so it can complete a pointer that led nowhere when that was applied.
 */
function withPointers({ store, layout, state }: Workspace, offered: Tree, ref: MovedRef): MovedRef {
  const { gitDir, name, brings } = ref
  if (gitDir !== commonDirOf(gitDir) || state.base.at(child(gitDir, 'HEAD'))) return ref
  if (name !== (positionOf(store, offered, gitDir).branch ?? 'HEAD')) return ref
  return { ...ref, brings: [...brings, ...pointersAround(store, layout, state.base, gitDir)] }
}

/** Makes the rest of each repository fit the refs that `offered` moves: its index, reflogs, `shallow` and `.git` file. */
export async function fitRepositories(
  workspace: Workspace,
  offered: Tree,
  named: Key[],
  env: NodeJS.ProcessEnv,
): Promise<{ tree: Tree; heldBack: HeldBack[] }> {
  const { base } = workspace.state
  const refs = movedRefs(workspace, offered)
  const delivered = refs.map(({ target }) => target)
  const heldBack = danglingGitFiles(workspace, offered)
  let tree = revertKeys(
    offered,
    base,
    heldBack.map(({ key }) => key),
  )
  for (const { key: gitDir } of changedGitDirs(base, offered).filter(({ after }) => after?.type === 'dir')) {
    const accepted = refsOf(gitDir, refs).flatMap(({ brings }) => brings)
    tree = await withoutStaged({ workspace, gitDir, offered: tree, env, delivered })
    tree = await withoutRiskyEntries({ workspace, gitDir, offered: tree, env, delivered }, accepted)
    const key = child(gitDir, 'shallow')
    const shallow = await withShallowEnds({ workspace, gitDir, offered: tree, env, delivered }, named.includes(key))
    tree = shallow.tree
    if (shallow.risky) heldBack.push({ key, reason: explain(workspace, [key], shallow.risky) })
  }
  return { tree, heldBack }
}

/** Says why each ref of a repository that brings a risky commit must wait. `all` has the moved refs of every repository. */
async function whyRisky(repository: Repository, all: MovedRef[], named: Key[]): Promise<Map<MovedRef, Hint>> {
  const { workspace } = repository
  const refs = refsOf(repository.gitDir, all)
  // Naming one ref lets the others at the same commit through, such as its remote-tracking branch.
  const approved = new Set(refs.flatMap((ref) => (named.includes(keyOf(ref)) ? ref.target : [])))
  const unnamed = refs.filter(({ target }) => !approved.has(target))
  const risky = await riskyTips(repository, [...new Set(unnamed.flatMap(({ brings }) => brings))])
  return new Map(
    unnamed.flatMap((ref): [MovedRef, Hint][] => {
      const found = together(ref.brings.map((tip) => risky.get(tip)))
      if (!found) return []
      // A pointer must arrive with the submodule's ref, which brings the commit that it leads to.
      const pointed = [found, ...(found.others ?? [])].filter(({ pointers }) => pointers)
      const bringing = all.filter(({ target }) => pointed.some(({ pointers }) => pointers?.includes(target)))
      const reason = explain(workspace, [ref, ...bringing].map(keyOf), found)
      // A ref that has moved on from the pointer brings more, so the user must read its own reason first.
      const isWaiting = ({ gitDir }: RiskyCommit): boolean =>
        refsOf(gitDir, all).length > 0 && refsOf(gitDir, bringing).length === 0
      return [
        [
          ref,
          pointed.some(isWaiting)
            ? prose`${reason}. Its submodule works only once the submodule's own ref is applied too`
            : reason,
        ],
      ]
    }),
  )
}

/** Finds the new `.git` files whose Git directory stays behind. Git would fail in the directory that holds one. */
function danglingGitFiles({ store, layout, state }: Workspace, offered: Tree): HeldBack[] {
  const found: HeldBack[] = []
  compare(state.base, offered, ({ key, after }) => {
    if (nameOf(key) !== '.git') return after?.type === 'dir'
    const gitDir = gitDirNamedBy(store, layout, offered, key)
    if (gitDir && state.head.at(child(gitDir, 'HEAD')) && !offered.at(child(gitDir, 'HEAD')))
      found.push({ key, reason: `it leads to ${shown(layout, gitDir)}, which is not applied yet`, isFinal: true })
    return false
  })
  return found
}

/** Picks the refs of the repository that `gitDir` belongs to, with those of its linked worktrees. */
function refsOf(gitDir: Key, refs: MovedRef[]): MovedRef[] {
  return refs.filter((ref) => commonDirOf(ref.gitDir) === commonDirOf(gitDir))
}

function keyOf({ gitDir, name }: MovedRef): Key {
  return child(gitDir, name)
}

function explain(workspace: Workspace, keys: Key[], risky: RiskyCommit): Hint {
  const { gitDir } = risky
  const { layout, subject } = workspace
  const commit = risky.commit.slice(0, 7)
  const { others = [] } = risky
  const also =
    others.length > 0 ? `; the same ref also brings ${abridge(others.map((each) => inBrief(workspace, each)))}` : ''
  if (risky.failure !== undefined)
    return prose`the history of commit ${commit} cannot be checked (${risky.failure})${also}; ${takeIt(workspace, keys)}`
  const git = commonDirOf(gitDir) === commonDirOf(layout.gitDir) ? ['git'] : ['git', '--git-dir', shown(layout, gitDir)]
  const what = `commit ${commit} changes what the host would run (${listed(workspace, risky.keys)})`
  return prose`${what}${also}; read it with ${cliIn(subject)`run ${git} show ${commit}`}, and ${takeIt(workspace, keys)}`
}

function inBrief(workspace: Workspace, { commit, keys, failure }: RiskyCommit): string {
  return `${commit.slice(0, 7)} (${failure ?? listed(workspace, keys)})`
}

function takeIt({ layout, subject }: Workspace, keys: Key[]): Hint {
  return prose`take it with ${cliIn(subject)`apply . ${keys.map((key) => shown(layout, key))}`} in the project's top directory`
}
