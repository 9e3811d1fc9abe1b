// Decides which files a snapshot may hard-link to the host's: bulky ones that tools replace and never rewrite in place,
// and none that Git tracks.
import { readFileSync } from 'node:fs'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { below, child, isWithin, native, parentOf } from '../../model/paths.ts'
import { inSlices } from '../../model/slices.ts'
import { MiB } from '../../model/units.ts'
import { commonDirOf, isInGit } from '../../tree/git/directory.ts'
import { parsingIndex } from '../../tree/git/index-file.ts'
import { ignoreRules } from '../../tree/ignore.ts'
import { type Layout, PROJECT, pathOf } from '../../tree/layout.ts'
import type { Key, Tree } from '../../tree/tree.ts'

/** The first release also linked ignored files of this size. */
const LARGE_BYTES = 64 * MiB
const GIT_OBJECT = /\/objects\/([0-9a-f]{2}\/[0-9a-f/]+|pack\/pack-\w+\.\w+)$/
const DEPENDENCIES = /\/(node_modules|\.venv|venv|vendor|Pods|bower_components|\.tox|\.terraform|target\/[^/]+\/deps)\//
/** Tools keep caches among the dependencies, and do rewrite those. */
const REWRITTEN = /\/node_modules\/\.(?!pnpm\/[^/]+\/|store\/)/

function isDependency(key: Key): boolean {
  return DEPENDENCIES.test(key) && !REWRITTEN.test(key)
}

/** Whether an older layer may have linked a file that is copied now. */
export function wasOnceLinked(key: Key, size: number): boolean {
  return size >= LARGE_BYTES && !isInGit(key) && !isDependency(key)
}

/** Whether an edit in place on the host may have reached a layer's file. Git never edits an object. */
export function isExposedToEdits(key: Key, size: number): boolean {
  return isWithin(key, PROJECT) && !isInGit(key) && (isDependency(key) || wasOnceLinked(key, size))
}

/** Returns a test for whether a file may be hard-linked. Only the names in `shape`, the tree to copy, are used. */
export async function linkRule(layout: Layout, shape: Tree): Promise<(key: Key) => boolean> {
  const read = (key: Key): Buffer | undefined =>
    shape.at(key)?.type === 'file'
      ? tolerate([...VANISHED, 'EACCES'], () => readFileSync(native(pathOf(layout, key))))
      : undefined
  const isIgnored = ignoreRules((directory) => {
    const files = [child(child(PROJECT, directory), '.gitignore')]
    if (directory === '') files.unshift(child(commonDirOf(layout.gitDir), 'info/exclude'))
    return files.map((key) => read(key)?.toString('latin1') ?? '').join('\n')
  })
  const index = read(child(layout.gitDir, 'index'))
  const tracked = index ? (await inSlices(parsingIndex(index)))?.paths : new Map()
  const isTracked = (path: string): boolean => tracked?.has(path) ?? true
  const nested = new Map<Key, boolean>([[PROJECT, false]])
  const inNestedRepository = (directory: Key): boolean => {
    if (!nested.has(directory)) {
      nested.set(directory, inNestedRepository(parentOf(directory)) || shape.subtree(directory).entries.has('.git'))
    }
    return nested.get(directory) ?? false
  }
  return (key) => {
    if (isInGit(key)) return GIT_OBJECT.test(key)
    if (!isDependency(key)) return false
    const path = below(key, PROJECT)
    return isIgnored(path) && !isTracked(path) && !inNestedRepository(parentOf(key))
  }
}
