import { constants as os } from 'node:os'
import type { BytePath } from '../../model/paths.ts'
import { descriptorPath, openDirectory } from '../beneath.ts'
import { close, cString, declare, errno, systemError } from '../libc.ts'
import { makeReadOnly, mountFilesystem } from './mounts.ts'

const mount = declare(
  'int mount(const char *source, const void *target, const char *type, unsigned long flags, const char *data)',
)

const MS_RDONLY_NODEV = 1 | 4
const { ENOMEM, ENOSPC, EMFILE, ENFILE } = os.errno

/**
 * Mounts the directory `lower` at `target` as a read-only overlay. If the kernel refuses `lower` as a layer, this
 * returns false and leaves an empty directory of mode 0 at `target`.
 */
export function mountReadOnlyOverlay(lower: number, target: BytePath): boolean {
  // An overlay with no upper layer needs two lower ones.
  mountFilesystem('tmpfs', target, 'mode=0,size=4k')
  makeReadOnly(target)
  const empty = openDirectory(target)
  const options = `userxattr,lowerdir=${descriptorPath(lower)}:${descriptorPath(empty)}`
  const failure = mount('pawl', cString(target), 'overlay', MS_RDONLY_NODEV, options) === 0 ? 0 : errno()
  close(empty)
  if ([ENOMEM, ENOSPC, EMFILE, ENFILE].includes(failure)) throw systemError(failure, 'mount overlay')
  return failure === 0
}
