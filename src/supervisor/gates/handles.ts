// Handles on paths below a root directory. A symlink at the end of the path is not followed.

import { constants } from 'node:fs'
import { openHandle, RESOLVE } from '../../linux/beneath.ts'
import { close } from '../../linux/libc.ts'
import { type Stat, statAt } from '../../linux/stat.ts'
import type { BytePath } from '../../model/paths.ts'

export function handleOn(root: number, path: BytePath): number | undefined {
  const handle = openHandle(root, path, RESOLVE.beneath, constants.O_NOFOLLOW)
  return handle < 0 ? undefined : handle
}

/** Stats a handle, and closes it. */
export function statOf(handle: number | undefined): Stat | undefined {
  if (handle === undefined) return undefined
  const stats = statAt(handle)
  close(handle)
  return stats
}

export function typeOf(handle: number | undefined): number | undefined {
  const mode = statOf(handle)?.mode
  return mode === undefined ? undefined : mode & constants.S_IFMT
}
