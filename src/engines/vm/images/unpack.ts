// Turns a tar of a root directory into a guest's disk. No entry is extracted on the host, so no name in it can escape.
import { createHash } from 'node:crypto'
import { posix } from 'node:path'
import { pipeline, Readable } from 'node:stream'
import { createGunzip } from 'node:zlib'
import type { TarHeader } from 'modern-tar'
import { errnoOf, PawlError } from '../../../model/errors.ts'
import { type BytePath, nameOf, parentOf, segments, toBytes } from '../../../model/paths.ts'
import type { Advance } from '../../../store/index.ts'
import type { Attributes, Directory, Inode } from '../erofs/format.ts'
import { directoryAt, ErofsWriter, emptyDirectory } from '../erofs/writer.ts'

const LONGEST_NAME = 255
const LONGEST_TARGET = 4095
/** Directories that every image gets, with their modes, because the supervisor mounts on them. */
const DIRECTORIES = { dev: 0o755, proc: 0o555, sys: 0o555, run: 0o755, tmp: 0o1777, root: 0o700, 'var/tmp': 0o1777 }
/** Files of /etc that are emptied. They may name the machine that made the tar, and a workspace gets its own. */
const EMPTIED = ['resolv.conf', 'hosts', 'hostname']

/** Writes the disk to `file`, and returns a digest of the tar. Devices and FIFOs are left out. */
export async function unpack(tar: AsyncIterable<Buffer>, file: string, advance: Advance): Promise<string> {
  const { createTarDecoder } = await import('modern-tar')
  const digest = createHash('sha256')
  const writer = new ErofsWriter(toBytes(file))
  const root = emptyDirectory()
  try {
    const bytes = Readable.toWeb(Readable.from(digesting(await unzipped(tar), digest))) as ReadableStream<Uint8Array>
    for await (const { header, body } of bytes.pipeThrough(createTarDecoder({ strict: true }))) {
      for await (const chunk of body) writer.append(Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length))
      place(root, header, inodeFor(header, root, writer))
      await advance()
    }
    furnish(root)
    writer.finish(root)
    return digest.digest('hex')
  } catch (cause) {
    if (cause instanceof PawlError || errnoOf(cause)) throw cause
    throw notARoot(`it is no whole tar archive, plain or gzipped (${(cause as Error).message})`)
  } finally {
    writer.close()
  }
}

function notARoot(why: string): PawlError {
  return new PawlError('invalid', `cannot make an image: ${why}`, {
    hint: 'it takes a root directory, as `docker export CONTAINER` writes one; `docker save` writes something else',
  })
}

async function unzipped(source: AsyncIterable<Buffer>): Promise<AsyncIterable<Buffer>> {
  const rest = source[Symbol.asyncIterator]()
  const first = await rest.next()
  const whole = async function* (): AsyncGenerator<Buffer> {
    for (let next = first; !next.done; next = await rest.next()) yield next.value
  }
  const isZipped = !first.done && first.value[0] === 0x1f && first.value[1] === 0x8b
  // An error destroys the last stream, so its reader gets it.
  return isZipped ? pipeline(whole(), createGunzip(), () => undefined) : whole()
}

async function* digesting(
  source: AsyncIterable<Buffer>,
  digest: { update(bytes: Buffer): void },
): AsyncGenerator<Buffer> {
  for await (const chunk of source) {
    digest.update(chunk)
    yield chunk
  }
}

function pathIn(name: string): BytePath {
  const path = toBytes(posix.resolve('/', name)).slice(1)
  if (path.includes('\0') || segments(path).some(({ length }) => length > LONGEST_NAME))
    throw notARoot(`${JSON.stringify(name)} cannot be the name of a file`)
  return path
}

function inodeFor(header: TarHeader, root: Directory, writer: ErofsWriter): Inode | undefined {
  const { type = 'file', mode = 0o644, uid = 0, gid = 0, mtime, linkname = '' } = header
  const stretch = writer.cut()
  const attributes: Attributes = {
    mode: mode & 0o7777,
    mtime: `${Math.trunc(mtime?.getTime() || 0)}000000`,
    owner: uid === 0 && gid === 0 ? undefined : `${uid}:${gid}`,
  }
  if (type === 'file') return { type, ...attributes, ...stretch }
  if (type === 'directory') return { ...emptyDirectory(), ...attributes }
  if (type === 'symlink') {
    const target = Buffer.from(linkname)
    if (target.length === 0 || target.length > LONGEST_TARGET) throw notARoot(`the link ${header.name} leads nowhere`)
    return { type: 'link', ...attributes, mode: 0o777, ...writer.write([target]) }
  }
  if (type !== 'link') return undefined
  const path = pathIn(linkname)
  const original = directoryAt(root, parentOf(path))?.children.get(nameOf(path))
  return original?.type === 'dir' ? undefined : original
}

function place(root: Directory, { name }: TarHeader, inode: Inode | undefined): void {
  const path = pathIn(name)
  if (!inode) return
  const parent = directoryAt(root, parentOf(path))
  if (!parent) throw notARoot(`${JSON.stringify(name)} lies below something that is no directory`)
  const old = path === '' ? root : parent.children.get(nameOf(path))
  if (old?.type === 'dir' && inode.type === 'dir') Object.assign(old, { ...inode, children: old.children })
  else if (path !== '') parent.children.set(nameOf(path), inode)
}

function furnish(root: Directory): void {
  if (!root.children.has('bin') && !root.children.has('usr')) throw notARoot('it has neither /bin nor /usr')
  for (const [path, mode] of Object.entries(DIRECTORIES)) {
    const { children } = directoryAt(root, parentOf(path)) ?? emptyDirectory()
    if (children.get(nameOf(path))?.type !== 'dir') children.set(nameOf(path), emptyDirectory(mode))
  }
  for (const name of EMPTIED)
    directoryAt(root, 'etc')?.children.set(name, { type: 'file', mode: 0o644, mtime: '0', block: 0, size: 0 })
}
