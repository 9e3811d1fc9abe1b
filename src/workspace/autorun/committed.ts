// A checkout, a rebase, a stash or a restore on the host writes what Git has. So each version of a file that an apply
// gives to Git is judged as if it were in the work tree.
import { hash } from 'node:crypto'
import { child, isWithin } from '../../model/paths.ts'
import { type Git, linesOf } from '../../record/git.ts'
import { Draft } from '../../tree/draft.ts'
import { newFile } from '../../tree/git/directory.ts'
import { formatIndex, STAT } from '../../tree/git/index-file.ts'
import { readIndex, sameIndex, staged } from '../../tree/git/staging.ts'
import { PROJECT } from '../../tree/layout.ts'
import { type Entry, type FileEntry, type Key, same, type Tree } from '../../tree/tree.ts'
import { type MovedRef, withNewObjects } from '../new-in-commits.ts'
import type { Workspace } from '../workspace.ts'
import { LARGEST_BYTES } from './files.ts'
import { withoutAutorun } from './hold.ts'

/** A file as a commit or the index has it. */
interface Version {
  key: Key
  /** As Git stores it, with the type in its upper bits. */
  mode: number
  /** The id of its blob. */
  id: string
}

export interface RiskyCommit {
  commit: string
  keys: Key[]
}

const [TYPE, FILE, LINK] = [0o170000, 0o100000, 0o120000]
/** A change in `git diff-tree --raw`. A merge has a mode and an id for each parent before its own. */
const CHANGE = /^:.* (\d{6})(?: [0-9a-f]{40,64})* ([0-9a-f]{40,64}) \w+$/
/** A program that cannot be read is held back wherever the host would run anything. */
const UNREADABLE: FileEntry = { type: 'file', mode: 0o755, mtime: '0', stamp: '', content: '', size: LARGEST_BYTES + 1 }

/** The newest of the commits that `ref` brings with a file that the host would run, unless `offered` has that file too. */
export async function autorunInCommits(
  workspace: Workspace,
  refs: MovedRef[],
  offered: Tree,
  env: NodeJS.ProcessEnv,
): Promise<Map<MovedRef, RiskyCommit>> {
  const found = new Map<MovedRef, RiskyCommit>()
  if (refs.length === 0) return found
  await withNewObjects(workspace, async (git) => {
    for (const ref of refs) {
      const commits = await versionsBroughtBy(git, ref.brings)
      const watched = await watchedAmong(workspace, [...commits.values()].flat(), offered, env)
      for (const [commit, versions] of commits) {
        const keys = await heldAmong(workspace, git, versions.filter(watched), offered, env)
        if (keys.length > 0) found.set(ref, { commit, keys })
        if (keys.length > 0) break
      }
    }
  })
  return found
}

/** `offered`, with an index that stages no file that the host would run, unless `offered` has that file too. */
export async function withoutStaged(workspace: Workspace, offered: Tree, env: NodeJS.ProcessEnv): Promise<Tree> {
  const { store, layout, state } = workspace
  const indexKey = child(layout.gitDir, 'index')
  const [old, file] = [state.base.at(indexKey), offered.at(indexKey)]
  if (file?.type !== 'file' || sameIndex(store, old, file)) return offered
  const [before, index] = [readIndex(store, old)?.paths, readIndex(store, file)]
  if (!index) return offered
  const versions = [...index.paths]
    .filter(([path, entries]) => staged(before?.get(path)) !== staged(entries))
    .flatMap(([path, entries]) =>
      entries.map(({ id, stat }) => ({ key: child(PROJECT, path), mode: stat.readUInt32BE(STAT.mode), id })),
    )
  const watched = versions.filter(await watchedAmong(workspace, versions, offered, env))
  if (watched.length === 0) return offered
  const held = await withNewObjects(workspace, (git) => heldAmong(workspace, git, watched, offered, env))
  if (!held?.length) return offered

  const paths = new Map(index.paths)
  for (const path of index.paths.keys()) {
    if (!covers(held, child(PROJECT, path))) continue
    const entries = before?.get(path)
    if (entries) paths.set(path, entries)
    else paths.delete(path)
  }
  return new Draft(offered)
    .set(indexKey, { ...file, stamp: '', ...store.write(formatIndex({ ...index, paths })) })
    .finish()
}

/** For each commit that leads to `tips` and that the host lacks, newest first, the files that it adds or changes. */
async function versionsBroughtBy(git: Git, tips: string[]): Promise<Map<string, Version[]>> {
  // A ref that leads nowhere is refused later, with its own message.
  const input = await git(['rev-list', ...tips, '--not', '--all'], { accept: [128] })
  const options = ['--stdin', '--raw', '-r', '-c', '-z', '--root', '--no-renames', '--ignore-submodules']
  const fields = linesOf(input && (await git(['diff-tree', ...options], { input })), '\0')
  const commits = new Map<string, Version[]>()
  let versions: Version[] = []
  for (let at = 0; at < fields.length; at++) {
    const [, mode, id] = CHANGE.exec(fields[at] ?? '') ?? []
    if (mode && id) versions.push({ key: child(PROJECT, fields[++at] ?? ''), mode: Number.parseInt(mode, 8), id })
    else {
      versions = []
      commits.set(fields[at] ?? '', versions)
    }
  }
  return commits
}

/** Gives a test for the versions that could be held back. It needs no content, so that Git is asked for few. */
async function watchedAmong(
  workspace: Workspace,
  versions: Version[],
  offered: Tree,
  env: NodeJS.ProcessEnv,
): Promise<(version: Version) => boolean> {
  const draft = new Draft(workspace.state.base)
  for (const { key, mode } of versions) if ((mode & TYPE) === FILE) draft.set(key, UNREADABLE)
  const probe = draft.finish()
  const held = await heldIn(workspace, probe, env)
  return ({ key, mode, id }) => {
    // One commit can have a file where another has a directory.
    if ((mode & TYPE) === FILE) return covers(held, key) || probe.at(key)?.type !== 'file'
    const present = offered.at(key)
    return (mode & TYPE) === LINK && (present?.type !== 'link' || blobId(present.target, id.length) !== id)
  }
}

async function heldAmong(
  workspace: Workspace,
  git: Git,
  versions: Version[],
  offered: Tree,
  env: NodeJS.ProcessEnv,
): Promise<Key[]> {
  const draft = new Draft(workspace.state.base)
  for (const { key, mode, id } of versions) {
    // The index may name a blob that the repository lacks, as after `git add -N`.
    const text = await git(['cat-file', 'blob', id], { accept: [128] })
    const present = offered.at(key)
    const file = newFile(workspace.store, text, present)
    const entry: Entry =
      (mode & TYPE) === LINK
        ? { type: 'link', mode: 0o777, mtime: '0', target: text }
        : { ...file, mode: Boolean(mode & 0o100) === Boolean(file.mode & 0o100) ? file.mode : mode & 0o777 }
    if (!same(entry, present)) draft.set(key, entry)
  }
  return heldIn(workspace, draft.finish(), env)
}

async function heldIn(workspace: Workspace, tree: Tree, env: NodeJS.ProcessEnv): Promise<Key[]> {
  const { heldBack } = await withoutAutorun(workspace, [workspace.state.base, tree], [], env)
  return heldBack.map(({ key }) => key)
}

function covers(held: Key[], key: Key): boolean {
  return held.some((each) => isWithin(key, each))
}

function blobId(text: string, length: number): string {
  return hash(length === 40 ? 'sha1' : 'sha256', Buffer.from(`blob ${text.length}\0${text}`, 'latin1'))
}
