// The project, as a read-only disk for a guest, and how the guest mounts it.
import { rmSync } from 'node:fs'
import { type BytePath, child, toBytes } from '../../model/paths.ts'
import { GUEST } from '../../protocol/guest.ts'
import type { MountPlan } from '../../protocol/supervisor.ts'
import { type Advance, type Store, withProgress } from '../../store/index.ts'
import { OUTSIDE } from '../../tree/layout.ts'
import type { Entry, Tree } from '../../tree/tree.ts'
import { useDelta } from '../deltas.ts'
import type { MountLayout } from '../mount-layout.ts'
import type { Inode } from './erofs/format.ts'
import { directoryAt, ErofsWriter, emptyDirectory } from './erofs/writer.ts'
import { MACHINE } from './qemu/hardware.ts'

/** A directory beside the zones on the disk. It holds empty directories, so that every overlay has a mount point. */
const PLACES = 'places'

/** Makes `link` lead to a disk that holds `lowerTree`. Guests with the same files share one disk. */
export function useSnapshotDisk(store: Store, link: string, lowerTree: Tree, { roots }: MountLayout): Promise<void> {
  const targets = roots.map(({ target }) => target)
  for (const old of [link, `${link}-claim`]) rmSync(old, { force: true })
  return useDelta(store, toBytes(link), JSON.stringify([MACHINE, lowerTree.id, targets]), (draft) =>
    withProgress('packing the project for a guest', undefined, (advance) =>
      pack(store, draft, lowerTree, targets, advance),
    ),
  )
}

/** What `lowerTree` has outside the project lies over the image. */
export function guestPlan({ roots, recordReads }: MountLayout, lowerTree: Tree): MountPlan {
  const system = [...(lowerTree.at(OUTSIDE) ? [child(GUEST.snapshot, OUTSIDE)] : []), GUEST.image]
  const places = (target: BytePath): BytePath => `${GUEST.snapshot}/${PLACES}${target}`
  return {
    stage: '/run/stage',
    overlays: roots.map(({ key, target, live }, at) => ({
      target,
      lower: !live ? [child(GUEST.snapshot, key)] : target === '/' ? [...system, places('')] : [places(target)],
      upper: `${GUEST.work}/upper-${at}`,
      work: `${GUEST.work}/work-${at}`,
      live: false,
      optional: false,
    })),
    rebound: ['/sys'],
    masked: [],
    hidden: [],
    recordReads,
    keepsVarTmp: true,
    hostRoot: GUEST.lent,
  }
}

async function pack(
  store: Store,
  file: BytePath,
  lowerTree: Tree,
  targets: BytePath[],
  advance: Advance,
): Promise<void> {
  const writer = new ErofsWriter(file)
  const add = async (entry: Entry): Promise<Inode> => {
    const { mode, mtime, owner } = entry
    if (entry.type === 'link')
      return { type: 'link', mode, mtime, owner, ...writer.write([Buffer.from(entry.target, 'latin1')]) }
    if (entry.type === 'dir') return { type: 'dir', mode, mtime, owner, children: await addAll(entry.tree) }
    for (const chunk of store.chunks(entry)) {
      writer.append(chunk)
      await advance(0)
    }
    await advance()
    return { type: 'file', mode, mtime, owner, ...writer.cut() }
  }
  const addAll = async (tree: Tree): Promise<Map<BytePath, Inode>> => {
    const children = new Map<BytePath, Inode>()
    for (const [name, entry] of tree.sorted()) children.set(name, await add(entry))
    return children
  }
  try {
    const root = { ...emptyDirectory(), children: await addAll(lowerTree) }
    for (const target of targets) directoryAt(root, PLACES + target)
    writer.finish(root)
  } finally {
    writer.close()
  }
}
