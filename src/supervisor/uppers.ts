// The upper directories of a workspace's overlays, which hold all that it wrote. This file only reads them.
import { Beneath } from '../linux/beneath.ts'
import { readRange } from '../linux/ranges.ts'
import { scanNow } from '../linux/scan.ts'
import { PawlError } from '../model/errors.ts'
import { type BytePath, below, child, innermost, isWithin } from '../model/paths.ts'
import { Focus } from '../model/scan-result.ts'
import type { FileRange, Observation, Overlay, SupervisorCalls, Touch } from '../protocol/supervisor.ts'

export class Uppers {
  private readonly uppers: { target: BytePath; beneath: Beneath }[]
  /** For each hard-linked file, all of its paths. A write through one of them changes them all. */
  private readonly names = new Map<BytePath, Set<BytePath>>()
  private readonly byInode = new Map<string, Set<BytePath>>()

  constructor(overlays: Overlay[]) {
    this.uppers = overlays.map(({ target, upper }) => ({ target, beneath: new Beneath(upper) }))
  }

  /** Returns the touches, plus a copy of each for the other hard links to its file. */
  withAliases<T extends { path: BytePath }>(touches: T[]): T[] {
    const touched = new Set(touches.map((touch) => touch.path))
    const aliases = touches.flatMap((touch) =>
      [...(this.names.get(touch.path) ?? [])]
        .filter((path) => !touched.has(path) && touched.add(path))
        .map((path) => ({ ...touch, path })),
    )
    return [...touches, ...aliases]
  }

  /**
   * Scans the touched paths, or everything if `full`. The timestamps of `mapped` files are not trusted, because a write
   * through a mapping need not update them.
   */
  scan(
    touches: Pick<Touch, 'path' | 'deep'>[],
    full: boolean,
    mapped: Set<BytePath>,
  ): Pick<Observation, 'uppers' | 'tooDeep'> {
    const foci = this.uppers.map((upper) => ({ ...upper, focus: full ? Focus.everything() : new Focus() }))
    for (const { path, deep } of touches) {
      const home = innermost(foci, (each) => each.target, path)
      const covered = deep && path === '/' ? foci : home ? [home] : []
      for (const each of covered) {
        each.focus.add(isWithin(path, each.target) ? below(path, each.target) : '', deep)
      }
    }
    const tooDeep: BytePath[] = []
    const uppers = foci.map(({ target, beneath, focus }) => {
      beneath.forget()
      const onHardLink = (path: BytePath, inode: string): void => this.noteLink(child(target, path), inode)
      const isVolatile = (path: BytePath): boolean => mapped.has(child(target, path))
      const onTooDeep = (path: BytePath): void => void tooDeep.push(child(target, path))
      return focus.isEmpty ? null : scanNow(beneath, '', focus, { upper: true, onHardLink, isVolatile, onTooDeep })
    })
    return { uppers, tooDeep }
  }

  read(range: FileRange): ReturnType<SupervisorCalls['read']> {
    const upper = this.uppers[range.overlay]?.beneath
    if (!upper) throw new PawlError('invalid', `there is no overlay ${range.overlay}`)
    upper.forget()
    return readRange(upper, range, Buffer.allocUnsafe(range.length))
  }

  private noteLink(path: BytePath, inode: string): void {
    const group = this.byInode.get(inode) ?? new Set()
    this.names.get(path)?.delete(path)
    this.byInode.set(inode, group.add(path))
    this.names.set(path, group)
  }
}
