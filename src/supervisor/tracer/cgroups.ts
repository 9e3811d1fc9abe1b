import { writeFileSync } from 'node:fs'
import { descendantsOf } from '../../linux/processes/processes.ts'
import { tolerate } from '../../model/errors.ts'

/** The highest `oom_score_adj`. When memory runs out, the kernel ends the largest such process before any other. */
const FIRST_TO_GO = '1000'

/**
 * The control groups of a workspace's processes, and their place in line when memory runs out.
 * The supervisor stays out of both, so that no limit can end or slow it, and it can store what they wrote.
 */
export class Cgroups {
  private files: string[] = []

  /** Takes in all that runs already, apart from `spared`. */
  use(files: string[], spared: number): void {
    this.files = files
    const done = new Set([spared])
    for (let size = 0; size < done.size; ) {
      size = done.size
      for (const pid of descendantsOf(process.pid)) if (!done.has(pid) && done.add(pid)) this.admit(pid)
    }
  }

  /** Call while a new command waits to execute, so that it has no children yet. */
  admit(pid: number): void {
    tolerate(['ENOENT', 'ESRCH'], () => writeFileSync(`/proc/${pid}/oom_score_adj`, FIRST_TO_GO))
    for (const file of this.files) tolerate(['ESRCH'], () => writeFileSync(file, String(pid)))
  }
}
