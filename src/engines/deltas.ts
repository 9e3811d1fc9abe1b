// What a checkpoint adds to the snapshot is a layer, made once and shared by every workspace that starts from it.

import { randomUUID } from 'node:crypto'
import {
  existsSync,
  linkSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  renameSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { removeTree } from '../linux/directories.ts'
import { bootId } from '../linux/mounts/table.ts'
import { tolerate, VANISHED } from '../model/errors.ts'
import { type BytePath, child, native } from '../model/paths.ts'
import type { Store } from '../store/index.ts'
import { sha256 } from '../tree/content.ts'

const building = new Map<BytePath, Promise<void>>()

/**
 * Makes `link` lead to the layer that `identity` stands for. `make` makes it, at the path that it is given, if no other
 * workspace has it. Each user holds a hard link to the layer's `claim`, so the kernel counts them, also across a crash.
 */
export async function useDelta(
  store: Store,
  link: BytePath,
  identity: string,
  make: (draft: BytePath) => Promise<void>,
): Promise<void> {
  const home = homeOf(store, identity)
  const [claim, files, draft] = [child(home, 'claim'), child(home, 'files'), child(home, 'draft')]
  mkdirSync(native(home), { recursive: true })
  writeFileSync(native(claim), '', { flag: 'a' })
  linkSync(native(claim), native(`${link}-claim`))
  const build = async (): Promise<void> => {
    await removeTree(draft)
    await make(draft)
    renameSync(native(draft), native(files))
  }
  if (!building.has(home) && !existsSync(native(files)))
    building.set(
      home,
      build().finally(() => building.delete(home)),
    )
  await building.get(home)
  symlinkSync(native(files), native(link))
}

/** Whether `link` leads to the layer that `identity` stands for. */
export function isDelta(store: Store, link: BytePath, identity: string): boolean {
  const target = tolerate(VANISHED, () => readlinkSync(native(link), 'latin1'))
  return target === child(homeOf(store, identity), 'files')
}

export async function dropUnusedDeltas(store: Store): Promise<void> {
  // Out of the way first, because a workspace may come to claim it while it is being removed.
  const unused = readdirSync(native(store.path('deltas')))
    .map((name) => store.path('deltas', name))
    .filter((home) => (statSync(native(child(home, 'claim')), { throwIfNoEntry: false })?.nlink ?? 0) < 2)
    .map((home) => {
      const aside = store.path('tmp', randomUUID())
      renameSync(native(home), native(aside))
      return aside
    })
  for (const aside of unused) await removeTree(aside)
}

/** A layer is never flushed, so it means nothing after a reboot. */
function homeOf(store: Store, identity: string): BytePath {
  return store.path('deltas', sha256(`${bootId()} ${identity}`))
}
