// Answers SFTP requests with plain file calls. Paths stay bytes, so that names need not be UTF-8.
import { once } from 'node:events'
import * as fs from 'node:fs'
import type { Readable, Writable } from 'node:stream'
import { longName } from './listing.ts'
import { type Attributes, attributeFields, encodePacket, type Field, Fields } from './wire.ts'

const LONGEST_PACKET = 256 * 1024
const LONGEST_DATA = LONGEST_PACKET - 1024
const NAMES_AT_ONCE = 100
const [INIT, EXTENDED, VERSION] = [1, 200, 3]
const REPLY = { version: 2, status: 101, handle: 102, data: 103, names: 104, attributes: 105, extended: 201 }
const STATUS = { ok: 0, end: 1, missing: 2, denied: 3, failed: 4, malformed: 5, unsupported: 8 }
const STATUS_OF: Record<string, number> = {
  ...{ ENOENT: STATUS.missing, ENOTDIR: STATUS.missing, ELOOP: STATUS.missing },
  ...{ EACCES: STATUS.denied, EPERM: STATUS.denied, EROFS: STATUS.denied },
}
const { O_RDONLY, O_WRONLY, O_RDWR, O_APPEND, O_CREAT, O_TRUNC, O_EXCL, O_NONBLOCK } = fs.constants
const HERE = Buffer.from('.')

type Reply = [type: number, ...fields: Field[]]
/** A handler that returns nothing has succeeded. */
type Handler = ((request: Fields) => Reply | undefined) | ((request: Fields) => void)

const files = new Map<string, number>()
const directories = new Map<string, { path: Buffer; names: Buffer[] }>()
let lastHandle = 0

/** By the number of the request's type. */
const REQUESTS: Record<number, Handler> = {
  3: open,
  4: close,
  5: read,
  6: write,
  7: (request) => [REPLY.attributes, ...attributeFields(fs.lstatSync(request.bytes()))],
  8: (request) => [REPLY.attributes, ...attributeFields(fs.fstatSync(fileOf(request)))],
  9: (request) => setAttributes(request.bytes(), request.attributes()),
  10: (request) => setOpenAttributes(fileOf(request), request.attributes()),
  11: openDirectory,
  12: readDirectory,
  13: (request) => fs.unlinkSync(request.bytes()),
  14: (request) => void fs.mkdirSync(request.bytes(), request.attributes().mode),
  15: (request) => fs.rmdirSync(request.bytes()),
  16: (request) => oneName(realPath(request.bytes())),
  17: (request) => [REPLY.attributes, ...attributeFields(fs.statSync(request.bytes()))],
  18: renameWithoutReplacing,
  19: (request) => oneName(fs.readlinkSync(request.bytes(), 'buffer')),
  // OpenSSH sends the target first, against the draft, and other clients follow it.
  20: (request) => fs.symlinkSync(request.bytes(), request.bytes()),
}

const EXTENSIONS = new Map<string, Handler>([
  ['posix-rename@openssh.com', (request) => fs.renameSync(request.bytes(), request.bytes())],
  ['hardlink@openssh.com', (request) => fs.linkSync(request.bytes(), request.bytes())],
  ['fsync@openssh.com', (request) => fs.fsyncSync(fileOf(request))],
  ['limits@openssh.com', () => [REPLY.extended, ...[LONGEST_PACKET, LONGEST_DATA, LONGEST_DATA, 0].map(BigInt)]],
])

export async function serveSftp(input: Readable, output: Writable): Promise<void> {
  let rest = Buffer.alloc(0)
  for await (const bytes of input) {
    rest = Buffer.concat([rest, bytes])
    while (rest.length >= 4) {
      const length = rest.readUInt32BE()
      if (length > LONGEST_PACKET) throw new Error(`an SFTP packet can have ${LONGEST_PACKET} bytes, not ${length}`)
      if (rest.length < 4 + length) break
      if (!output.write(answer(rest.subarray(4, 4 + length)))) await once(output, 'drain')
      rest = rest.subarray(4 + length)
    }
  }
}

/** Answers one packet, which is given without its length. */
function answer(packet: Buffer): Buffer {
  const [type = 0] = packet
  if (type === INIT)
    return encodePacket(REPLY.version, [VERSION, ...[...EXTENSIONS.keys()].flatMap((name) => [name, '1'])])
  const request = new Fields(packet.subarray(1))
  const id = request.uint32()
  const [reply, ...fields] = attempt(() => {
    const handle = type === EXTENDED ? EXTENSIONS.get(request.bytes().toString()) : REQUESTS[type]
    return handle ? handle(request) : status(STATUS.unsupported, 'the request is not supported')
  })
  return encodePacket(reply, [id, ...fields])
}

function attempt(action: () => ReturnType<Handler>): Reply {
  try {
    return action() || status(STATUS.ok, 'done')
  } catch (error) {
    const { code = '', message } = error as NodeJS.ErrnoException
    return status(error instanceof RangeError ? STATUS.malformed : (STATUS_OF[code] ?? STATUS.failed), message)
  }
}

