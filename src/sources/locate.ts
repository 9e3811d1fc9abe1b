// Finds a project on the host, and its repository.
import { existsSync, lstatSync, readFileSync } from 'node:fs'
import { posix } from 'node:path'
import { realDirectory, writableDirectories } from '../engines/index.ts'
import { PawlError, tolerate, VANISHED } from '../model/errors.ts'
import { type BytePath, child, isWithin, native, parentOf, readable } from '../model/paths.ts'
import { POLICY_FILE } from '../policy/policy.ts'
import { GIT, keyOf, type Layout, PROJECT } from '../tree/layout.ts'

/** Cached, because every step calls `isTooBroad`. */
let broadDirectories: BytePath[] | undefined

/** Whether a directory holds far more than one project, as `$HOME`, `/tmp` and everything above them do. */
function isTooBroad(path: BytePath): boolean {
  broadDirectories ??= writableDirectories()
  return path === '/' || broadDirectories.some((directory) => isWithin(directory, path))
}

export function findProject(start: BytePath, isKnown: (path: BytePath) => boolean): BytePath {
  const directory = realDirectory(start)
  if (directory === undefined) throw new PawlError('not-found', `there is no directory ${readable(start)}`)
  for (let path = directory; !isTooBroad(path); path = parentOf(path)) {
    const has = (name: string): boolean =>
      Boolean(tolerate([...VANISHED, 'EACCES'], () => lstatSync(native(child(path, name)))))
    if (isKnown(path) || has(POLICY_FILE) || has('.git')) return path
  }
  return directory
}

/**
 * Returns an id for a directory that stays the same when it is renamed, or undefined if there is no directory at
 * `path`.
 */
export function identityOf(path: BytePath): string | undefined {
  const stats = tolerate(VANISHED, () => lstatSync(native(path), { bigint: true }))
  return stats?.isDirectory() ? `${stats.dev}:${stats.ino}:${stats.birthtimeNs}` : undefined
}

export function discoverLayout(project: BytePath, skip: BytePath[], pawlHome: BytePath): Layout {
  const layout: Layout = { project, zones: [], skipped: [], gitDir: child(PROJECT, '.git') }
  if (isTooBroad(project)) return layout
  layout.zones.push({ key: PROJECT, path: project })
  const gitDir = realDirectory(child(project, '.git')) ?? pointedTo(project, '.git', /^gitdir: (.+)/)
  if (gitDir !== undefined) {
    const common = pointedTo(gitDir, 'commondir', /^(.+)/) ?? gitDir
    if (common !== child(project, '.git') && common !== project && !isTooBroad(common))
      layout.zones.push({ key: GIT, path: common })
    layout.gitDir = keyOf(layout, gitDir)
  }
  for (const path of skip.map((relative) => child(project, relative))) {
    if (realDirectory(path) === path) layout.skipped.push(path)
    else if (tolerate(VANISHED, () => lstatSync(native(path)))?.isFile()) {
      throw new PawlError(
        'invalid-policy',
        `${POLICY_FILE}: \`skip\` takes directories, and ${readable(path)} is a file`,
        {
          hint: 'move the file into a directory, and skip that',
        },
      )
    }
  }
  if (isWithin(pawlHome, project)) layout.skipped.push(pawlHome)
  return layout
}

function pointedTo(directory: BytePath, file: string, pattern: RegExp): BytePath | undefined {
  const path = native(child(directory, file))
  // This runs before each step, and a thrown error is slow.
  const text = existsSync(path) && tolerate([...VANISHED, 'EISDIR', 'EACCES'], () => readFileSync(path, 'latin1'))
  const target = text && pattern.exec(text)?.[1]?.trim()
  return target ? realDirectory(posix.resolve(directory, target)) : undefined
}
