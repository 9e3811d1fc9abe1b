// Finds changes in commits and in the index that the host would run by itself. A checkout, rebase, stash or restore on
// the host writes out what Git has stored, so each version that an apply gives to Git is judged like a work tree file.

import { hash } from 'node:crypto'
import { shown } from '../../../evidence/index.ts'
import { type Git, linesOf } from '../../../git/index.ts'
import { PawlError } from '../../../model/errors.ts'
import { below, child, isWithin } from '../../../model/paths.ts'
import { withNewObjects } from '../../../review/index.ts'
import { Draft, graft } from '../../../tree/draft.ts'
import { newFile } from '../../../tree/git/directory.ts'
import { formatIndex, GITLINK, STAT } from '../../../tree/git/index-file.ts'
import { positionOf } from '../../../tree/git/refs.ts'
import { joinedIndex } from '../../../tree/git/split-index.ts'
import { readIndex, sameIndex, staged } from '../../../tree/git/staging.ts'
import { submoduleRepositories } from '../../../tree/git/submodules.ts'
import { workTreeOf } from '../../../tree/git/work-trees.ts'
import { type Entry, type FileEntry, type Key, same, type Tree } from '../../../tree/tree.ts'
import type { Workspace } from '../../../workspace/index.ts'
import { LARGEST_BYTES } from './files.ts'
import { withoutAutorun } from './hold.ts'

/** A file or a submodule pointer as a commit or the index has it. */
interface Version {
  key: Key
  /** Git's mode, with the file type in the upper bits. 0 means a deletion. */
  mode: number
  /** The id of its blob, or of the submodule's commit. */
  id: string
}

export interface RiskyCommit {
  /** The repository that has the commit. It is a submodule's if a pointer leads to the commit. */
  gitDir: Key
  commit: string
  keys: Key[]
  /** Why the commit or its history could not be read, if it could not. There are then no `keys`. */
  failure?: string | undefined
  /** The targets of the submodule pointers that lead to the commit. */
  pointers?: string[]
  /** The other risky commits that come with the same tip. */
  others?: RiskyCommit[]
}

export const OLDEST_FIRST = ['--parents', '--topo-order', '--reverse']

/** Bounds the search for the tips that Git cannot read, because a partial clone can have thousands. */
const MOST_SPLITS = 32
const [TYPE, FILE, LINK, DELETED] = [0o170000, 0o100000, 0o120000, 0]
/** A change in `git diff-tree --raw`. A merge has a mode and an id for each parent before its own. */
const CHANGE = /^:.* (\d{6})(?: [0-9a-f]{40,64})* ([0-9a-f]{40,64}) \w+$/
const REMOVED_SUBMODULE = /^:+(160000 )+000000 /
/** Stands in for any content. An executable that is too large to read is held back at every path that the host runs. */
const UNREADABLE: FileEntry = { type: 'file', mode: 0o755, mtime: '0', stamp: '', content: '', size: LARGEST_BYTES + 1 }

/** One of the project's repositories, as an apply would leave it. */
export interface Repository {
  workspace: Workspace
  gitDir: Key
  /** The base, plus the changes that may be applied. */
  offered: Tree
  env: NodeJS.ProcessEnv
  /** The commits, in any repository, that this apply is known to deliver. A submodule may point to them. */
  delivered: string[]
  /** Where the files would be checked out, if a submodule pointer decides that. */
  top?: Key
}

/**
 * Finds the `tips` that bring a risky commit, and returns one such commit for each. A commit is risky if it has a change
 * that apply would hold back and that `offered` does not make too, or if Git cannot read it. The history of the
 * `accepted` objects is not judged.
 */
export async function riskyTips(
  repository: Repository,
  tips: string[],
  accepted: string[] = [],
): Promise<Map<string, RiskyCommit>> {
  if (tips.length === 0) return new Map()
  return withNewObjects(repository.workspace, repository.gitDir, (git) => judgeTips(repository, git, tips, accepted))
}

