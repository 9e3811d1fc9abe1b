import type { Tag } from '../protocol/supervisor.ts'
import type { ProcessTable } from './process-table.ts'

const IDLE_MS = 700
/** A run that uses more than this share of a core is busy, like a build between two files. A spinner uses less. */
const BUSY_SHARE = 0.3

/** Notices when a run has stopped writing and computing. */
export class IdleDetector {
  private readonly processTable: ProcessTable
  private readonly onIdle: (tag: Tag) => void
  private readonly watched = new Map<Tag, { timer: NodeJS.Timeout; hasWritten: boolean }>()

  constructor(processTable: ProcessTable, onIdle: (tag: Tag) => void) {
    this.processTable = processTable
    this.onIdle = onIdle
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
    const before = this.processTable.cpuMs(tag)
    const judge = (): void => {
      this.watched.delete(tag)
      if (watch.hasWritten || this.processTable.cpuMs(tag) - before > BUSY_SHARE * IDLE_MS) this.wait(tag)
      else this.onIdle(tag)
    }
    const watch = { timer: setTimeout(judge, IDLE_MS), hasWritten: false }
    this.watched.set(tag, watch)
  }
}
