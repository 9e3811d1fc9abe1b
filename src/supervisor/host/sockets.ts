// Tells the host's Unix sockets from the workspace's own. This is only for the record: the mounts block the access.
import { constants } from 'node:fs'
import { openDirectory, openHandle, RESOLVE } from '../../linux/beneath.ts'
import { close } from '../../linux/libc.ts'
import type { Found } from '../../linux/lookup.ts'
import { modeAt } from '../../linux/stat.ts'
import { type BytePath, below, isWithin } from '../../model/paths.ts'
import type { Overlay } from '../../protocol/supervisor.ts'
import type { Gates } from '../gates/gates.ts'

/** Directories of which the workspace has its own version, in memory. */
const PRIVATE = ['/run', '/dev']

/** Whether a path is a socket of the host's that is not shared. `overlay` is the innermost overlay around the path. */
export function isHostSocket({ path, type }: Found, overlay: Overlay | undefined, gates: Gates): boolean {
  if (type === 'missing' || gates.at(path)?.rule === 'share') return false
  if (PRIVATE.some((own) => isWithin(path, own) && !isWithin(overlay?.target ?? '/', own))) return false
  if (!hasSocket(gates.views.hostReadOnly, below(path, '/'))) return false
  if (!overlay) return true
  const upper = openDirectory(overlay.upper)
  const isOwn = hasSocket(upper, below(path, overlay.target))
  close(upper)
  return !isOwn
}

function hasSocket(root: number, path: BytePath): boolean {
  const handle = openHandle(root, path, RESOLVE.beneath, constants.O_NOFOLLOW)
  if (handle < 0) return false
  const mode = modeAt(handle)?.mode ?? 0
  close(handle)
  return (mode & constants.S_IFMT) === constants.S_IFSOCK
}