/** Git gives up at the first object that it lacks, so a batch that fails is halved to let the readable tips through. */
async function judgeTips(
  repository: Repository,
  git: Git,
  tips: string[],
  accepted: string[],
): Promise<Map<string, RiskyCommit>> {
  const found = new Map<string, RiskyCommit>()
  const batches = [tips]
  let splits = 0
  for (const batch of batches) {
    try {
      // A ref that leads nowhere is refused later, with its own message.
      const history = await git(['rev-list', ...OLDEST_FIRST, '--ignore-missing', '--stdin', '--not', '--all'], {
        input: lines([...batch, ...accepted.map((id) => `^${id}`)]),
      })
      const risky = await riskyCommits(repository, git, linesOf(history))
      if (risky.size === 0) continue
      const input = lines(batch.map((tip) => `${tip}^{commit}`))
      const peeled = linesOf(await git(['cat-file', '--batch-check=%(objectname)'], { input }))
      for (const [at, tip] of batch.entries()) {
        const commit = risky.get(peeled[at] ?? '')
        if (commit) found.set(tip, commit)
      }
    } catch (error) {
      const risky = unreadable(repository, error)
      const half = Math.floor(batch.length / 2)
      if (half > 0 && splits++ < MOST_SPLITS) batches.push(batch.slice(0, half), batch.slice(half))
      else for (const tip of batch) found.set(tip, { ...risky, commit: tip })
    }
  }
  return found
}

/**
 * Turns a failure of Git's into the verdict on a commit, and throws any other error. A repository may lack objects, as
 * one cloned with `--filter=tree:0` does, and that must not stop the rest of the apply.
 */
export function unreadable({ gitDir }: Repository, error: unknown): Omit<RiskyCommit, 'commit'> {
  if (!(error instanceof PawlError) || error.code !== 'refused') throw error
  return { gitDir, keys: [], failure: error.message.split('\n')[0] ?? '' }
}

/**
 * Maps each commit that is risky, or descends from one that is, to that risky commit. `history` has the lines that `git
 * rev-list` prints with `OLDEST_FIRST`.
 */
export async function riskyCommits(
  repository: Repository,
  git: Git,
  history: string[],
): Promise<Map<string, RiskyCommit>> {
  const commits = history.map((line) => line.split(' '))
  const changes = await changesIn(
    git,
    topOf(repository),
    commits.map(([commit = '']) => commit),
  )
  const versions = [...changes.values()].flat()
  const held = await heldAmong(repository, git, await watchedAmong(repository, versions))
  const pointers = await riskyPointers(repository, versions)
  const risky = new Map<string, RiskyCommit>()
  for (const [commit = '', ...parents] of held.size + pointers.size > 0 ? commits : []) {
    const changed = changes.get(commit) ?? []
    const keys = changed.flatMap((version) => (held.get(identity(version)) === 'risky' ? version.key : []))
    const missing = keys.length === 0 ? changed.find((version) => held.has(identity(version))) : undefined
    const failure = missing && `the repository lacks that version of ${shown(repository.workspace.layout, missing.key)}`
    const reached = [
      ...changed.map((version) => pointers.get(identity(version))),
      ...parents.map((id) => risky.get(id)),
    ]
    const own = keys.length > 0 || failure ? { gitDir: repository.gitDir, commit, keys, failure } : undefined
    const found = together([own, ...reached])
    if (found) risky.set(commit, found)
  }
  return risky
}

/** Joins several findings into the first, so that whoever lets a tip through is told of all that it brings. */
export function together(findings: (RiskyCommit | undefined)[]): RiskyCommit | undefined {
  const present = [...new Set(findings)].filter((each) => each !== undefined)
  if (present.length <= 1) return present[0]
  const byCommit = new Map<string, RiskyCommit>()
  for (const each of present.flatMap(({ others = [], ...own }) => [own, ...others])) {
    const pointers = [...new Set([byCommit.get(each.commit), each].flatMap((found) => found?.pointers ?? []))]
    byCommit.set(each.commit, pointers.length > 0 ? { ...each, pointers } : each)
  }
  const [first, ...others] = byCommit.values()
  return first && { ...first, others }
}

/**
 * Maps the `identity` of each submodule pointer that brings a risky commit to that commit. `git submodule update` checks
 * a pointer's target out even if no ref leads to it, so the target is judged as a tip of each repository that has it.
 */
async function riskyPointers(repository: Repository, versions: Version[]): Promise<Map<string, RiskyCommit>> {
  const { workspace, delivered } = repository
  const { store, layout, state, project } = workspace
  const found = new Map<string, RiskyCommit>()
  const targets = new Map<Key, Set<string>>()
  for (const { key, mode, id } of versions)
    if ((mode & TYPE) === GITLINK) targets.set(key, (targets.get(key) ?? new Set<string>()).add(id))
  if (targets.size === 0) return found
  const sources = [state.head, project.host].flatMap((root) =>
    submoduleRepositories(store, layout, root, repository.gitDir, [...targets.keys()]),
  )
  const input = lines([...targets.values()].flatMap((ids) => [...ids]))
  for (const gitDir of new Set(sources)) {
    await withNewObjects(workspace, gitDir, async (git) => {
      // If Git cannot say which targets it has, as in a partial clone, all of them are judged.
      const absent = await git(['cat-file', '--batch-check=%(objectname)'], { input, accept: [128] })
      const missing = new Set(absent.match(/^\w+(?= missing$)/gm))
      for (const [top, ids] of targets) {
        const tips = [...ids].filter((id) => !missing.has(id))
        if (tips.length === 0) continue
        for (const [id, risky] of await judgeTips({ ...repository, gitDir, top }, git, tips, delivered))
          found.set(identity({ key: top, mode: GITLINK, id }), { ...risky, pointers: [id, ...(risky.pointers ?? [])] })
      }
    })
  }
  return found
}

