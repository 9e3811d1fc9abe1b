// A delta is a layer with what a checkpoint adds to the snapshot. It is made once, and shared by every workspace that
// starts from that checkpoint.

import { randomUUID } from 'node:crypto'
import {
  existsSync,
  linkSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { bootId } from '../linux/boot-id.ts'
import { diskUse, removeTree } from '../linux/directories.ts'
import { tolerate, VANISHED } from '../model/errors.ts'
import { type BytePath, child, native } from '../model/paths.ts'
import type { Store } from '../store/index.ts'
import { sha256 } from '../tree/content.ts'
import { Tree } from '../tree/tree.ts'

const KEPT = 'template-claim'
const building = new Map<BytePath, Promise<void>>()

/**
 * Makes `link` a symlink to the delta for `identity`. If no workspace has that delta yet, `make` builds it at the path
 * that it is given. Each user holds a hard link to the delta's `claim` file, so the link count says how many there are,
 * even after a crash.
 */
export async function useDelta(
  store: Store,
  link: BytePath,
  identity: string,
  make: (draft: BytePath) => Promise<void>,
): Promise<void> {
  const home = homeOf(store, identity)
  const [files, draft] = [child(home, 'files'), child(home, 'draft')]
  claim(home, `${link}-claim`)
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

function claim(home: BytePath, link: BytePath): void {
  mkdirSync(native(home), { recursive: true })
  writeFileSync(native(child(home, 'claim')), '', { flag: 'a' })
  linkSync(native(child(home, 'claim')), native(link))
}

/** Names the delta that turns one tree into another, by their ids. */
export function deltaIdentity(snapshot: Pick<Tree, 'id'>, wanted: Pick<Tree, 'id'>): string {
  return `${snapshot.id} ${wanted.id}`
}

/** Keeps the delta that has all of a template's files, also while no workspace uses it. */
export function keepDelta(store: Store, id: string): void {
  const home = homeOf(store, deltaIdentity(Tree.empty, { id }))
  if (!existsSync(native(child(home, KEPT)))) claim(home, child(home, KEPT))
}

/** Takes back `keepDelta` for all trees but these. */
export function keepOnlyDeltas(store: Store, ids: string[]): void {
  const kept = new Set(ids.map((id) => homeOf(store, deltaIdentity(Tree.empty, { id }))))
  for (const name of readdirSync(native(store.path('deltas'))))
    if (!kept.has(store.path('deltas', name))) rmSync(native(child(store.path('deltas', name), KEPT)), { force: true })
}

/** Whether `link` leads to the layer that `identity` stands for. */
export function isDelta(store: Store, link: BytePath, identity: string): boolean {
  const target = tolerate(VANISHED, () => readlinkSync(native(link), 'latin1'))
  return target === child(homeOf(store, identity), 'files')
}

/** Returns the bytes that were freed. */
export async function dropUnusedDeltas(store: Store): Promise<number> {
  // Rename them first, because a workspace may come to claim one while it is being removed.
  const unused = readdirSync(native(store.path('deltas')))
    .map((name) => store.path('deltas', name))
    .filter((home) => (statSync(native(child(home, 'claim')), { throwIfNoEntry: false })?.nlink ?? 0) < 2)
    .map((home) => {
      const aside = store.path('tmp', randomUUID())
      renameSync(native(home), native(aside))
      return aside
    })
  let freed = 0
  for (const aside of unused) {
    freed += await diskUse(aside)
    await removeTree(aside)
  }
  return freed
}

/** A delta's directory. Its name depends on the boot, because a delta is not flushed and may not survive a reboot. */
function homeOf(store: Store, identity: string): BytePath {
  return store.path('deltas', sha256(`${bootId()} ${identity}`))
}
