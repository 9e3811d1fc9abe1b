import type { Blobs } from '../content.ts'
import { walk } from '../diff.ts'
import { Draft } from '../draft.ts'
import type { Key, Tree } from '../tree.ts'
import { commonDirOf, newFile, readText } from './directory.ts'
import { readReftable, usesReftable } from './reftable.ts'

/** Maps each ref's name, including HEAD, to an object id or `ref: NAME`, in whatever format Git stores it. */
export type Refs = ReadonlyMap<string, string>

export const STASH = 'refs/stash'
export const REF_FILES = ['HEAD', 'refs', 'packed-refs', 'reftable']

const VALUE = /^([0-9a-f]{40}|[0-9a-f]{64}|ref: refs\/\S+)$/
const PACKED = /^([0-9a-f]{40,64}) (refs\/.+)$/gm
// A ref's name is used as a path, so names that Git itself would refuse are ignored.
const BAD_NAME = /\.\.|\/\/|\/\.|\/$|\.lock$|[\0- ]/

const known = new WeakMap<Tree, Refs>()

export function readRefs(blobs: Blobs, gitDir: Tree): Refs {
  const cached = known.get(gitDir)
  if (cached) return cached
  const refs = new Map<string, string>()
  const add = (name: string, value: string): void => {
    if (VALUE.test(value) && !BAD_NAME.test(name)) refs.set(name, value)
  }
  if (usesReftable(gitDir)) {
    // Skip ORIG_HEAD and similar entries in the tables, which mean nothing to another copy of the repository.
    for (const [name, value] of readReftable(blobs, gitDir) ?? []) if (/^(HEAD$|refs\/)/.test(name)) add(name, value)
  } else {
    for (const [, id = '', name = ''] of readText(blobs, gitDir.at('packed-refs')).matchAll(PACKED)) add(name, id)
    for (const [name, entry] of walk(gitDir.subtree('refs'), 'refs')) add(name, readText(blobs, entry).trim())
    add('HEAD', readText(blobs, gitDir.at('HEAD')).trim())
  }
  known.set(gitDir, refs)
  return refs
}

/** Sets refs as loose files, and deletes them wherever they are stored. It cannot write a reftable. */
export function writeRefs(blobs: Blobs, gitDir: Tree, updates: ReadonlyMap<string, string | undefined>): Tree {
  const draft = new Draft(gitDir)
  const deleted = new Set([...updates.keys()].filter((name) => updates.get(name) === undefined))
  for (const name of deleted) draft.set(name, undefined)
  for (const [name, value] of updates) if (value) draft.set(name, newFile(blobs, `${value}\n`, gitDir.at('HEAD')))
  if (deleted.size > 0) {
    const packed = readText(blobs, gitDir.at('packed-refs'))
    const kept = packed.replace(/^[0-9a-f]+ (.+)\n(\^.*\n)?/gm, (line, name) => (deleted.has(name) ? '' : line))
    if (kept !== packed) draft.set('packed-refs', newFile(blobs, kept, gitDir.at('packed-refs')))
  }
  return draft.finish()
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
  const head = usesReftable(gitDir)
    ? (readRefs(blobs, gitDir).get('HEAD') ?? '')
    : readText(blobs, gitDir.at('HEAD')).trim()
  const branch = targetOf(head)
  return { branch, commit: branch ? readRefs(blobs, commonDir).get(branch) : VALUE.exec(head)?.[0] }
}

export function positionOf(blobs: Blobs, root: Tree, gitDir: Key): Position {
  return positionIn(blobs, root.subtree(gitDir), root.subtree(commonDirOf(gitDir)))
}

export function samePosition(a: Position, b: Position): boolean {
  return a.branch === b.branch && a.commit === b.commit
}

/** A reflog's lines, oldest first. The stash is the reflog of `refs/stash`. */
export function readReflog(blobs: Blobs, gitDir: Tree, name: string): string[] {
  return readText(blobs, gitDir.at(`logs/${name}`))
    .split('\n')
    .filter(Boolean)
}

/** The object that a reflog line moved to. */
export function reflogTarget(line: string | undefined): string | undefined {
  return line?.match(/^[0-9a-f]+ ([0-9a-f]{40,64}) /)?.[1]
}

/** Identifies a line without its first field, which Git rewrites when an earlier line is dropped. */
export function reflogIdentity(line: string): string {
  return line.slice(line.indexOf(' '))
}
