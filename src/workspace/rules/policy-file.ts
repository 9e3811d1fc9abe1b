// Reads a pawl.yaml from the host.
import { closeSync, constants, fstatSync, openSync } from 'node:fs'
import { readFully } from '../../linux/editor.ts'
import { AT_FDCWD } from '../../linux/libc.ts'
import { statAt } from '../../linux/stat.ts'
import { PawlError, tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, native } from '../../model/paths.ts'
import { decodeText } from '../../model/text.ts'
import { MAX_POLICY_BYTES } from '../../policy/document.ts'

/** Empty if there is none. `name` is what messages call it. */
export function readPolicy(path: BytePath, name: string): string {
  let fd: number | undefined
  try {
    // Most projects have none, and a thrown error is slow.
    if (!tolerate(VANISHED, () => statAt(AT_FDCWD, path))) return ''
    fd = openSync(native(path), constants.O_RDONLY | constants.O_NONBLOCK)
    const stats = fstatSync(fd)
    if (!stats.isFile()) throw new Error('it is no plain file')
    // Enough for the parser to see that it is too large, also in UTF-16.
    return decodeText(readFully(fd, Buffer.allocUnsafe(Math.min(stats.size, 4 * MAX_POLICY_BYTES + 4)), 0))
  } catch (cause) {
    throw new PawlError('invalid-policy', `cannot read ${name}: ${(cause as Error).message}`, { cause })
  } finally {
    if (fd !== undefined) closeSync(fd)
  }
}
