// Reads a pawl.yaml from the host, and refuses one whose rules would silently not hold.
import { closeSync, constants, fstatSync, openSync, readdirSync } from 'node:fs'
import { readFully } from '../../linux/editor.ts'
import { AT_FDCWD } from '../../linux/libc.ts'
import { racyAfter, statAt } from '../../linux/stat.ts'
import { decodeText } from '../../model/encoding.ts'
import { PawlError, tolerate, VANISHED } from '../../model/errors.ts'
import { POLICY_BYTES } from '../../model/limits.ts'
import { type BytePath, child, native, parentOf } from '../../model/paths.ts'
import { formatBytes, shellWord } from '../../model/units.ts'
import { POLICY_FILE } from '../../policy/policy.ts'
import type { Store } from '../../store/index.ts'
import type { Tree } from '../../tree/tree.ts'

/**
 * Matches names that were probably meant as pawl.yaml, but not a backup or a sample, such as `pawl.yaml.bak` or
 * `pawl.example.yaml`.
 */
const NEAR_NAME = /^ *[._]?pawl(\.config)?(\.(ya?ml|yam|ymal))+(\.txt)?[ .]*$/i
/** Further names that count as a misnamed pawl.yaml, but only in the user's own configuration directory for pawl. */
const NEAR_NAME_OF_THE_USERS = /^(config|policy|settings)\.ya?ml$/i

/** The directories that had no misnamed file, each with its inode and change time then. */
const checked = new Map<BytePath, string>()

/**
 * Returns a policy file's text, which is empty if there is no file. `name` is what messages call it: pawl.yaml for the
 * project's, and the whole path for the user's.
 */
export function readPolicy(path: BytePath, name: string): string {
  try {
    checkNames(parentOf(path), name)
    const bytes = readBytes(path, name)
    const text = bytes ? decodeText(bytes, name, 'invalid-policy') : ''
    checkUndamaged(text, name)
    return text
  } catch (cause) {
    if (cause instanceof PawlError && cause.code === 'invalid-policy') throw cause
    throw new PawlError('invalid-policy', `cannot read ${name}: ${(cause as Error).message}`, { cause })
  }
}

/** As `readPolicy`, for the stored files of a fetched repository. A symlink is refused, since it could lead anywhere. */
export function readStoredPolicy(store: Store, { entries }: Tree): string {
  const near = [...entries.keys()].find((each) => each !== POLICY_FILE && NEAR_NAME.test(each))
  const entry = entries.get(POLICY_FILE)
  if (near !== undefined) throw misnamed(near, POLICY_FILE, entry !== undefined)
  if (!entry) return ''
  if (entry.type !== 'file' || entry.size > POLICY_BYTES)
    throw new PawlError('invalid-policy', `${POLICY_FILE} must be a plain file of at most ${formatBytes(POLICY_BYTES)}`)
  const text = decodeText(store.read(entry), POLICY_FILE, 'invalid-policy')
  checkUndamaged(text, POLICY_FILE)
  return text
}

function readBytes(path: BytePath, name: string): Buffer | undefined {
  // Most projects have no policy file, and a thrown error is slow.
  if (!tolerate(VANISHED, () => statAt(AT_FDCWD, path))) return undefined
  const fd = openSync(native(path), constants.O_RDONLY | constants.O_NONBLOCK)
  try {
    const stats = fstatSync(fd)
    if (!stats.isFile()) throw new Error('it is no plain file')
    if (stats.size > POLICY_BYTES)
      throw new PawlError('invalid-policy', `${name}:1: the file is larger than ${formatBytes(POLICY_BYTES)}`, {
        hint: `correct ${name}, outside the workspace`,
      })
    return readFully(fd, Buffer.allocUnsafe(stats.size), 0)
  } finally {
    closeSync(fd)
  }
}

/**
 * Throws if the directory has a misnamed policy file. It lists the directory only when that has changed, so a warm run
 * costs one `statx`.
 */
function checkNames(directory: BytePath, name: string): void {
  // The trailing dot makes `statAt` follow a symlink to the directory.
  const stat = tolerate(VANISHED, () => statAt(AT_FDCWD, child(directory, '.')))
  const stamp = `${stat?.inode} ${stat?.ctime}`
  if (!stat || checked.get(directory) === stamp) return
  const isStampReliable = Number(stat.ctime) < racyAfter()
  const names = tolerate([...VANISHED, 'EACCES'], () => readdirSync(native(directory), 'latin1')) ?? []
  const isNear = (each: string): boolean =>
    NEAR_NAME.test(each) || (name !== POLICY_FILE && NEAR_NAME_OF_THE_USERS.test(each))
  const near = names.find((each) => each !== POLICY_FILE && isNear(each))
  if (near !== undefined) throw misnamed(name.slice(0, -POLICY_FILE.length) + near, name, names.includes(POLICY_FILE))
  if (isStampReliable) checked.set(directory, stamp)
}

function misnamed(found: string, name: string, hasBoth: boolean): PawlError {
  return new PawlError('invalid-policy', `${found} is not read, so its rules would not hold: pawl reads only ${name}`, {
    hint: hasBoth
      ? `move its rules into ${name}, and then delete it or give it another name`
      : `rename it, outside the workspace: \`mv ${shellWord(found)} ${shellWord(name)}\``,
  })
}

/**
 * Throws if a rule contains U+FFFD. A program that misread the file's encoding saves that in place of a letter, and the
 * rule then matches nothing.
 */
function checkUndamaged(text: string, name: string): void {
  if (!text.includes('\ufffd')) return
  const at = text.split(/\r\n?|\n/).findIndex((line) => line.replace(/(^|\s)#.*/, '').includes('\ufffd'))
  if (at < 0) return
  throw new PawlError(
    'invalid-policy',
    `${name}:${at + 1}: a character was lost here, and U+FFFD stands in its place`,
    {
      hint: 'type that character again, and save the file as UTF-8',
    },
  )
}
