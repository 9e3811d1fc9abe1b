// The file API, which reads and changes a workspace's files without the caller having to run a command.
import { randomUUID } from 'node:crypto'
import { createReadStream, createWriteStream, rmSync } from 'node:fs'
import { posix } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { beyondLimit, FILE_BYTES } from '../../model/limits.ts'
import { native, readable, toBytes, toText } from '../../model/paths.ts'
import { formatBytes, MiB } from '../../model/units.ts'
import type { Step } from '../../protocol/api.ts'
import type { FileInfo } from '../../protocol/live.ts'
import { shownPath } from '../../tree/layout.ts'
import type { Caller, Workspace } from '../../workspace/index.ts'
import { absolutePath, type Look, look, operate } from './helpers.ts'

/** Refuses FIFOs and devices: opening a FIFO would wait for ever, and a device may have no end. */
const PLAIN = 'if [ -p "$1" ] || [ -c "$1" ] || [ -b "$1" ]; then echo ": it is no plain file" >&2; exit 1; fi\n'
const parentOf = (argument: string): string => `[ -d "\${${argument}%/*}/" ] || mkdir -p -- "\${${argument}%/*}"\n`
const FIELDS = `-printf '%y %s %m %T@\\0%P\\0%l\\0%u\\0%g\\0'`
const TYPES: Record<string, FileInfo['type']> = { f: 'file', d: 'directory', l: 'symlink' }

export function readFile(
  workspace: Workspace,
  caller: Caller,
  path: string,
  to: Pick<Look, 'output' | 'gone'>,
): Promise<void> {
  return look(workspace, caller, { verb: 'read', paths: [path], script: `${PLAIN}exec cat -- "$1"`, ...to })
}

/** Writes a file as one step. `content` is spooled to disk first, so an upload that breaks off changes nothing. */
export async function writeFile(
  workspace: Workspace,
  caller: Caller,
  { path, mode, append }: { path: string; mode?: number | undefined; append?: boolean | undefined },
  content: AsyncIterable<Buffer>,
): Promise<Step> {
  absolutePath(workspace, path)
  const spool = native(workspace.store.path('tmp', randomUUID()))
  try {
    await pipeline(atMost(content), createWriteStream(spool, { mode: 0o600 }))
    const chmod = mode === undefined ? '' : `\nchmod ${mode.toString(8)} -- "$1"`
    const script = `${PLAIN}${parentOf('1')}cat ${append ? '>>' : '>'} "$1"${chmod}`
    // The loop that reads the stream gets its errors.
    const input = createReadStream(spool, { highWaterMark: MiB }).on('error', () => undefined)
    return await operate(workspace, caller, { verb: 'write', paths: [path], script, input }).finally(() =>
      input.destroy(),
    )
  } finally {
    rmSync(spool, { force: true })
  }
}

/** Lists a directory down to `depth` levels. A `depth` of 0 describes the path itself. */
export async function listFiles(
  workspace: Workspace,
  caller: Caller,
  path: string,
  depth: number,
): Promise<FileInfo[]> {
  const chunks: Buffer[] = []
  const script =
    depth === 0
      ? `exec find "$1" -maxdepth 0 ${FIELDS}`
      : `exec find "$1/" -mindepth 1 -maxdepth ${depth} \\( -type d \\( ! -readable -o ! -executable \\) -prune -o -true \\) ${FIELDS}`
  const output = async (bytes: Buffer): Promise<number> => chunks.push(bytes)
  const startOver = (): void => void chunks.splice(0)
  await look(workspace, caller, { verb: depth === 0 ? 'stat' : 'list', paths: [path], script, output, startOver })
  const top = toBytes(absolutePath(workspace, path))
  const rows = Buffer.concat(chunks)
    .toString('latin1')
    .matchAll(/(\w) (\d+) (\d+) ([-\d.]+)\0([^\0]*)\0([^\0]*)\0([^\0]*)\0([^\0]*)\0/g)
  return Array.from(
    rows,
    ([, type = '', size, mode = '', seconds, below = '', target, owner = '', group = '']): FileInfo => {
      const whole = posix.join(top, below)
      return {
        name: toText(posix.basename(whole)),
        path: toText(shownPath(workspace.layout, whole)),
        type: TYPES[type] ?? 'other',
        size: Number(size),
        mode: Number.parseInt(mode, 8),
        modifiedAt: new Date(Number(seconds) * 1000).toJSON() ?? '',
        owner: readable(owner),
        group: readable(group),
        target: target ? readable(target) : undefined,
      }
    },
  ).sort((a, b) => (a.path < b.path ? -1 : 1))
}

export function makeDirectory(workspace: Workspace, caller: Caller, path: string): Promise<Step> {
  return operate(workspace, caller, { verb: 'mkdir', paths: [path], script: 'exec mkdir -p -- "$1"' })
}

export function removeFile(workspace: Workspace, caller: Caller, path: string, recursive = false): Promise<Step> {
  return operate(workspace, caller, {
    verb: 'remove',
    paths: [path],
    script: `exec rm ${recursive ? '-r' : '-d'} -- "$1"`,
  })
}

export function moveFile(workspace: Workspace, caller: Caller, from: string, to: string): Promise<Step> {
  const script = `ls -d -- "$1" > /dev/null\n${parentOf('2')}exec mv -fT -- "$1" "$2"`
  return operate(workspace, caller, { verb: 'move', paths: [from, to], script })
}

export function tooLargeFile(): Error {
  return beyondLimit(
    `a file that is written through the API can have ${formatBytes(FILE_BYTES)}`,
    'fetch a larger one with a command',
  )
}

async function* atMost(content: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let total = 0
  for await (const bytes of content) {
    total += bytes.length
    if (total > FILE_BYTES) throw tooLargeFile()
    yield bytes
  }
}
