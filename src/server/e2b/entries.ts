// Converts paths and file information between pawl's form and E2B's.
import { posix } from 'node:path'
import { listFiles } from '../../exec/index.ts'
import type { FileInfo } from '../../protocol/live.ts'
import type { Workspace } from '../../workspace/index.ts'
import type { InnerCall } from './call.ts'
import { metadataOf } from './metadata.ts'

/** E2B's name for each type of file, and the letter that `ls` gives it. */
const TYPES: Record<FileInfo['type'], [string, string]> = {
  file: ['FILE_TYPE_FILE', '-'],
  directory: ['FILE_TYPE_DIRECTORY', 'd'],
  symlink: ['FILE_TYPE_SYMLINK', 'l'],
  other: ['FILE_TYPE_UNSPECIFIED', '?'],
}

/** Resolves a path in a sandbox. The workspace's directory is also its home, so `~` means that directory. */
export function pathIn({ info }: Workspace, path: string): string {
  return posix.resolve(info.directory, path.replace(/^~(?=\/|$)/, '.'))
}

export function entryOf(sandbox: Workspace, file: FileInfo): object {
  const { name, size, mode, owner, group, modifiedAt, target } = file
  const [type, letter] = TYPES[file.type]
  const rights = [...'rwxrwxrwx'].map((right, at) => (mode & (0o400 >> at) ? right : '-'))
  const path = posix.resolve(sandbox.info.directory, file.path)
  return {
    name,
    type,
    path,
    size: String(size),
    mode: mode & 0o777,
    permissions: letter + rights.join(''),
    owner,
    group,
    metadata: metadataOf(sandbox, path),
    symlinkTarget: target && posix.resolve(posix.dirname(path), target),
    // The protocol's times have four digits for the year.
    modifiedTime: /^(?!0000)\d{4}-/.test(modifiedAt) ? modifiedAt : undefined,
  }
}

export async function statOf({ sandbox, identity }: InnerCall, path: string): Promise<FileInfo> {
  return (await listFiles(sandbox, identity, pathIn(sandbox, path), 0))[0] as FileInfo
}

export function unlessMissing<T>(attempt: Promise<T>): Promise<T | undefined> {
  return attempt.catch((error) => (error.code === 'not-found' ? undefined : Promise.reject(error)))
}
