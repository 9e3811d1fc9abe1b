// Tells which directories may have changed, so that the others need no `stat` before a step.
import { Inotify } from '../../linux/inotify.ts'
import { isRemote, readMounts } from '../../linux/mounts/table.ts'
import { errnoOf, tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, innermost } from '../../model/paths.ts'

/** Releases the watches that were never closed, as when rules are resolved for a project that is already dropped. */
const abandoned = new FinalizationRegistry<Inotify>((inotify) => inotify.close())

export class DirectoryWatches {
  private inotify: Inotify | undefined
  private isClosed = false
  private mounts: ReturnType<typeof readMounts> | undefined
  private readonly reported = new Set<number>()
  private hasLostEvents = false

  /** Whether no watch has reported anything since the last `reset`. */
  get isQuiet(): boolean {
    return this.reported.size === 0 && !this.hasLostEvents && !this.isClosed
  }

  /**
   * Starts to watch a directory. Call before listing it, so that no change is missed. Returns undefined if inotify
   * cannot report its changes, as on NFS.
   */
  add(directory: BytePath): number | undefined {
    if (this.isClosed) return undefined
    this.mounts ??= readMounts()
    const mount = innermost(this.mounts, ({ path }) => path, directory)
    if (mount && isRemote(mount)) return undefined
    try {
      if (!this.inotify) {
        this.inotify = new Inotify()
        abandoned.register(this, this.inotify, this)
      }
      const { inotify } = this
      return tolerate([...VANISHED, 'EACCES', 'EPERM', 'ENAMETOOLONG'], () => inotify.watch(directory))
    } catch (error) {
      if (!['ENOSPC', 'EMFILE', 'ENFILE', 'ENOMEM'].includes(errnoOf(error) ?? '')) throw error
      // The user's limit is reached, so give the watches back to other programs.
      this.close()
      return undefined
    }
  }

  /** Releases the watches for good. From then on, any directory may have changed. */
  close(): void {
    abandoned.unregister(this)
    this.inotify?.close()
    this.inotify = undefined
    this.isClosed = true
  }

  /** Takes in the changes that were finished before this call. */
  collect(): void {
    for (const { watch, kind } of this.inotify?.drain() ?? []) {
      if (kind === 'lost') this.hasLostEvents = true
      else this.reported.add(watch)
    }
  }

  mayHaveChanged(watch: number | undefined): boolean {
    return watch === undefined || this.isClosed || this.hasLostEvents || this.reported.has(watch)
  }

  /** Forgets the collected changes. Call once they have all been checked. */
  reset(): void {
    this.reported.clear()
    this.hasLostEvents = false
    this.mounts = undefined
  }
}
