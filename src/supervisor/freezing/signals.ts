// Freezes with SIGSTOP and SIGCONT. Programs and their parents can notice those signals, so this is the last resort.
import { constants } from 'node:os'
import { setTimeout } from 'node:timers/promises'
import type { ProcessRow } from '../../protocol/supervisor.ts'
import type { FreezeMethod } from '../freezer.ts'
import type { ProcessTable } from '../process-table.ts'

const { SIGCONT, SIGSTOP } = constants.signals
/** A process needs a turn on a core to stop, which takes a while on a crowded machine. */
const PATIENCE_MS = 2000

/** Freezes the processes that are not `spared`. A process that was already stopped stays stopped after the thaw. */
export function freezeBySignal(processTable: ProcessTable, spared: ReadonlySet<number>): FreezeMethod {
  const stopped: number[] = []
  return {
    // Parents stop first and resume last, because a shell that sees its job stopped takes the terminal back.
    async stop() {
      const seen = new Set(spared)
      // A process can fork between the scan and the signal, so this goes on until two scans find nothing new.
      for (let clean = 0; clean < 2; ) {
        const generation = eldest(processTable.processes().filter(({ pid }) => !seen.has(pid)))
        const running = generation.filter((pid) => seen.add(pid) && !processTable.isStopped(pid))
        stopped.push(...running)
        await Promise.all(running.map((pid) => stopProcess(processTable, pid)))
        clean = generation.length > 0 ? 0 : clean + 1
      }
      await processTable.untilAtRest()
    },
    resume() {
      for (const pid of stopped.splice(0).reverse()) processTable.signal(pid, SIGCONT)
    },
  }
}

/**
 * Stops one process with SIGSTOP. The kernel gives the signal to one thread, and the others stop only once that thread
 * has handled it. A thread that waits for the tracer handles no signal, so the stop is then cancelled with SIGCONT and
 * sent to another thread.
 */
async function stopProcess(processTable: ProcessTable, pid: number): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS
  let addressee = pid
  processTable.signal(addressee, SIGSTOP)
  while (Date.now() < deadline) {
    const threads = [...processTable.threadStates(pid)]
    const able = threads.flatMap(([id, state]) => (state === 'R' || state === 'S' ? id : []))
    const [other] = able
    if (other === undefined) return
    if (!able.includes(addressee) && !threads.some(([, state]) => state === 'T')) {
      addressee = other
      processTable.signal(addressee, SIGCONT)
      processTable.signal(addressee, SIGSTOP)
    }
    await setTimeout(1)
  }
}

/** The pids of the processes whose parent is not in the list. */
function eldest(processes: ProcessRow[]): number[] {
  const pids = new Set(processes.map(({ pid }) => pid))
  return processes.flatMap(({ pid, parent }) => (pids.has(parent) ? [] : pid))
}
