// Gives a real repository the objects that it lacks. Git does the work, so each one is checked against its id.

import { randomUUID } from 'node:crypto'
import { closeSync, mkdirSync, openSync, writeFileSync } from 'node:fs'
import { removeTree } from '../linux/directories.ts'
import { PawlError } from '../model/errors.ts'
import { NOTHING_CHANGED, prose } from '../model/hints.ts'
import { type BytePath, child, native, toText } from '../model/paths.ts'
import { creation, materialize, type Store } from '../store/index.ts'
import { changedGitDirs, commonDirOf, readText, shallowEnds } from '../tree/git/directory.ts'
import { GITLINK, STAT } from '../tree/git/index-file.ts'
import { OBJECT_FILE } from '../tree/git/offer.ts'
import { changedReflogs, changedRefs, readReflog, readRefs, reflogTarget, STASH } from '../tree/git/refs.ts'
import { joinedIndex } from '../tree/git/split-index.ts'
import { readIndex, sameIndex } from '../tree/git/staging.ts'
import { type Layout, pathOf } from '../tree/layout.ts'
import { takeChanges } from '../tree/partial.ts'
import { directory, type Key, Tree, treeOf } from '../tree/tree.ts'
import { type Git, gitIn, linesOf } from './git.ts'

/** As in Git: fewer objects than this are stored loose. */
const UNPACK_LIMIT = 100

export interface Wanted {
  /** What refs point to. */
  required: string[]
  /** What reflogs and the index mention. A repository may lack these and still be valid. */
  optional: string[]
  /** The commits at which a shallow history no longer ends. */
  deepened?: string[]
}

export interface Receiver {
  store: Store
  /** The variables with which Git runs. */
  env: NodeJS.ProcessEnv
  /** The path of a repository, and that Git directory as last scanned. */
  gitDir: BytePath
  host: Tree
}

/** Copies from `source` to the host's repositories every object that they need to go from `before` to `after`. */
export async function supplyObjects(
  store: Store,
  layout: Layout,
  before: Tree,
  after: Tree,
  source: Tree,
): Promise<void> {
  const repositories = new Map<Key, Wanted>()
  for (const { key, before: old, after: fresh } of changedGitDirs(before, after)) {
    const common = commonDirOf(key)
    // A new repository arrives whole.
    if (!fresh || !before.at(child(common, 'objects'))) continue
    const wanted = repositories.get(common) ?? { required: [], optional: [] }
    repositories.set(common, wanted)
    addWanted(store, wanted, treeOf(old), treeOf(fresh))
  }
  for (const [key, wanted] of repositories) {
    const receiver = { store, env: process.env, gitDir: pathOf(layout, key), host: before.subtree(key) }
    await transferObjects(receiver, source.subtree(key), wanted)
  }
}

function addWanted(store: Store, wanted: Wanted, before: Tree, after: Tree): void {
  const remaining = new Set(shallowEnds(store, after))
  wanted.deepened = [...(wanted.deepened ?? []), ...shallowEnds(store, before).filter((id) => !remaining.has(id))]
  const refs = readRefs(store, after)
  for (const name of changedRefs(readRefs(store, before), refs)) {
    const value = refs.get(name)
    if (value && !value.startsWith('ref: ')) wanted.required.push(value)
  }
  for (const name of changedReflogs(store, before, after)) {
    const known = new Set(readReflog(store, before, name))
    for (const line of readReflog(store, after, name).filter((each) => !known.has(each))) {
      wanted.optional.push(reflogTarget(line) ?? '')
      // Apply may have left out the entry that led to the commit where this one starts.
      if (name !== STASH) wanted.optional.push(/^[0-9a-f]{40,64}(?= )/.exec(line)?.[0] ?? '')
    }
  }
  const [was, is] = [joinedIndex(store, before), joinedIndex(store, after)]
  if (sameIndex(store, was, is)) return
  const old = readIndex(store, was)?.paths
  for (const [path, entries] of readIndex(store, is)?.paths ?? []) {
    for (const { id, stat } of entries) {
      if (stat.readUInt32BE(STAT.mode) !== GITLINK && old?.get(path)?.[0]?.id !== id) wanted.optional.push(id)
    }
  }
}

