// Freezes with ptrace, which needs no control group and sends no signal. SIGSTOP would be reported to each parent,
// and wrappers such as script(1) and su answer that by stopping themselves, after the thaw and for good.
import { listPids, statusOf } from '../../linux/processes/processes.ts'
import type { FreezeMethod } from '../freezer.ts'
import type { ProcessTable } from '../process-table.ts'
import { type Outer, SeizedThreads } from './seized-threads.ts'
import { freezeBySignal } from './signals.ts'

/** A process that cannot be seized, because it has a debugger already, gets signals instead. */
export function freezeBySeizing(processTable: ProcessTable): FreezeMethod {
  const threads = new SeizedThreads()
  const seized = new Set<number>()
  const others = freezeBySignal(processTable, seized)
  return {
    async stop() {
      const foreign = new Set<number>()
      const found = new Map<number, Outer>()
      const refused = new Set<number>()
      const tried = new Set<number>()
      // A thread can start another until it has stopped, so this goes on until a scan after that finds nothing new.
      for (let known = -1; known < tried.size; ) {
        known = tried.size
        if (processTable.others().some((pid) => !found.has(pid))) findOuter(found, foreign)
        for (const [pid, outer] of found) {
          if (refused.has(pid)) continue
          if (threads.seize(outer, tried)) seized.add(pid)
          else {
            seized.delete(pid)
            refused.add(pid)
          }
        }
        if (known < tried.size) await processTable.untilAtRest([...seized])
        // A process that runs free could start others without end, and so keep this loop going.
        if (refused.size > 0) await others.stop()
      }
      if (processTable.others().some((pid) => !seized.has(pid))) await others.stop()
    },
    resume() {
      others.resume()
      threads.release()
      seized.clear()
    },
  }
}

/**
 * Adds the workspace's processes to `found`, by their ids inside, because ptrace takes their ids outside.
 * They all descend from the supervisor. `foreign` spares later scans the processes that are in no nested namespace.
 */
function findOuter(found: Map<number, Outer>, foreign: Set<number>): void {
  const children = new Map<number, { pid: number; inner: number }[]>()
  for (const pid of listPids('/proc')) {
    const status = foreign.has(pid) ? undefined : statusOf(`/proc/${pid}`)
    const inner = status?.ids[1]
    if (!status || inner === undefined) foreign.add(pid)
    else if (!children.get(status.parent)?.push({ pid, inner })) children.set(status.parent, [{ pid, inner }])
  }
  const family = new Set([process.pid])
  for (const parent of family) {
    for (const { pid, inner } of children.get(parent) ?? []) {
      family.add(pid)
      if (inner !== 1) found.set(inner, { pid, isCommand: parent === process.pid })
    }
  }
}
