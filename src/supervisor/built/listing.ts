// Lists the entries of a directory that is built only because it has mounts below it, as /tmp has under WSL. Unlike the
// home directory, it shows all that the host has.
import { accessSync, constants } from 'node:fs'
import { AT_FDCWD } from '../../linux/libc.ts'
import { type Stat, statAt } from '../../linux/stat.ts'
import { tolerate } from '../../model/errors.ts'
import { type BytePath, child, isWithin, native } from '../../model/paths.ts'
import { MiB } from '../../model/units.ts'
import type { HomeEntry } from '../../protocol/home-directory.ts'
import { namesIn } from '../host/view.ts'
import { LARGEST_COPY, typeOf, UNSEEN } from './skeleton.ts'

const { S_IFDIR, S_IFREG, W_OK } = constants
/** The most memory that the copies of one directory's files may take. The largest files beyond it are mounted instead. */
const MOST_COPIED = 64 * MiB

/** The paths that keep a directory above them from being shown whole. */
export interface Obstacles {
  /** The host's mounts. */
  mounts: BytePath[]
  /** The paths on which the workspace mounts something else, such as the project. */
  covered: BytePath[]
  hidden: BytePath[]
}

/** Returns the entries below `top`, parents first. Call it in the host's mount namespace. */
export function listEntries(top: BytePath, { mounts, covered, hidden }: Obstacles): HomeEntry[] {
  const entries: HomeEntry[] = []
  const copies: { entry: HomeEntry; size: number }[] = []
  const visit = (path: BytePath, stats: Stat): void => {
    const leadsTo = (paths: BytePath[]): boolean => paths.some((each) => each !== path && isWithin(each, path))
    const isDirectory = typeOf(stats) === S_IFDIR
    if (covered.includes(path)) entries.push({ path, kind: 'bare' })
    else if (isDirectory && (leadsTo(covered) || leadsTo(hidden) || (leadsTo(mounts) && isWritable(path)))) {
      entries.push({ path, kind: 'bare' })
      list(path)
    } else {
      const isFile = typeOf(stats) === S_IFREG
      // A copy would belong to this user, who could then write another user's file.
      const isReadOnly = isDirectory ? !isWritable(path) : isFile && stats.uid !== process.getuid?.()
      const entry: HomeEntry = { path, kind: 'shown', isReadOnly }
      entries.push(entry)
      if (isFile && !isReadOnly && stats.size <= LARGEST_COPY) copies.push({ entry, size: stats.size })
    }
  }
  const list = (directory: BytePath): void => {
    for (const path of namesIn(directory).map((name) => child(directory, name))) {
      const stats = hidden.includes(path) ? undefined : tolerate(UNSEEN, () => statAt(AT_FDCWD, path))
      if (stats) visit(path, stats)
    }
  }
  list(top)

  let copied = 0
  for (const { entry, size } of copies.sort((a, b) => a.size - b.size)) {
    copied += size
    entry.isReadOnly = copied > MOST_COPIED
  }
  return entries
}

/** Whether the user may write a directory on the host. */
function isWritable(directory: BytePath): boolean {
  return tolerate([...UNSEEN, 'EROFS'], () => accessSync(native(directory), W_OK) ?? true) ?? false
}