/** Returns `offered` with each change that apply would hold back unstaged, unless `offered` makes that change too. */
export async function withoutStaged(repository: Repository): Promise<Tree> {
  const { workspace, gitDir, offered } = repository
  const { store, state } = workspace
  const [top, indexKey] = [topOf(repository), child(gitDir, 'index')]
  const [old, file] = [state.base, offered].map((tree) => joinedIndex(store, tree.subtree(gitDir)))
  if (file?.type !== 'file' || sameIndex(store, old, file)) return offered
  const [before, index] = [readIndex(store, old)?.paths, readIndex(store, file)]
  if (!index) return offered
  const versions = [...new Set([...(before?.keys() ?? []), ...index.paths.keys()])].flatMap((path) => {
    const [key, entries] = [child(top, path), index.paths.get(path)]
    // A sparse index has one entry for a whole directory that is not checked out.
    if (path.endsWith('/') || staged(before?.get(path)) === staged(entries)) return []
    return (
      entries?.map(({ id, stat }) => ({ key, mode: stat.readUInt32BE(STAT.mode), id })) ?? {
        key,
        mode: DELETED,
        id: '',
      }
    )
  })
  const watched = await watchedAmong(repository, versions)
  const pointers = await riskyPointers(repository, versions)
  if (watched.length + pointers.size === 0) return offered
  const held = await withNewObjects(workspace, gitDir, async (git) => {
    const risky = await heldAmong(repository, git, watched)
    const found = versions.filter((version) => risky.has(identity(version)) || pointers.has(identity(version)))
    return outsideCommit(git, top, positionOf(store, offered, gitDir).commit, found)
  })
  if (held.length === 0) return offered

  const paths = new Map(index.paths)
  for (const { key } of held) {
    const path = below(key, top)
    const entries = before?.get(path)
    if (entries) paths.set(path, entries)
    else paths.delete(path)
  }
  const written = store.write(formatIndex({ ...index, paths }))
  return new Draft(offered).set(indexKey, { ...file, stamp: '', ...written }).finish()
}

/** Returns the versions that `commit` does not have. Unstaging a committed version would stage its reversal. */
async function outsideCommit(git: Git, top: Key, commit: string | undefined, versions: Version[]): Promise<Version[]> {
  if (!commit || versions.length === 0) return versions
  const listing = linesOf(await git(['ls-tree', '-rz', '--full-tree', commit], { accept: [128] }), '\0')
  const ids = new Map(listing.map((line) => [line.slice(line.indexOf('\t') + 1), line.slice(0, line.indexOf('\t'))]))
  return versions.filter(
    ({ key, mode, id }) =>
      ids.get(below(key, top)) !==
      (mode === DELETED ? undefined : `${mode.toString(8)} ${mode === GITLINK ? 'commit' : 'blob'} ${id}`),
  )
}

/** The files and pointers that each commit changes. A merge changes those that it takes from none of its parents. */
async function changesIn(git: Git, top: Key, commits: string[]): Promise<Map<string, Version[]>> {
  // Without `none`, a submodule's `ignore` setting would hide its pointer.
  const options = ['--stdin', '--raw', '-r', '-c', '-z', '--root', '--no-renames', '--ignore-submodules=none']
  const fields =
    commits.length > 0 ? linesOf(await git(['diff-tree', ...options], { input: lines(commits) }), '\0') : []
  const changes = new Map<string, Version[]>()
  let versions: Version[] = []
  for (let at = 0; at < fields.length; at++) {
    const [, mode, id] = CHANGE.exec(fields[at] ?? '') ?? []
    // Git leaves the files of a removed submodule where they are.
    if (REMOVED_SUBMODULE.test(fields[at] ?? '')) at++
    else if (mode && id) versions.push({ key: child(top, fields[++at] ?? ''), mode: Number.parseInt(mode, 8), id })
    else {
      versions = []
      changes.set(fields[at] ?? '', versions)
    }
  }
  return changes
}

