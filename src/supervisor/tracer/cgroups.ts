import { writeFileSync } from 'node:fs'
import { descendantsOf } from '../../linux/processes/processes.ts'
import { hasEnded } from '../../linux/processes/threads.ts'
import { tolerate } from '../../model/errors.ts'

/** The highest `oom_score_adj`. When memory runs out, the kernel ends the largest such process before any other. */
const FIRST_TO_GO = '1000'

/**
 * Puts a workspace's processes into its control groups, and makes them the OOM killer's first choice. The supervisor is
 * exempt from both, so that no limit can end or slow it, and it can still store what they wrote.
 */
export class Cgroups {
  private files: string[] = []

  /** Sets the `cgroup.procs` files, and moves every running process except `spared` into those groups. */
  use(files: string[], spared: number): void {
    this.files = files
    const done = new Set([spared])
    for (let size = 0; size < done.size; ) {
      size = done.size
      // A zombie may have stayed behind in a group that this user cannot take processes from.
      for (const pid of descendantsOf(process.pid))
        if (!done.has(pid) && done.add(pid) && !hasEnded(`/proc/${pid}`)) this.admit(pid)
    }
  }

  /** Moves one process into the groups. Call it while a new command waits to exec, so that it has no children yet. */
  admit(pid: number): void {
    tolerate(['ENOENT', 'ESRCH'], () => writeFileSync(`/proc/${pid}/oom_score_adj`, FIRST_TO_GO))
    for (const file of this.files) tolerate(['ESRCH'], () => writeFileSync(file, String(pid)))
  }
}
