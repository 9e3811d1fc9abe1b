// Makes a commit in the real repository out of a workspace's own changes, using a temporary index and work tree.
import { randomUUID } from 'node:crypto'
import { mkdirSync } from 'node:fs'
import { Beneath } from '../linux/beneath.ts'
import { removeTree } from '../linux/directories.ts'
import { type BytePath, below, child, isWithin, nameOf, native, parentOf, toText } from '../model/paths.ts'
import { creation, materialize, type Store } from '../store/index.ts'
import { keysOf, listChanges } from '../tree/changes.ts'
import { Draft, graft } from '../tree/draft.ts'
import { commonDirOf } from '../tree/git/directory.ts'
import { type IndexEntry, modeOf } from '../tree/git/index-file.ts'
import { hiddenIn, needsReview, sameBlob } from '../tree/git/sparse.ts'
import { type Layout, PROJECT, pathOf } from '../tree/layout.ts'
import { mergeTrees } from '../tree/merge.ts'
import { directory, type Key, Tree } from '../tree/tree.ts'
import { headCommit } from './checkout/head.ts'
import { sparseCheckouts } from './checkout/sparse.ts'
import { type Git, gitIn, linesOf } from './git.ts'
import { transferObjects } from './objects.ts'
import { checkedOut, isSubmodule, keepFromBranch, parentsOn } from './pushed.ts'

export interface CommitRequest {
  store: Store
  /** Where the repository is on this machine. */
  layout: Layout
  base: Tree
  head: Tree
  message: string
  /** The tip of a branch that was pushed, to which the commit is added. `head` must have its changes. */
  onto: string | undefined
  /** The latest commit of others' that the workspace has taken in. */
  takenIn: string | undefined
  /** Whether `head` does not speak for a file, so that it stays as `onto` has it. */
  isLeftOut(key: Key): boolean
  /** Files that the checks read. */
  checked: Key[]
  /** The caller's environment, for identity and signing. */
  env: NodeJS.ProcessEnv
}

export interface MadeCommit {
  /** Absent if there is nothing to commit. The commit is empty if the workspace has committed all its work itself. */
  commit?: { id: string; tree: string }
  /** The committed files that also carry uncommitted edits of the user's, which could not be taken out. */
  mixed: Key[]
  /** The files of `checked` that the commit lacks, or has in another version. */
  unlike: Key[]
  /** The changed files that Git ignores, and that it therefore leaves out. */
  ignored: Key[]
}

/** What a sparse checkout hides, by path in the project. Such a file is missing, but it is not deleted. */
interface HiddenFiles {
  inBase: Map<BytePath, IndexEntry>
  inHead: Map<BytePath, IndexEntry>
  /** The head's hidden files whose content the workspace staged or committed. */
  staged: [BytePath, IndexEntry][]
}

/** Finds the hidden files. Also copies their staged contents to the real repository, since no file holds them. */
async function hiddenFiles(request: CommitRequest): Promise<HiddenFiles> {
  const { store, layout, env } = request
  const [base, head] = (await sparseCheckouts(request, layout.gitDir)) ?? []
  if (!base || !head) return { inBase: new Map(), inHead: new Map(), staged: [] }
  const inHead = hiddenIn(head)
  const staged = [...inHead].filter(
    ([path, entry]) => !needsReview(path) && !sameBlob(base.index.paths.get(path)?.[0], entry),
  )
  const key = commonDirOf(layout.gitDir)
  const wanted = { required: [], optional: staged.map(([, { id }]) => id) }
  const receiver = { store, env, gitDir: pathOf(layout, key), host: request.base.subtree(key) }
  await transferObjects(receiver, request.head.subtree(key), wanted)
  return { inBase: hiddenIn(base), inHead, staged }
}

