// The metadata of a sandbox's files. E2B keeps it in extended attributes, which a checkpoint does not have, so pawl keeps
// it in the workspace's settings.
import type { IncomingHttpHeaders } from 'node:http'
import { posix } from 'node:path'
import { PawlError } from '../../model/errors.ts'
import { beyondLimit } from '../../model/limits.ts'
import { type BytePath, child, segments, toBytes } from '../../model/paths.ts'
import { formatBytes, KiB, MiB } from '../../model/units.ts'
import { keyOf } from '../../tree/layout.ts'
import type { Key } from '../../tree/tree.ts'
import { updateSettings, type Workspace } from '../../workspace/index.ts'

const HEADER = 'x-metadata-'
const FILE_BYTES = 4 * KiB
/** The settings are stored again with every step, so they must stay small. */
const SANDBOX_BYTES = 1 * MiB
const MOST_LINKS = 40

type Metadata = Record<string, string>

/** The metadata in an upload's headers. */
export function metadataIn(headers: IncomingHttpHeaders): Metadata | undefined {
  const pairs = Object.entries(headers).flatMap(([name, value]): [string, string][] =>
    name.startsWith(HEADER) ? [[name.slice(HEADER.length), String(value)]] : [],
  )
  if (pairs.flat().join('').length > FILE_BYTES)
    throw beyondLimit(`a file's metadata can have ${formatBytes(FILE_BYTES)}`)
  return pairs.length > 0 ? Object.fromEntries(pairs) : undefined
}

export function metadataOf(sandbox: Workspace, path: string): Metadata | undefined {
  return sandbox.config.fileMetadata?.[keyBehind(sandbox, path)]
}

/** Throws unless the sandbox has room for this metadata. Call it before the file is written. */
export function checkRoomFor(sandbox: Workspace, path: string, metadata: Metadata | undefined): void {
  if (
    metadata &&
    JSON.stringify({ ...sandbox.config.fileMetadata, [keyBehind(sandbox, path)]: metadata }).length > SANDBOX_BYTES
  )
    throw beyondLimit(`the metadata of a sandbox's files can have ${formatBytes(SANDBOX_BYTES)} in all`)
}

/** Replaces a file's metadata, or removes it. */
export async function setMetadata(sandbox: Workspace, path: string, metadata: Metadata | undefined): Promise<void> {
  if (!metadata && !metadataOf(sandbox, path)) return
  await sandbox.withLock('none', (locked) => {
    const key = keyBehind(locked, path)
    if (metadata && locked.state.head.at(key)?.type !== 'file')
      throw new PawlError('invalid', `${path} was written, but it is in no checkpoint, so it cannot have metadata`)
    checkRoomFor(locked, path, metadata)
    const { [key]: _, ...others } = locked.config.fileMetadata ?? {}
    updateSettings(locked, { config: { fileMetadata: metadata ? { ...others, [key]: metadata } : others } })
  })
}

/** The key of the file that a path leads to, through the symlinks in the head. */
function keyBehind({ layout, state }: Workspace, path: string): Key {
  let links = 0
  const follow = (whole: BytePath): BytePath =>
    segments(whole).reduce((directory, name) => {
      const entry = state.head.at(keyOf(layout, child(directory, name)))
      const isLink = entry?.type === 'link' && links++ < MOST_LINKS
      return isLink ? follow(posix.resolve(directory, entry.target)) : child(directory, name)
    }, '/')
  return keyOf(layout, follow(toBytes(path)))
}
