// The upper directories of a workspace's overlays, which hold all that it wrote. They are only ever read.
import { Beneath } from '../linux/beneath.ts'
import { readRange } from '../linux/ranges.ts'
import { scanNow } from '../linux/scan.ts'
import { PawlError } from '../model/errors.ts'
import { type BytePath, below, child, innermost, isWithin } from '../model/paths.ts'
import { Focus } from '../model/scan-result.ts'
import type { FileRange, Observation, Overlay, SupervisorCalls, Touch } from '../protocol/supervisor.ts'

export class Uppers {
  private readonly uppers: { target: BytePath; beneath: Beneath }[]
  /** The names of each file that has several. Writing one of them changes them all. */
  private readonly names = new Map<BytePath, Set<BytePath>>()
  private readonly byInode = new Map<string, Set<BytePath>>()

  constructor(overlays: Overlay[]) {
    this.uppers = overlays.map(({ target, upper }) => ({ target, beneath: new Beneath(upper) }))
  }

  /** The touches, and the same again for the other names of each file. */
  withAliases<T extends { path: BytePath }>(touches: T[]): T[] {
    const touched = new Set(touches.map((touch) => touch.path))
    const aliases = touches.flatMap((touch) =>
      [...(this.names.get(touch.path) ?? [])]
        .filter((path) => !touched.has(path) && touched.add(path))
        .map((path) => ({ ...touch, path })),
    )
    return [...touches, ...aliases]
  }

  /** A write to a `mapped` file need not move its times. */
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
