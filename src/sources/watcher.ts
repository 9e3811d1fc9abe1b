import { Inotify } from '../linux/inotify.ts'
import { isRemote, readMounts } from '../linux/mounts/table.ts'
import { errnoOf, tolerate } from '../model/errors.ts'
import { type BytePath, child, innermost, isWithin } from '../model/paths.ts'
import { Focus } from '../model/scan-result.ts'
import type { Key } from '../tree/tree.ts'

/** Knows which parts of a project may have changed on the host. When in doubt, that is all of it. */
export class Watcher {
  private readonly watched = new Map<number, Key>()
  private inotify: Inotify | undefined
  private lost = true

  constructor(directories: BytePath[]) {
    const mounts = readMounts()
    const isInvolved = (path: BytePath): boolean =>
      directories.some(
        (directory) => isWithin(path, directory) || innermost(mounts, (each) => each.path, directory)?.path === path,
      )
    const remote = mounts.some((mount) => isRemote(mount) && isInvolved(mount.path))
    this.inotify = remote ? undefined : tolerate(['EMFILE', 'ENFILE', 'ENOMEM'], () => new Inotify())
  }

  get directories(): number {
    return this.watched.size
  }

  /** Call before listing a directory. */
  watch(key: Key, handle: BytePath): void {
    try {
      if (this.inotify) this.watched.set(this.inotify.watch(handle), key)
    } catch (error) {
      if (errnoOf(error) !== 'ENOSPC') throw error
      // Half a watch is of no use, and other programs need theirs.
      this.close()
    }
  }

  /** What changed since the last call. */
  take(): Focus {
    const focus = new Focus()
    for (const { watch, name, kind } of this.inotify?.drain() ?? []) {
      const key = this.watched.get(watch)
      if (kind === 'lost') this.lost = true
      else if (kind === 'unwatched') this.watched.delete(watch)
      // A directory that was unreadable may be readable now.
      else if (key !== undefined) focus.add(child(key, name), kind === 'replaced' || name !== '')
    }
    const everything = this.lost || !this.inotify
    this.lost = false
    return everything ? Focus.everything() : focus
  }

  /** What `take` gave was not dealt with. */
  rewind(): void {
    this.lost = true
  }

  close(): void {
    this.inotify?.close()
    this.inotify = undefined
  }
}