/**
 * Returns the distinct versions whose paths could be held back. This reads no content, so Git is asked for few blobs.
 */
async function watchedAmong(repository: Repository, versions: Version[]): Promise<Version[]> {
  if (versions.length === 0) return []
  const { workspace, offered, env } = repository
  const distinct = [...new Map(versions.map((version) => [identity(version), version])).values()]
  const files = distinct.filter(({ key, mode }) => (mode & TYPE) === FILE || (mode === DELETED && offered.at(key)))
  const draft = draftFor(repository)
  for (const { key } of files) draft.set(key, UNREADABLE)
  const probe = draft.finish()
  const held = await heldIn(workspace, probe, env)
  const isNewLink = ({ key, mode, id }: Version): boolean => {
    const present = offered.at(key)
    return (mode & TYPE) === LINK && (present?.type !== 'link' || blobId(present.target, id.length) !== id)
  }
  // One commit can have a file where another has a directory. The probe holds only one, so the other is kept too.
  return [
    ...files.filter(({ key }) => covers(held, key) || probe.at(key) !== UNREADABLE),
    ...distinct.filter(isNewLink),
  ]
}

/** Reads each version's content, and maps the `identity` of those that apply would hold back to the cause. */
async function heldAmong(
  repository: Repository,
  git: Git,
  versions: Version[],
): Promise<Map<string, 'risky' | 'missing'>> {
  const { workspace, offered, env } = repository
  const waiting = new Map<Version, Entry | undefined>()
  const found = new Map<string, 'risky' | 'missing'>()
  for (const version of versions) {
    const entry = await entryOf(workspace, git, version, offered.at(version.key))
    if (entry === UNREADABLE) found.set(identity(version), 'missing')
    else if (!same(entry, offered.at(version.key))) waiting.set(version, entry)
  }
  // A tree holds one version of each file, so each round judges the versions that no later one has overwritten.
  while (waiting.size > 0) {
    const draft = draftFor(repository)
    for (const [{ key }, entry] of waiting) draft.set(key, entry)
    const tree = draft.finish()
    const held = await heldIn(workspace, tree, env)
    const placed = [...waiting].filter(([{ key }, entry]) => tree.at(key) === entry)
    // A path that no tree can hold cannot be judged, so it is held back.
    for (const [version] of placed.length > 0 ? placed : [...waiting]) {
      if (placed.length === 0 || covers(held, version.key)) found.set(identity(version), 'risky')
      waiting.delete(version)
    }
  }
  return found
}

/**
 * Reads a version from Git as a tree entry. Git keeps only the executable bit, so the other bits come from `present`.
 */
async function entryOf(
  { store }: Workspace,
  git: Git,
  { mode, id }: Version,
  present: Entry | undefined,
): Promise<Entry | undefined> {
  if (mode === DELETED) return undefined
  const text = await git(['cat-file', 'blob', id], { accept: [128] })
  // `git add -N` names the empty blob without storing it. Any other that is missing, a partial clone may fetch later.
  if (text === '' && id !== blobId('', id.length)) return UNREADABLE
  if ((mode & TYPE) === LINK) return { type: 'link', mode: 0o777, mtime: '0', target: text }
  const file = newFile(store, text, present)
  return (mode & 0o100) === (file.mode & 0o100) ? file : { ...file, mode: mode & 0o777 }
}

function topOf({ workspace: { store, layout }, offered, gitDir, top }: Repository): Key {
  return top ?? workTreeOf(store, layout, offered, gitDir)
}

/** Starts a tree to judge versions in. It has a new repository's `.git`, because that decides which files are hooks. */
function draftFor(repository: Repository): Draft {
  const { base } = repository.workspace.state
  const key = child(topOf(repository), '.git')
  return new Draft(base.at(key) ? base : graft(base, repository.offered, [key]))
}

async function heldIn(workspace: Workspace, tree: Tree, env: NodeJS.ProcessEnv): Promise<Key[]> {
  const { heldBack } = await withoutAutorun(workspace, [workspace.state.base, tree], [], env)
  return heldBack.map(({ key }) => key)
}

function identity({ key, mode, id }: Version): string {
  return `${mode} ${id} ${key}`
}

export function lines(words: string[]): string {
  return words.map((word) => `${word}\n`).join('')
}

function covers(held: Key[], key: Key): boolean {
  return held.some((each) => isWithin(key, each))
}

function blobId(text: string, length: number): string {
  return hash(length === 40 ? 'sha1' : 'sha256', Buffer.from(`blob ${text.length}\0${text}`, 'latin1'))
}