function status(code: number, message: string): Reply {
  return [REPLY.status, code, message, '']
}

function oneName(name: Buffer): Reply {
  return [REPLY.names, 1, name, name, 0]
}

function newHandle<T>(table: Map<string, T>, value: T): Reply {
  table.set(`${++lastHandle}`, value)
  return [REPLY.handle, `${lastHandle}`]
}

function lookUp<T>(table: Map<string, T>, handle: Buffer): T {
  const found = table.get(handle.toString())
  if (found === undefined) throw new Error('the handle is not open')
  return found
}

function fileOf(request: Fields): number {
  return lookUp(files, request.bytes())
}

function open(request: Fields): Reply {
  const [path, wanted, { mode }] = [request.bytes(), request.uint32(), request.attributes()]
  const access = [O_RDONLY, O_RDONLY, O_WRONLY, O_RDWR][wanted & 3] ?? O_RDONLY
  const flags = [O_APPEND, O_CREAT, O_TRUNC, O_EXCL].reduce(
    (all, flag, at) => (wanted & (4 << at) ? all | flag : all),
    0,
  )
  // Without O_NONBLOCK, opening a FIFO would hold up every later request.
  return newHandle(files, fs.openSync(path, access | flags | O_NONBLOCK, mode))
}

function close(request: Fields): void {
  const handle = request.bytes()
  if (directories.delete(handle.toString())) return
  const fd = lookUp(files, handle)
  files.delete(handle.toString())
  fs.closeSync(fd)
}

function read(request: Fields): Reply {
  const [fd, offset] = [fileOf(request), request.uint64()]
  const data = Buffer.allocUnsafe(Math.min(request.uint32(), LONGEST_DATA))
  const length = fs.readSync(fd, data, 0, data.length, offset)
  return length === 0 && data.length > 0 ? status(STATUS.end, 'end of file') : [REPLY.data, data.subarray(0, length)]
}

function write(request: Fields): void {
  const [fd, offset, data] = [fileOf(request), request.uint64(), request.bytes()]
  if (!Number.isSafeInteger(offset + data.length)) throw new RangeError('the offset is too large')
  for (let at = 0; at < data.length; ) at += fs.writeSync(fd, data, at, data.length - at, offset + at)
}

function setAttributes(path: Buffer, { size, owner, mode, times }: Attributes): void {
  if (size !== undefined) fs.truncateSync(path, size)
  if (mode !== undefined) fs.chmodSync(path, mode)
  if (times) fs.utimesSync(path, ...times)
  if (owner) fs.chownSync(path, ...owner)
}

function setOpenAttributes(fd: number, { size, owner, mode, times }: Attributes): void {
  if (size !== undefined) fs.ftruncateSync(fd, size)
  if (mode !== undefined) fs.fchmodSync(fd, mode)
  if (times) fs.futimesSync(fd, ...times)
  if (owner) fs.fchownSync(fd, ...owner)
}

function openDirectory(request: Fields): Reply {
  const path = Buffer.from(request.bytes())
  return newHandle(directories, { path, names: [HERE, Buffer.from('..'), ...fs.readdirSync(path, 'buffer')] })
}

function readDirectory(request: Fields): Reply {
  const { path, names } = lookUp(directories, request.bytes())
  while (names.length > 0) {
    const entries = names.splice(0, NAMES_AT_ONCE).flatMap((name) => {
      try {
        const stats = fs.lstatSync(joined(path, name))
        return [[name, longName(name, stats), ...attributeFields(stats)]]
      } catch {
        // The entry has gone since the directory was read, or it cannot be examined.
        return []
      }
    })
    if (entries.length > 0) return [REPLY.names, entries.length, ...entries.flat()]
  }
  return status(STATUS.end, 'end of directory')
}

/** The last name need not exist, because clients ask about a directory before they make it. */
function realPath(given: Buffer): Buffer {
  const path = Buffer.from(given.toString('latin1').replace(/([^/])\/+$/, '$1') || '.', 'latin1')
  if (fs.existsSync(path)) return fs.realpathSync.native(path, 'buffer')
  const cut = path.lastIndexOf('/') + 1
  return joined(fs.realpathSync.native(cut > 0 ? path.subarray(0, cut) : HERE, 'buffer'), path.subarray(cut))
}

function renameWithoutReplacing(request: Fields): Reply | undefined {
  const [from, to] = [request.bytes(), request.bytes()]
  if (fs.lstatSync(to, { throwIfNoEntry: false })) return status(STATUS.failed, 'the new name exists')
  return void fs.renameSync(from, to)
}

function joined(directory: Buffer, name: Buffer): Buffer {
  return Buffer.concat([directory, Buffer.from(directory.toString().endsWith('/') ? '' : '/'), name])
}