export async function makeCommit(request: CommitRequest): Promise<MadeCommit> {
  const { store, layout, base, head, message, onto, env } = request
  const origin = headCommit(store, base, layout.gitDir)
  const parent = headCommit(store, head, layout.gitDir)
  const hidden = await hiddenFiles(request)
  const scratch = store.path('tmp', randomUUID())
  mkdirSync(native(scratch))
  const [project, gitDir] = [toText(layout.project), toText(pathOf(layout, layout.gitDir))]
  const indexOf = (name: string): string => `${toText(child(scratch, name))}.index`
  // Commands that need no files run in the real project, since signing and fetching start programs that may have
  // relative paths.
  const atHome = (name: string): Git => gitIn(project, env, { GIT_DIR: gitDir, GIT_INDEX_FILE: indexOf(name) })
  const gitAt = async (name: string, commit: string | undefined, files: Tree): Promise<Git> => {
    await materialize(store, scratch, creation(name, directory(files.subtree(PROJECT))))
    const workTree = toText(child(scratch, name))
    const location = {
      GIT_DIR: gitDir,
      GIT_WORK_TREE: workTree,
      GIT_INDEX_FILE: indexOf(name),
      // A partial clone must not fetch from a directory that has the workspace's scripts.
      ...(['result', 'checked'].includes(name) && { GIT_NO_LAZY_FETCH: '1' }),
    }
    await atHome(name)(['read-tree', commit ?? '--empty'])
    return gitIn(workTree, env, location, project)
  }
  try {
    const changed = listChanges(base, head)
      .flatMap(keysOf)
      .filter((key) => isWithin(key, PROJECT))
    const original = await gitAt('original', origin, Tree.empty)
    const committed =
      parent && parent !== origin
        ? linesOf(await original(['diff-index', '--cached', '--name-only', '-z', parent]), '\0')
        : []
    // `head` has at most an older version of a closed file. One that was taken in stays, unless a commit inside changed it.
    const closed = new Set(committed.filter((path) => request.isLeftOut(child(PROJECT, path))))
    const { takenIn } = request
    if (takenIn && parent && closed.size > 0)
      for (const path of linesOf(await original(['diff-tree', '-r', '--name-only', '-z', takenIn, parent]), '\0'))
        closed.delete(path)
    else closed.clear()
    // A file that was hidden at first, and is now neither hidden nor there, was deleted.
    const others = [...committed.filter((path) => !closed.has(path)), ...hidden.inBase.keys()].map((path) =>
      child(PROJECT, path),
    )
    const isShown = (key: Key): boolean => !hidden.inHead.has(below(key, PROJECT))
    const candidates = ownFiles([...changed, ...others].filter(isShown), base, head)
    const checked = ownFiles(request.checked, head, head)
    const settings = settingsFor([...candidates, ...checked], head)

    const judge = await gitAt('rules', parent, graft(Tree.empty, head, settings))
    // Git reads a hidden ignore file from the index.
    const rules = [...hidden.inHead].filter(([path]) => nameOf(path) === '.gitignore')
    await stage(judge, rules)
    if (rules.length > 0)
      await judge(['update-index', '--skip-worktree', '-z', '--stdin'], {
        input: rules.map(([path]) => `${path}\0`).join(''),
      })
    const excluded = new Set(
      linesOf(
        await judge(['check-ignore', '--stdin', '-z'], {
          input: listOf([...candidates, ...checked], './'),
          accept: [1],
        }),
        '\0',
      ),
    )
    const counts = (key: Key): boolean => !excluded.has(`./${below(key, PROJECT)}`)
    const keys = candidates.filter(counts)
    const ignored = candidates.filter((key) => !counts(key))

    // Merging towards what the user last committed takes their uncommitted edits out of the workspace's files.
    const tracked = new Set(linesOf(await original(['ls-files', '-z']), '\0'))
    for (const path of hidden.inBase.keys()) tracked.delete(path)
    await original(['checkout-index', '-z', '--stdin'], {
      input: listOf(keys.filter((key) => tracked.has(below(key, PROJECT)))),
    })
    const clean = new Draft(base)
    // A path must not lead through a symlink that was checked out, to a file of this machine's.
    Beneath.with(child(scratch, 'original'), (files) => {
      for (const key of keys) {
        const [path, like] = [below(key, PROJECT), base.at(key)]
        if (tracked.has(path)) clean.set(key, checkedOut(store, files.at(path), like))
        else if (like?.type !== 'dir') clean.set(key, undefined)
      }
    })
    const own = mergeTrees({ base, ours: head, theirs: clean.finish() }, { blobs: store, objects: 'keep' })

    const files = [...settings, ...keys].filter((key) => own.tree.at(key)?.type !== 'dir')
    const git = await gitAt('result', parent, graft(Tree.empty, own.tree, files))
    const isFile = (key: Key): boolean => ['file', 'link'].includes(own.tree.at(key)?.type ?? '')
    await git(['update-index', '--force-remove', '-z', '--stdin'], {
      input: listOf(keys.filter((key) => !isFile(key))),
    })
    await git(['update-index', '--add', '--replace', '-z', '--stdin'], { input: listOf(keys.filter(isFile)) })
    await stage(git, hidden.staged)
    const writer = atHome('result')
    if (onto) {
      await keepFromBranch(writer, parent, onto, (change) => isSubmodule(change) || excluded.has(`./${change.path}`))
      // `head` has these files as they were at `origin`, even if `parent` has taken in later versions.
      await keepFromBranch(writer, origin, onto, ({ path }) => request.isLeftOut(child(PROJECT, path)))
    }
    const tree = (await writer(['write-tree'])).trim()
    const parents = onto ? await parentsOn(writer, onto, parent) : parent ? [parent] : []
    const before = await writer(parents[0] ? ['rev-parse', `${parents[0]}^{tree}`] : ['mktree'])
    const mixed = own.conflicts.map((conflict) => conflict.key).filter(isFile)
    const hasNewCommits = onto ? parents.at(-1) !== onto : parent !== origin
    if (tree === before.trim() && !hasNewCommits) return { mixed, ignored, unlike: [] }

    const sign = (await writer(['config', '--type=bool', 'commit.gpgsign'], { accept: [1] })).trim() === 'true'
    const args = ['commit-tree', tree, ...parents.flatMap((each) => ['-p', each]), ...(sign ? ['-S'] : [])]
    const id = (await writer(args, { input: Buffer.from(`${message.trimEnd()}\n`) })).trim()

    const read = checked.filter(counts)
    if (read.length === 0) return { commit: { id, tree }, mixed, ignored, unlike: [] }
    const asChecked = await gitAt('checked', id, graft(Tree.empty, head, [...settings, ...read]))
    await asChecked(['update-index', '--add', '--replace', '-z', '--stdin'], { input: listOf(read) })
    const unlike = linesOf(await atHome('checked')(['diff-index', '--cached', '--name-only', '-z', id]), '\0')
    return { commit: { id, tree }, mixed, ignored, unlike: unlike.map((path) => child(PROJECT, path)) }
  } finally {
    await removeTree(scratch)
  }
}

