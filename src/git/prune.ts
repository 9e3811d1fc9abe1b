// Leaves a stored repository with only what its refs reach: no stash, reflog, staged content or dropped commit.
import { child } from '../model/paths.ts'
import type { Store } from '../store/index.ts'
import { Draft, graft } from '../tree/draft.ts'
import { editGitDir, newFile } from '../tree/git/directory.ts'
import { formatIndex, GITLINK, modeOf } from '../tree/git/index-file.ts'
import { moveIndex } from '../tree/git/move-index.ts'
import { changedReflogs, positionIn, ROOT_REFS, readAllRefs, readRefs, STASH, writeRefs } from '../tree/git/refs.ts'
import { isSharedIndex, readJoinedIndex } from '../tree/git/split-index.ts'
import { directory, Tree } from '../tree/tree.ts'
import { type ScratchRequest, withScratchRepository } from './checkout/scratch-repository.ts'
import { type Git, linesOf, NO_USER } from './git.ts'
import { objectsBeyond } from './objects.ts'
import { packOf } from './packs.ts'
import { blobChanges } from './pushed.ts'

/** Prunes a Git directory. The object files of `pruned`, an earlier version of it that was pruned, are used again. */
export async function prune(store: Store, given: Tree, pruned = Tree.empty): Promise<Tree> {
  const worktrees = [...given.subtree('worktrees').entries.keys()].map((name) => child('worktrees', name))
  let gitDir = withoutRecords(store, given)
  for (const key of worktrees) gitDir = editGitDir(gitDir, key, (own) => withoutRecords(store, own))
  const tipsOf = (tree: Tree): string[] => [...readRefs(store, tree).values()].filter((id) => !id.startsWith('ref: '))
  const tips = [gitDir, ...worktrees.map((key) => gitDir.subtree(key))].flatMap(tipsOf)
  const files = objectsBeyond(Tree.empty, gitDir)
  const parts: ScratchRequest['parts'] = [
    ['objects', directory(files)],
    ['shallow', gitDir.at('shallow')],
  ]
  return withScratchRepository({ store, env: NO_USER, repository: gitDir, parts }, async ({ git }) => {
    // A partial clone lacks some of the objects that its refs reach.
    const list = (revisions: string[]): Promise<string> =>
      git(['rev-list', '--objects', '--missing=allow-any', '--ignore-missing', '--stdin'], {
        input: revisions.map((each) => `${each}\n`).join(''),
      })
    const reached = new Set(linesOf(await list(tips)).map((line) => line.split(' ', 1)[0]))
    const all = linesOf(await git(['cat-file', '--batch-all-objects', '--batch-check=%(objectname)']))
    const dropped = new Set(all.filter((id) => !reached.has(id)))
    if (dropped.size === 0) return gitDir

    const pack = await packOf(store, git, await list([...tips, ...tipsOf(pruned).map((id) => `^${id}`)]))
    const objects = new Draft(graft(objectsBeyond(Tree.empty, pruned), gitDir.subtree('objects'), ['info/alternates']))
    const isPartial = [...files.subtree('pack').entries.keys()].some((name) => name.endsWith('.promisor'))
    for (const [name, entry] of pack.subtree('pack').entries) {
      objects.set(child('pack', name), entry)
      if (isPartial) objects.set(child('pack', name.replace(/\w+$/, 'promisor')), newFile(store, ''))
    }
    let result = await withoutStaged(store, git, gitDir, gitDir, dropped)
    for (const key of worktrees) {
      const own = await withoutStaged(store, git, gitDir.subtree(key), gitDir, dropped)
      result = editGitDir(result, key, () => own)
    }
    return new Draft(result).set('objects', directory(objects.finish())).finish()
  })
}

/** Deletes the stash, the reflogs and the refs in which Git notes where it has been. */
function withoutRecords(store: Store, gitDir: Tree): Tree {
  const deleting = (names: string[]): Map<string, undefined> => new Map(names.map((name) => [name, undefined]))
  const refs = deleting([STASH, ...ROOT_REFS].filter((name) => readAllRefs(store, gitDir).has(name)))
  return writeRefs(store, gitDir, { refs, logs: deleting(changedReflogs(store, Tree.empty, gitDir)) })
}

/** Unstages the `dropped` objects. The index is written anew in any case, because it also caches the ids of trees. */
async function withoutStaged(store: Store, git: Git, gitDir: Tree, common: Tree, dropped: Set<string>): Promise<Tree> {
  const [file, index] = [gitDir.at('index'), readJoinedIndex(store, gitDir)]
  if (file?.type !== 'file' || !index) return gitDir
  const staged = [...index.paths].flatMap(([path, entries]) =>
    entries.some((entry) => modeOf(entry) !== GITLINK && dropped.has(entry.id)) ? path : [],
  )
  const { commit } = positionIn(store, gitDir, common)
  const files = commit && staged.length > 0 ? await blobChanges(git, undefined, commit) : []
  const committed = new Map(files.map((each) => [each.path, each]))
  const changes = staged.map((path) => committed.get(path) ?? { path, mode: 0, id: '' })
  const plain = { ...file, stamp: '', ...store.write(formatIndex(index)) }
  const draft = new Draft(gitDir).set('index', moveIndex(store, plain, changes))
  for (const name of gitDir.entries.keys()) if (isSharedIndex(name)) draft.set(name, undefined)
  return draft.finish()
}
