import { statfsSync } from 'node:fs'

/** How many more bytes this user can write to the filesystem that holds `path`. A quota is not counted. */
export function freeBytes(path: string): number {
  const { blocks, bsize, bfree, bavail } = statfsSync(path)
  // Some filesystems, such as ramfs, have no size.
  if (blocks === 0) return Number.POSITIVE_INFINITY
  return bsize * (process.getuid?.() === 0 ? bfree : bavail)
}
