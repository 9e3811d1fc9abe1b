// Exports and imports workspaces. A file path refers to the caller's machine, but it is the daemon that talks to S3.
import { randomUUID } from 'node:crypto'
import { type FileHandle, open, realpath, rename, rm, stat } from 'node:fs/promises'
import { dirname } from 'node:path'
import type { Readable } from 'node:stream'
import { errnoOf, PawlError, toPawlError } from '../model/errors.ts'
import { isS3 } from '../model/s3.ts'
import { EXPORT_HEAD, type Exported, type Imported } from '../protocol/record.ts'
import type { Connection } from './connection.ts'
import type { Link } from './link.ts'

/**
 * Exports a workspace to a file or to S3. A file is written under a temporary name and renamed at the end, so a failed
 * export leaves no partial file, and does not replace an earlier export.
 */
export async function exportTo(
  link: Link,
  to: string,
  { filesOnly, prompts }: { filesOnly?: boolean | undefined; prompts?: boolean | undefined },
): Promise<Exported> {
  const { connection } = link
  if (isS3(to)) return link.post('export/s3', { url: to, filesOnly, prompts, ambient: connection.ambient })
  const present = await stat(to).catch(() => undefined)
  if (present?.isDirectory()) throw new PawlError('invalid', `${to} is a directory`, { hint: 'name a file' })
  // A pipe or a device is written to, and not replaced.
  const isSpecial = present !== undefined && !present.isFile()
  if (present?.isFile() && present.size > 0 && !(await isExport(to)))
    throw new PawlError('refused', `${to} exists and is no export, so it is not replaced`, {
      hint: 'name another file',
    })
  const file = present && !isSpecial ? await realpath(to) : to
  const draft = isSpecial ? file : `${file}.${randomUUID().slice(0, 8)}.part`
  const sweeper = isSpecial ? undefined : await sweepAfterDeath(draft)
  const handle = await open(draft, isSpecial ? 'w' : 'wx', 0o600).catch((cause) => {
    sweeper?.kill()
    throw unusable('write', to, cause)
  })
  try {
    const exported = await receive(
      connection,
      await connection.stream(`POST ${link.base}/export`, { filesOnly, prompts }),
      handle,
    )
    if (isSpecial) return exported
    await handle.sync()
    await rename(draft, file)
    await flushDirectory(dirname(file))
    return exported
  } catch (error) {
    throw errnoOf(error) ? unusable('write', to, error as Error) : toPawlError(error)
  } finally {
    await handle.close()
    if (!isSpecial) await rm(draft, { force: true })
    sweeper?.kill()
  }
}

/**
 * Starts a shell that deletes `draft` when this process dies, because a killed process cannot clean up after itself. On
 * a system without `sh`, it does nothing.
 */
async function sweepAfterDeath(draft: string): Promise<{ kill(): void }> {
  const { spawn } = await import('node:child_process')
  const script = ['-c', 'read -r _; rm -f -- "$1"', 'sh', draft]
  return spawn('sh', script, { detached: true, stdio: ['pipe', 'ignore', 'ignore'] }).on('error', () => undefined)
}

export async function importFrom(
  connection: Connection,
  from: string | Readable,
  where: { project: string | null | undefined; name: string | undefined } & Partial<
    Record<'git' | 'ref' | 'secret' | 'hostKey', string | undefined>
  >,
): Promise<Imported> {
  if (typeof from === 'string' && isS3(from))
    return connection.json('POST /imports/s3', { ...where, url: from, ambient: connection.ambient })
  // A request with a stream cannot be retried, so first make sure that the daemon is up.
  await connection.json('GET /daemon')
  return connection.upload('POST /imports', where, typeof from === 'string' ? await openToRead(from) : from)
}

export async function openToRead(file: string, ifDirectory?: string): Promise<Readable> {
  const handle = await open(file).catch((cause) => Promise.reject(unusable('read', file, cause)))
  if (!(await handle.stat()).isDirectory()) return handle.createReadStream()
  await handle.close()
  throw new PawlError('invalid', `${file} is a directory`, { hint: ifDirectory })
}

async function isExport(file: string): Promise<boolean> {
  const stream = await openToRead(file)
  for await (const bytes of stream as AsyncIterable<Buffer>) return bytes.toString('latin1').startsWith(EXPORT_HEAD)
  return false
}

async function receive(connection: Connection, answer: Readable, handle: FileHandle): Promise<Exported> {
  let [head, sent] = ['', 0]
  try {
    for await (const bytes of answer as AsyncIterable<Buffer>) {
      if (head.split('\n', 3).length < 3) head += bytes.toString('latin1')
      await handle.writeFile(bytes)
      sent += bytes.length
    }
  } catch (error) {
    throw answer.errored === error ? connection.lost(error as Error) : error
  }
  const { workspace, step, memory, leftBehind } = JSON.parse(
    Buffer.from(head.split('\n', 2)[1] ?? '', 'latin1').toString(),
  ) as Exported
  return { workspace, step, sent, memory, leftBehind }
}

function unusable(verb: 'read' | 'write', file: string, cause: Error): PawlError {
  const isMissing = errnoOf(cause) === 'ENOENT'
  const why = isMissing
    ? `there is no such ${verb === 'read' ? 'file' : 'directory'}`
    : cause.message.replace(/,.*/, '')
  return new PawlError(isMissing ? 'not-found' : 'io', `cannot ${verb} ${file}: ${why}`, { cause })
}

/** Makes a new name survive a power cut. Windows cannot flush a directory, and nor can some network filesystems. */
async function flushDirectory(path: string): Promise<void> {
  try {
    const handle = await open(path, 'r')
    await handle.sync().finally(() => handle.close())
  } catch (error) {
    if (!['EACCES', 'EPERM', 'EISDIR', 'EINVAL', 'ENOTSUP'].includes(errnoOf(error) ?? '')) throw error
  }
}
