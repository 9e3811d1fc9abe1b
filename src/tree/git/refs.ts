// Reads and writes refs and reflogs, in whichever format a Git directory stores them. Nothing above this file needs to
// know the format.
import { PawlError } from '../../model/errors.ts'
import { NOTHING_CHANGED, prose } from '../../model/hints.ts'
import type { Blobs } from '../content.ts'
import { compare } from '../diff.ts'
import { type Key, same, type Tree } from '../tree.ts'
import { commonDirOf } from './directory.ts'
import { readRefFiles, readReflogFile, writeRefFiles } from './ref-files.ts'
import { appendTable, logLines, REFTABLE, readStack, usesReftable } from './reftable/stack.ts'
import { tagPeeler } from './tags.ts'

/** Maps each ref's name to an object id or `ref: NAME`. */
export type Refs = ReadonlyMap<string, string>

export const STASH = 'refs/stash'
/** The refs beside HEAD in which Git notes what it is doing. MERGE_HEAD and FETCH_HEAD are files in every format. */
export const ROOT_REFS = `ORIG_HEAD CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD AUTO_MERGE MERGE_AUTOSTASH BISECT_HEAD
  BISECT_EXPECTED_REV NOTES_MERGE_PARTIAL NOTES_MERGE_REF`.split(/\s+/)
/** The entries of a Git directory that hold refs and reflogs. */
export const REF_STORAGE = ['HEAD', ...ROOT_REFS, 'refs', 'packed-refs', 'logs', REFTABLE]

