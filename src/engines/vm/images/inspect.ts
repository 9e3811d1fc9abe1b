// Scans paths in a guest image. The image is read on the host, so a guest cannot lie about what its changes replaced.
import { type BytePath, below, child, isWithin } from '../../../model/paths.ts'
import type { Focus, ScanResult } from '../../../model/scan-result.ts'
import { type Store, withProgress } from '../../../store/index.ts'
import { absorb, unreadFiles } from '../../../tree/absorb.ts'
import { walk } from '../../../tree/diff.ts'
import { Draft } from '../../../tree/draft.ts'
import { OUTSIDE } from '../../../tree/layout.ts'
import type { FileEntry, Key, Tree } from '../../../tree/tree.ts'
import { ErofsReader, type Found } from '../erofs/reader.ts'

/** The stamp of every file in an image. A constant will do, because an image never changes. */
const STAMP = 'image'
const MADE_FOR_A_MOUNT: Found = { type: 'dir', mode: 0o755, mtime: '0', block: 0, size: 0 }

/** An image as a guest sees it. */
interface MountedImage {
  file: string
  /** The directories that lead to these count as present. */
  mounts: BytePath[]
  /** Its files outside the project replace the image's. */
  patches: Tree
}

/** Returns `known`, updated with what the image has at the paths in `focus`. */
export async function inspectImage(
  store: Store,
  { file, mounts, patches }: MountedImage,
  known: Tree,
  focus: Focus,
): Promise<Tree> {
  const image = new ErofsReader(file)
  const see = (
    path: BytePath,
    found: Found | undefined,
    within: Focus | undefined,
    deep: boolean,
  ): ScanResult | null => {
    const node = found ?? (mounts.some((mount) => isWithin(mount, path)) ? MADE_FOR_A_MOUNT : undefined)
    if (!node) return null
    const { type, mode, mtime, owner, size } = node
    if (type === 'file') return { type, mode, mtime, owner, size, stamp: STAMP }
    if (type === 'link') return { type, mode, mtime, owner, target: image.read(node).toString('latin1') }
    const children = (deep ? image.names(node) : [...(within?.children.keys() ?? [])]).map(
      (name): [BytePath, ScanResult | null] => {
        const inner = within?.children.get(name)
        return [name, see(child(path, name), image.at(name, node), inner, deep || inner?.deep === true)]
      },
    )
    return { type, mode, mtime, owner, children, complete: deep }
  }
  try {
    const scanResult = see('/', image.root, focus, focus.deep)
    const unread = unreadFiles(OUTSIDE, scanResult, known.at(OUTSIDE))
    const read = new Map<Key, FileEntry>()
    await withProgress('reading files', unread.length, async (advance) => {
      for (const { key, metadata } of unread) {
        const found = image.at(below(key, OUTSIDE))
        if (found) read.set(key, { ...metadata, ...store.writeChunks(image.chunks(found)) })
        await advance()
      }
    })
    const draft = new Draft(known).set(OUTSIDE, absorb(OUTSIDE, scanResult, known.at(OUTSIDE), undefined, read))
    const patched = new Draft(draft.finish(), patches)
    for (const [key, entry] of walk(patches.subtree(OUTSIDE), OUTSIDE))
      if (entry.type === 'file') patched.set(key, entry)
    return patched.finish()
  } finally {
    image.close()
  }
}
