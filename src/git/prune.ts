// Leaves a stored repository with only its settings and its committed history. It lists what may stay, because Git and
// the tools around it keep contents and keys in many other places: stashes, `rr-cache`, `lost-found`, `git-crypt`.
import { PawlError } from '../model/errors.ts'
import { child } from '../model/paths.ts'
import type { Store } from '../store/index.ts'
import { Draft, graft } from '../tree/draft.ts'
import { editGitDir, newFile } from '../tree/git/directory.ts'
import { formatIndex, GITLINK, modeOf } from '../tree/git/index-file.ts'
import { moveIndex } from '../tree/git/move-index.ts'
import { canReadRefs, positionIn, readAllRefs, readRefs, writeRefs } from '../tree/git/refs.ts'
import { REFTABLE, TABLES_LIST, usesReftable } from '../tree/git/reftable/stack.ts'
import { isSharedIndex, readJoinedIndex } from '../tree/git/split-index.ts'
import { directory, type Key, Tree } from '../tree/tree.ts'
import { type ScratchRequest, withScratchRepository } from './checkout/scratch-repository.ts'
import { type Git, linesOf, NO_USER } from './git.ts'
import { objectsBeyond } from './objects.ts'
import { packOf } from './packs.ts'
import { blobChanges } from './pushed.ts'

const KEPT_FILES = `HEAD refs packed-refs reftable objects shallow index config config.worktree hooks modules worktrees
  commondir gitdir info info/exclude info/attributes info/sparse-checkout`.split(/\s+/)
/** Cargo's cache has a ref below `refs/commit/` for each dependency that is pinned to a commit. */
const KEPT_REFS = /^HEAD$|^refs\/(heads|tags|remotes|commit)\//
const LFS_POINTER = /^oid sha256:(([0-9a-f]{2})([0-9a-f]{2})[0-9a-f]{60})$/gm
/** A pointer has some 130 bytes, and 100 more for each of its extensions. */
const LFS_POINTER_BYTES = 400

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
    const dropped = new Set<string>()
    const small: string[] = []
    for (const line of linesOf(await git(['cat-file', '--batch-all-objects', '--batch-check']))) {
      const [id = '', type, size] = line.split(' ')
      if (!reached.has(id)) dropped.add(id)
      else if (type === 'blob' && Number(size) <= LFS_POINTER_BYTES) small.push(id)
    }
    const kept = graft(gitDir, given, await lfsFilesOf(git, given, small))
    const withObjects = (tree: Tree, objects: Tree): Tree =>
      graft(new Draft(tree).set('objects', directory(objects)).finish(), given, ['objects/info/alternates'])
    if (dropped.size === 0) return withObjects(kept, files)

    const pack = await packOf(store, git, await list([...tips, ...tipsOf(pruned).map((id) => `^${id}`)]))
    const objects = new Draft(objectsBeyond(Tree.empty, pruned))
    const isPartial = [...files.subtree('pack').entries.keys()].some((name) => name.endsWith('.promisor'))
    for (const [name, entry] of pack.subtree('pack').entries) {
      objects.set(child('pack', name), entry)
      if (isPartial) objects.set(child('pack', name.replace(/\w+$/, 'promisor')), newFile(store, ''))
    }
    let result = await withoutStaged(store, git, kept, gitDir, dropped)
    for (const key of worktrees) {
      const own = await withoutStaged(store, git, gitDir.subtree(key), gitDir, dropped)
      result = editGitDir(result, key, () => own)
    }
    return withObjects(result, objects.finish())
  })
}

/** Leaves a Git directory with only the `KEPT_FILES` and the `KEPT_REFS`. */
function withoutRecords(store: Store, gitDir: Tree): Tree {
  if (!canReadRefs(store, gitDir)) throw new PawlError('refused', 'its reftable is damaged or too large')
  const draft = new Draft(gitDir)
  const keys = [...gitDir.entries.keys(), ...[...gitDir.subtree('info').entries.keys()].map((name) => `info/${name}`)]
  for (const key of keys) if (!KEPT_FILES.includes(key) && !isSharedIndex(key)) draft.set(key, undefined)
  const refs = [...readAllRefs(store, gitDir)]
  if (!usesReftable(gitDir)) {
    const others = refs.filter(([name]) => !KEPT_REFS.test(name))
    return writeRefs(store, draft.finish(), { refs: new Map(others.map(([name]) => [name, undefined])) })
  }
  // A reftable's older tables would still hold whatever was deleted, so it starts again from nothing.
  const list = child(REFTABLE, TABLES_LIST)
  draft.set(REFTABLE, directory(Tree.empty)).set(list, newFile(store, '', gitDir.at(list)))
  return writeRefs(store, draft.finish(), {
    refs: new Map(refs.filter(([name]) => KEPT_REFS.test(name))),
    from: gitDir,
  })
}

/** Returns those of the files of Git LFS in `gitDir` that one of `blobs` points to. */
async function lfsFilesOf(git: Git, gitDir: Tree, blobs: string[]): Promise<Key[]> {
  if (!gitDir.at('lfs/objects')) return []
  const text = await git(['cat-file', '--batch'], { input: blobs.map((id) => `${id}\n`).join('') })
  return [...text.matchAll(LFS_POINTER)]
    .map(([, id, first, second]) => `lfs/objects/${first}/${second}/${id}`)
    .filter((key) => gitDir.at(key))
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