const VALUE = /^([0-9a-f]{40}|[0-9a-f]{64}|ref: refs\/.+)$/
// A ref's name is used as a path, so names that Git itself would refuse are ignored.
const BAD_NAME = /\.\.|\/\/|\/\.|[/.]$|\.lock(\/|$)|@\{|[\0- ~^:?*[\\\x7f]/

const known = new WeakMap<Tree, { all: Refs; refs: Refs }>()

/** HEAD and the refs below `refs/`. */
export function readRefs(blobs: Blobs, gitDir: Tree): Refs {
  return refsIn(blobs, gitDir).refs
}

/** As `readRefs`, with the `ROOT_REFS` too. */
export function readAllRefs(blobs: Blobs, gitDir: Tree): Refs {
  return refsIn(blobs, gitDir).all
}

function refsIn(blobs: Blobs, gitDir: Tree): { all: Refs; refs: Refs } {
  const cached = known.get(gitDir)
  if (cached) return cached
  const all = validRefs(blobs, gitDir)
  const refs = new Map(all)
  for (const name of ROOT_REFS) refs.delete(name)
  known.set(gitDir, { all, refs })
  return { all, refs }
}

function validRefs(blobs: Blobs, gitDir: Tree): Refs {
  const stored = usesReftable(gitDir)
    ? [...(readStack(blobs, gitDir)?.refs ?? [])].map(([name, { value = '' }]) => [name, value] as const)
    : readRefFiles(blobs, gitDir, ['HEAD', ...ROOT_REFS])
  const refs = new Map<string, string>()
  for (const [name, value] of stored)
    if (isRefName(name) && VALUE.test(value) && isRefName(targetOf(value) ?? name)) refs.set(name, value)
  return refs
}

function isRefName(name: string): boolean {
  return name.startsWith('refs/') ? !BAD_NAME.test(name) : name === 'HEAD' || ROOT_REFS.includes(name)
}

/** False for a reftable with a missing or damaged table. It would otherwise seem that all its refs were deleted. */
export function canReadRefs(blobs: Blobs, gitDir: Tree): boolean {
  return !usesReftable(gitDir) || readStack(blobs, gitDir) !== undefined
}

/** Whether two Git directories store their refs and reflogs in the very same files. */
export function sameRefStorage(a: Tree, b: Tree): boolean {
  return REF_STORAGE.every((name) => same(a.entries.get(name), b.entries.get(name)))
}

/** New values for refs, and new lines for whole reflogs. Undefined deletes one. */
export interface RefUpdates {
  refs?: ReadonlyMap<string, string | undefined>
  logs?: ReadonlyMap<string, string[] | undefined>
  /** The Git directory that the values come from. It must be given for an annotated tag. */
  from?: Tree
}

export function writeRefs(blobs: Blobs, gitDir: Tree, updates: RefUpdates): Tree {
  const { refs = new Map(), logs = new Map(), from = gitDir } = updates
  if (refs.size + logs.size === 0) return gitDir
  if (!usesReftable(gitDir)) return writeRefFiles(blobs, gitDir, refs, logs, from)
  const stack = readStack(blobs, gitDir)
  if (stack)
    return appendTable(blobs, gitDir, stack, {
      refs,
      logs,
      source: readStack(blobs, from),
      peel: tagPeeler(blobs, from),
    })
  throw new PawlError(
    'refused',
    prose`cannot write refs: the repository's reftable is damaged or too large.${NOTHING_CHANGED}`,
    {
      hint: 'look at it with `git fsck`',
    },
  )
}

/**
 * Returns a function that finds those of `names` that Git cannot have beside a ref, because one name continues the
 * other, as `refs/heads/a/b` does `refs/heads/a`.
 */
export function nestedFinder(names: string[]): (name: string) => string[] {
  const all = new Set(names)
  const prefixes = (name: string): string[] => [...name.matchAll(/\//g)].map(({ index }) => name.slice(0, index))
  const below = new Map<string, string[]>()
  for (const name of names)
    for (const prefix of prefixes(name)) {
      if (!below.has(prefix)) below.set(prefix, [])
      below.get(prefix)?.push(name)
    }
  return (name) => [...prefixes(name).filter((prefix) => all.has(prefix)), ...(below.get(name) ?? [])]
}

export function changedRefs(before: Refs, after: Refs): string[] {
  return [...new Set([...before.keys(), ...after.keys()])].filter((name) => before.get(name) !== after.get(name)).sort()
}

/** The ref that a symbolic value points to. */
function targetOf(value: string | undefined): string | undefined {
  return value?.startsWith('ref: ') ? value.slice('ref: '.length) : undefined
}

/** What a work tree has checked out. A detached one has no branch, and an unborn branch no commit. */
export interface Position {
  branch: string | undefined
  commit: string | undefined
}

export function positionIn(blobs: Blobs, gitDir: Tree, commonDir: Tree): Position {
  const head = readRefs(blobs, gitDir).get('HEAD')
  const branch = targetOf(head)
  return { branch, commit: branch ? readRefs(blobs, commonDir).get(branch) : head }
}

export function positionOf(blobs: Blobs, root: Tree, gitDir: Key): Position {
  return positionIn(blobs, root.subtree(gitDir), root.subtree(commonDirOf(gitDir)))
}

export function samePosition(a: Position, b: Position): boolean {
  return a.branch === b.branch && a.commit === b.commit
}

/** A reflog's lines, oldest first. The stash is the reflog of `refs/stash`. */
export function readReflog(blobs: Blobs, gitDir: Tree, name: string): string[] {
  return findReflog(blobs, gitDir, name) ?? []
}

/** As `readReflog`, but undefined if the ref has no reflog. */
export function findReflog(blobs: Blobs, gitDir: Tree, name: string): string[] | undefined {
  if (!usesReftable(gitDir)) return readReflogFile(blobs, gitDir, name)
  const stack = readStack(blobs, gitDir)
  return stack?.logs.has(name) ? logLines(stack, name) : undefined
}

/** The names of the refs whose reflogs differ between two Git directories. */
export function changedReflogs(blobs: Blobs, before: Tree, after: Tree): string[] {
  const names = new Set<string>()
  compare(before.subtree('logs'), after.subtree('logs'), ({ key }) => Boolean(names.add(key)))
  if (!same(before.at(REFTABLE), after.at(REFTABLE)))
    for (const gitDir of [before, after])
      for (const name of readStack(blobs, gitDir)?.logs.keys() ?? []) names.add(name)
  const text = (gitDir: Tree, name: string): string | undefined => findReflog(blobs, gitDir, name)?.join('\n')
  return [...names].filter((name) => isRefName(name) && text(before, name) !== text(after, name))
}

/** The object that a reflog line moved to. */
export function reflogTarget(line: string | undefined): string | undefined {
  return line?.match(/^[0-9a-f]+ ([0-9a-f]{40,64}) /)?.[1]
}

/** Identifies a line without its first field, which Git rewrites when an earlier line is dropped. */
export function reflogIdentity(line: string): string {
  return line.slice(line.indexOf(' '))
}
