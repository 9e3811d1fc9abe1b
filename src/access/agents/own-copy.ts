// Accesses the workspace's copies of an agent's files, which no checkpoint keeps. They are read from the overlay's
// upper directory on disk, so that they can still be copied to the host after a crash.

import { closeSync, constants, readdirSync, readFileSync } from 'node:fs'
import { Beneath } from '../../linux/beneath.ts'
import { openFile } from '../../linux/editor.ts'
import { isOpaque } from '../../linux/files.ts'
import { type Stat, statAt } from '../../linux/stat.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { nowNs } from '../../model/metadata.ts'
import { type BytePath, below, child, innermost, nameOf, native, parentOf, segments } from '../../model/paths.ts'
import type { Edit } from '../../model/scan-result.ts'
import type { WorkingCopy, Workspace } from '../../workspace/index.ts'

const { S_IFMT, S_IFDIR, S_IFREG } = constants
export const UNREADABLE = [...VANISHED, 'EACCES', 'EISDIR']
export const OWNER_ONLY = 0o600

export function readHost(path: BytePath): Buffer | undefined {
  return tolerate(UNREADABLE, () => readFileSync(native(path)))
}

/** Opens the workspace's copy of a file for `use`. Returns undefined unless the workspace has written that file. */
export function useOwnCopy<T>(workspace: Workspace, path: BytePath, use: (fd: number) => T): T | undefined {
  const fd = inUpper(workspace, path, openFile)
  if (fd === undefined) return undefined
  try {
    return use(fd)
  } finally {
    closeSync(fd)
  }
}

export function readOwnCopy(workspace: Workspace, path: BytePath): Buffer | undefined {
  return useOwnCopy(workspace, path, (fd) => readFileSync(fd))
}

/** Lists the files that the workspace has written whose paths start with `beginning`. Symlinks are not followed. */
export function ownCopiesAt(workspace: Workspace, beginning: BytePath): [BytePath, Stat][] {
  const directory = beginning.slice(0, beginning.lastIndexOf('/'))
  const entries = inUpper(workspace, directory, (upper, relative) =>
    readdirSync(upper.inside(relative), 'latin1').map((name) => ({
      path: child(directory, name),
      stats: statAt(upper.directory(relative), name),
    })),
  )
  return (entries ?? []).flatMap(({ path, stats }): [BytePath, Stat][] => {
    if (!stats || !path.startsWith(beginning)) return []
    if ((stats.mode & S_IFMT) === S_IFDIR) return ownCopiesAt(workspace, `${path}/`)
    return (stats.mode & S_IFMT) === S_IFREG ? [[path, stats]] : []
  })
}

/** Whether the workspace has written or deleted a file, or a directory above it, and so no longer sees the host's. */
export function hidesHost(workspace: Workspace, path: BytePath): boolean {
  const hides = (upper: Beneath, relative: BytePath): boolean => {
    let at = ''
    for (const name of segments(relative)) {
      at = child(at, name)
      const stats = statAt(upper.directory(parentOf(at)), nameOf(at))
      if (!stats) return false
      if ((stats.mode & S_IFMT) !== S_IFDIR || isOpaque(upper.at(at))) return true
    }
    return false
  }
  return inUpper(workspace, path, hides) ?? false
}

/** Writes an owner-only file into the workspace. Returns false if the workspace cannot write there. */
export async function copyIn(
  { channel }: WorkingCopy,
  path: BytePath,
  bytes: Buffer,
  mtime = nowNs(),
): Promise<boolean> {
  const names = segments(below(parentOf(path), '/'))
  const edits: Edit[] = [
    ...names.map((_, at): Edit => ({ op: 'mkdir', path: `/${names.slice(0, at + 1).join('/')}` })),
    { op: 'write', path, offset: 0, length: bytes.length },
    { op: 'place', path, metadata: { type: 'file', mode: OWNER_ONLY, mtime, size: bytes.length, stamp: '' } },
  ]
  return channel.call('edit', { edits, bytes }).then(
    () => true,
    () => false,
  )
}

export async function erase({ channel }: WorkingCopy, path: BytePath): Promise<void> {
  await channel.tell('edit', { edits: [{ op: 'erase', path }], bytes: Buffer.alloc(0) })
}

function inUpper<T>(
  { workingState, directory }: Workspace,
  path: BytePath,
  use: (upper: Beneath, relative: BytePath) => T,
): T | undefined {
  const roots = workingState.disk?.world.roots ?? []
  const root = innermost(roots, ({ target }) => target, path)
  if (!root) return undefined
  const layer = child(directory, `files/upper-${roots.indexOf(root)}`)
  return tolerate(UNREADABLE, () => Beneath.with(layer, (upper) => use(upper, below(path, root.target))))
}
