import { Inotify } from '../../linux/inotify.ts'
import { isRemote, readMounts } from '../../linux/mounts/table.ts'
import { errnoOf, tolerate } from '../../model/errors.ts'
import { type BytePath, child, innermost, isWithin } from '../../model/paths.ts'
import { Focus } from '../../model/scan-result.ts'
import type { Key } from '../../tree/tree.ts'
import type { ChangeListener } from '../source.ts'

/** Uses inotify to track which parts of a project may have changed on the host. When in doubt, it reports all of it. */
export class Watcher {
  private readonly watched = new Map<number, Key>()
  private inotify: Inotify | undefined
  private readonly listener: ChangeListener
  private focus = new Focus()
  private lost = true

  constructor(directories: BytePath[], listener: ChangeListener) {
    this.listener = listener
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

  /** Starts watching a directory. Call before listing it, so that no change is missed. */
  watch(key: Key, handle: BytePath): void {
    try {
      if (this.inotify) this.watched.set(this.inotify.watch(handle), key)
    } catch (error) {
      if (errnoOf(error) !== 'ENOSPC') throw error
      // The limit on watches is reached. Watching part of a project is useless, so free the watches for other programs.
      this.close()
    }
  }

  /** Reads the kernel's events, and passes them to the listener. Returns false if changes are not being reported. */
  collect(): boolean {
    for (const { watch, name, kind } of this.inotify?.drain() ?? []) {
      const key = this.watched.get(watch)
      if (kind === 'lost') {
        this.lost = true
        this.listener('', false)
      } else if (kind === 'unwatched') {
        this.watched.delete(watch)
      } else if (key !== undefined) {
        // A directory that was unreadable may be readable now.
        this.focus.add(child(key, name), kind === 'replaced' || name !== '')
        this.listener(child(key, name), kind === 'written')
      }
    }
    return this.inotify !== undefined
  }

  /** Returns the paths that may have changed since the last call. */
  take(): Focus {
    this.collect()
    const { focus } = this
    this.focus = new Focus()
    const everything = this.lost || !this.inotify
    this.lost = false
    return everything ? Focus.everything() : focus
  }

  /** Makes the next `take` report everything, as when its last result was not processed. */
  rewind(): void {
    this.lost = true
  }

  close(): void {
    this.inotify?.close()
    this.inotify = undefined
  }
}
