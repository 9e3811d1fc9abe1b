import type { Tag } from '../protocol/supervisor.ts'
import type { Census } from './process-table.ts'

const LULL_MS = 700
/** Above this share of a core it is still at work, as a build is between two files. A spinner takes less. */
const BUSY_SHARE = 0.3

/** Notices when a run has stopped writing and computing. */
export class Lulls {
  private readonly census: Census
  private readonly onLull: (tag: Tag) => void
  private readonly watched = new Map<Tag, { timer: NodeJS.Timeout; hasWritten: boolean }>()

  constructor(census: Census, onLull: (tag: Tag) => void) {
    this.census = census
    this.onLull = onLull
  }

  wrote(tag: Tag): void {
    const watch = this.watched.get(tag)
    if (watch) watch.hasWritten = true
    else this.wait(tag)
  }

  forget(tag: Tag): void {
    clearTimeout(this.watched.get(tag)?.timer)
    this.watched.delete(tag)
  }

  private wait(tag: Tag): void {
    const before = this.census.cpuMs(tag)
    const judge = (): void => {
      this.watched.delete(tag)
      if (watch.hasWritten || this.census.cpuMs(tag) - before > BUSY_SHARE * LULL_MS) this.wait(tag)
      else this.onLull(tag)
    }
    const watch = { timer: setTimeout(judge, LULL_MS), hasWritten: false }
    this.watched.set(tag, watch)
  }
}
