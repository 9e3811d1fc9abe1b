// Freezes with ptrace, which needs no control group and sends no signal. SIGSTOP would be reported to each parent,
// and wrappers such as script(1) and su answer that by stopping themselves, after the thaw and for good.
import { listPids, statusOf } from '../../linux/processes/processes.ts'
import type { FreezeMethod } from '../freezer.ts'
import type { ProcessTable } from '../process-table.ts'
import { type OuterProcess, SeizedThreads } from './seized-threads.ts'
import { freezeBySignal } from './signals.ts'

/** Freezes processes with ptrace. A process that already has a debugger cannot be seized, and gets signals instead. */
export function freezeBySeizing(processTable: ProcessTable): FreezeMethod {
  const threads = new SeizedThreads()
  const seized = new Set<number>()
  const others = freezeBySignal(processTable, seized)
  return {
    async stop() {
      const foreign = new Set<number>()
      const found = new Map<number, OuterProcess>()
      const refused = new Set<number>()
      const tried = new Set<number>()
      // A thread can start another until it has stopped, so repeat until a scan finds no new thread.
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
        // Stop the processes that could not be seized, or they could keep forking and this loop would never end.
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
 * Finds the workspace's processes, which all descend from the supervisor, and adds them to `found`. That maps each pid
 * inside the workspace to the pid outside, which ptrace needs. `foreign` collects the processes that are in no nested
 * pid namespace, so that later scans can skip them.
 */
function findOuter(found: Map<number, OuterProcess>, foreign: Set<number>): void {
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
