// $XDG_CACHE_HOME/pawl, which all of a user's daemons share. Anything in it can be made again.

import { randomUUID } from 'node:crypto'
import { closeSync, mkdirSync, openSync, readdirSync, rmSync } from 'node:fs'
import { open } from 'node:fs/promises'
import { homedir } from 'node:os'
import { isAbsolute, join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { tryLock } from '../../linux/files.ts'
import { tolerate } from '../../model/errors.ts'
import { withProgress } from '../../store/index.ts'
import { Qemu } from './qemu/qemu.ts'

const RETRY_MS = 200

export function cachePath(...names: string[]): string {
  const { XDG_CACHE_HOME: given } = process.env
  return join(given && isAbsolute(given) ? given : join(homedir(), '.cache'), 'pawl', ...names)
}

export function namesInCache(directory: string): string[] {
  return tolerate(['ENOENT'], () => readdirSync(cachePath(directory))) ?? []
}

/** Runs `work` under the lock on this kind of cache entry, with an empty directory that it may rename into place. */
export async function addingTo<T>(kind: 'images' | 'templates', work: (draft: string) => Promise<T>): Promise<T> {
  mkdirSync(cachePath(kind), { recursive: true, mode: 0o700 })
  const lock = openSync(cachePath(`${kind}.lock`), 'a')
  const drafts = cachePath(`${kind}.drafts`)
  try {
    await withProgress(`waiting for other work on guest ${kind}`, undefined, async () => {
      while (!tryLock(lock)) await setTimeout(RETRY_MS)
    })
    // A daemon that was killed may have left a QEMU booting in a draft.
    for (const name of namesInCache(`${kind}.drafts`)) await Qemu.killIn(join(drafts, name))
    const draft = join(drafts, randomUUID())
    mkdirSync(draft, { recursive: true })
    return await work(draft).finally(() => rmSync(drafts, { recursive: true, force: true }))
  } finally {
    closeSync(lock)
  }
}

/** Flushes files and directories, in order, while other work goes on. */
export async function flushAll(...paths: string[]): Promise<void> {
  for (const path of paths) {
    const handle = await open(path, 'r')
    await handle.sync().finally(() => handle.close())
  }
}
