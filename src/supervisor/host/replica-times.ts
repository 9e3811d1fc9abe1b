import { AT_FDCWD } from '../../linux/libc.ts'
import { settledBefore, statAt } from '../../linux/stat.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, isWithin } from '../../model/paths.ts'
import type { Replica } from './view.ts'

/** Tells by one `stat` for each replica whether the host may have added, replaced or removed an entry of it. */
export class ReplicaTimes {
  private readonly seen = new Map<BytePath, string | undefined>()

  /** Since the last call. */
  haveMoved(replicas: Replica[]): boolean {
    let hasMoved = false
    // What the kernel shows in /sys does not come and go.
    for (const { path } of replicas.filter((each) => !isWithin(each.path, '/sys'))) {
      const ctime = tolerate([...VANISHED, 'EACCES'], () => statAt(AT_FDCWD, path)?.ctime)
      hasMoved ||= ctime === undefined || ctime !== this.seen.get(path)
      this.seen.set(path, Number(ctime) <= settledBefore() ? ctime : undefined)
    }
    return hasMoved
  }
}
