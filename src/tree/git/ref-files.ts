// Refs in Git's `files` format: a file for each ref and each reflog, and `packed-refs`.
import { child } from '../../model/paths.ts'
import type { Blobs } from '../content.ts'
import { walk } from '../diff.ts'
import { Draft } from '../draft.ts'
import type { Tree } from '../tree.ts'
import { newFile, readText } from './directory.ts'

const PACKED = /^([0-9a-f]{40,64}) (refs\/.+)$/gm

/** Yields the refs below `refs/`, and those of `others` that exist. A later value overrides an earlier one. */
export function* readRefFiles(blobs: Blobs, gitDir: Tree, others: string[]): Generator<[name: string, value: string]> {
  for (const [, id = '', name = ''] of readText(blobs, gitDir.at('packed-refs')).matchAll(PACKED)) yield [name, id]
  const loose = [...walk(gitDir.subtree('refs'), 'refs'), ...others.map((name) => [name, gitDir.at(name)] as const)]
  // `trim` would also take the last byte of a name such as `voilà`.
  for (const [name, entry] of loose) yield [name, /(ref: )?[^\t-\r ]+/.exec(readText(blobs, entry))?.[0] ?? '']
}

export function readReflogFile(blobs: Blobs, gitDir: Tree, name: string): string[] | undefined {
  const file = gitDir.at(child('logs', name))
  return file?.type === 'file' ? readText(blobs, file).split('\n').filter(Boolean) : undefined
}

/** Sets refs as loose files, and deletes them wherever they are stored. New files get their modes from `like`. */
export function writeRefFiles(
  blobs: Blobs,
  gitDir: Tree,
  refs: ReadonlyMap<string, string | undefined>,
  logs: ReadonlyMap<string, string[] | undefined>,
  like: Tree,
): Tree {
  const texts = [
    ...[...refs].map(([name, value]) => [name, value && `${value}\n`] as const),
    ...[...logs].map(([name, lines]) => [child('logs', name), lines?.map((line) => `${line}\n`).join('')] as const),
  ]
  const draft = new Draft(gitDir, like)
  // Deletions come first, because `refs/heads/a` may make way for `refs/heads/a/b`.
  for (const [key, text] of texts) if (text === undefined && gitDir.at(key)?.type !== 'dir') draft.set(key, undefined)
  for (const [key, text] of texts) {
    const model = [gitDir.at(key), like.at(key), gitDir.at('HEAD')].find((entry) => entry?.type === 'file')
    if (text !== undefined) draft.set(key, newFile(blobs, text, model))
  }
  const deleted = new Set([...refs.keys()].filter((name) => refs.get(name) === undefined))
  if (deleted.size > 0) {
    const packed = readText(blobs, gitDir.at('packed-refs'))
    const kept = packed.replace(/^[0-9a-f]+ (.+)\n(\^.*\n)?/gm, (line, name) => (deleted.has(name) ? '' : line))
    if (kept !== packed) draft.set('packed-refs', newFile(blobs, kept, gitDir.at('packed-refs')))
  }
  return draft.finish()
}