/** Copies the `wanted` objects into a repository. `source` is a Git directory that has them. */
export async function transferObjects(into: Receiver, source: Tree, wanted: Wanted): Promise<void> {
  const ids = [...new Set([...wanted.required, ...wanted.optional])].filter((id) => /[1-9a-f]/.test(id))
  const { deepened = [] } = wanted
  if (ids.length + deepened.length === 0) return
  await withObjectsOf(into, source, async (both, scratch) => {
    const receiver = gitIn(toText(scratch), into.env, locationOf(into.gitDir, scratch))
    const present = new Set(
      linesOf(await both(['cat-file', '--batch-check=%(objectname)'], { input: `${ids.join('\n')}\n` })),
    )
    const missing = wanted.required.find((id) => !present.has(id))
    if (missing)
      throw new PawlError(
        'refused',
        prose`a ref points to ${missing}, which the repository does not have.${NOTHING_CHANGED}`,
      )
    const list = async (tips: string[], args: string[]): Promise<string> =>
      tips.length > 0 ? both(args, { input: `${tips.join('\n')}\n` }) : ''
    const walk = ['rev-list', '--objects', '--missing=allow-promisor', '--ignore-missing', '--stdin']
    const tips = ids.filter((id) => present.has(id))
    // The host's refs lead to a deepened commit, but the host lacks its ancestors, and its own `shallow` file ends the
    // walk there. So they are listed separately.
    const behind = await list(deepened, [...endingAs('source', scratch), ...walk])
    const objects = (await list(tips, [...walk, '--not', '--all'])) + behind
    if (objects === '') return
    const pack = native(child(scratch, 'transfer.pack'))
    await withFile(openSync(pack, 'w'), (stdout) =>
      both(['pack-objects', '--quiet', '--local', '--stdout'], { input: objects, stdout }),
    )
    const unpack = linesOf(objects).length < UNPACK_LIMIT ? ['unpack-objects', '-q'] : ['index-pack', '--stdin']
    await withFile(openSync(pack, 'r'), (stdin) =>
      receiver(['-c', 'core.fsync=objects,derived-metadata', ...unpack], { stdin }),
    )
  })
}

/** Runs `use` with a Git that has the refs of the repository at `gitDir`, if any, and the objects of `source` too. */
export async function withObjectsOf<T>(
  { store, env, gitDir, host }: Receiver,
  source: Tree,
  use: (git: Git, scratch: BytePath) => Promise<T>,
): Promise<T> {
  const scratch = store.path('tmp', randomUUID())
  mkdirSync(native(scratch))
  try {
    await materialize(store, scratch, creation('objects', directory(objectsBeyond(host, source))))
    const ends = { host: shallowEnds(store, host), source: shallowEnds(store, source) }
    for (const [side, ids] of Object.entries({ ...ends, either: [...ends.host, ...ends.source] }))
      if (ids.length > 0) writeFileSync(native(child(scratch, `shallow-${side}`)), `${ids.join('\n')}\n`)
    const isNew = !host.at('objects')
    if (isNew) {
      const format = /objectformat *= *sha256/i.test(readText(store, source.at('config'))) ? 'sha256' : 'sha1'
      await gitIn(toText(scratch), env, {})(['init', '-q', '--bare', '--template=', `--object-format=${format}`])
    }
    const git = gitIn(toText(scratch), env, {
      ...locationOf(isNew ? scratch : gitDir, scratch),
      GIT_OBJECT_DIRECTORY: toText(child(scratch, 'objects')),
      ...(!isNew && { GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(toText(child(gitDir, 'objects'))) }),
      // History ends where either side's does, so that the host's refs never seem to reach commits that it lacks.
      ...(ends.source.length > 0 && { GIT_SHALLOW_FILE: toText(child(scratch, 'shallow-either')) }),
    })
    return await use(git, scratch)
  } finally {
    await removeTree(scratch)
  }
}

/** The options that make the Git of `withObjectsOf` end a shallow history where one side alone does. */
export function endingAs(side: 'host' | 'source', scratch: BytePath): string[] {
  return ['--shallow-file', toText(child(scratch, `shallow-${side}`))]
}

function locationOf(gitDir: BytePath, workTree: BytePath): NodeJS.ProcessEnv {
  return { GIT_DIR: toText(gitDir), GIT_WORK_TREE: toText(workTree), GIT_NO_LAZY_FETCH: '1' }
}

/** The object files that the Git directory `source` has and `host` lacks. */
export function objectsBeyond(host: Tree, source: Tree): Tree {
  const lacking = (key: Key): boolean => OBJECT_FILE.test(key) && !host.at(child('objects', key))
  return takeChanges(Tree.empty, source.subtree('objects'), lacking)
}

async function withFile(fd: number, use: (fd: number) => Promise<unknown>): Promise<void> {
  try {
    await use(fd)
  } finally {
    closeSync(fd)
  }
}