async function stage(git: Git, entries: [BytePath, IndexEntry][]): Promise<void> {
  const input = entries.map(([path, entry]) => `${modeOf(entry).toString(8)} ${entry.id}\t${path}\0`).join('')
  if (input) await git(['update-index', '-z', '--index-info'], { input })
}

/** Files and symlinks that belong to the project's repository, and not to one nested in it. */
function ownFiles(keys: Key[], base: Tree, head: Tree): Key[] {
  const isFile = (key: Key): boolean => [base, head].some((tree) => tree.at(key)?.type !== 'dir' && tree.at(key))
  const isNested = (key: Key): boolean =>
    key !== PROJECT && ([base, head].some((tree) => tree.at(child(key, '.git'))) || isNested(parentOf(key)))
  return [...new Set(keys)].filter(
    (key) => (isFile(key) || !head.at(key)) && key !== `${PROJECT}/.git` && !isNested(key),
  )
}

/** The ignore and attribute files that bear on `keys`. */
function settingsFor(keys: Key[], head: Tree): Key[] {
  const directories = new Set<Key>()
  for (const key of keys)
    for (let at = parentOf(key); at !== '' && !directories.has(at); at = parentOf(at)) directories.add(at)
  const files = [...directories].flatMap((at) => [child(at, '.gitignore'), child(at, '.gitattributes')])
  return files.filter((key) => head.at(key)?.type === 'file')
}

/**
 * Lists keys as NUL-terminated paths for Git. A `./` prefix keeps a leading colon from being read as pathspec magic.
 */
function listOf(keys: Key[], prefix = ''): string {
  return keys.map((key) => `${prefix}${below(key, PROJECT)}\0`).join('')
}
