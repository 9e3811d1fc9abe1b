// Stops a thread as a debugger does. No signal is sent, and the thread's parent hears nothing of it.
// Thread ids are those of the caller's pid namespace, and one thread of the caller must make all of these calls.
import { declare } from '../libc.ts'

const ptrace = declare('long ptrace(long request, long thread, void *address, long data)')
const ptraceInto = declare('long ptrace(long request, long thread, void *address, void *answer)')
const waitpid = declare('int waitpid(int pid, void *status, int options)')

const PTRACE_DETACH = 17
const PTRACE_GETSIGINFO = 0x4202
const PTRACE_SEIZE = 0x4206
const PTRACE_INTERRUPT = 0x4207
const PTRACE_EVENT_STOP = 128
const WNOHANG = 1
const WAIT_FOR_THREADS_TOO = 0x40000000
const SIGINFO = { bytes: 128, signal: 0, code: 8 }

/** Attaches to a thread and stops it before it runs its own code again. False if it has ended, or has a debugger. */
export function seize(thread: number): boolean {
  ptrace(PTRACE_SEIZE, thread, null, 0)
  // The interrupt succeeds only if the caller is now attached, whether by this call or an earlier one.
  return ptrace(PTRACE_INTERRUPT, thread, null, 0) === 0
}

/** Lets a seized thread go on. The kernel allows that only once the thread has stopped. */
export function detach(thread: number): boolean {
  const info = Buffer.alloc(SIGINFO.bytes)
  if (ptraceInto(PTRACE_GETSIGINFO, thread, null, info) !== 0) return false
  // The thread may have stopped on its way to handle a signal, which is lost unless it is handed back.
  const isOwnStop = info.readInt32LE(SIGINFO.code) >> 8 === PTRACE_EVENT_STOP
  return ptrace(PTRACE_DETACH, thread, null, isOwnStop ? 0 : info.readInt32LE(SIGINFO.signal)) === 0
}

/**
 * Collects a seized thread that has died, because its parent cannot learn of the death until the tracer has. Calling
 * this for the caller's own child would consume the exit status. Returns `unknown` if the caller has not seized a
 * thread with this id.
 */
export function collectIfDead(thread: number): 'seized' | 'dead' | 'unknown' {
  const STOPPED = 0x7f
  const status = Buffer.alloc(4)
  const found = waitpid(thread, status, WNOHANG | WAIT_FOR_THREADS_TOO)
  if (found < 0) return 'unknown'
  return found === 0 || status.readUInt8() === STOPPED ? 'seized' : 'dead'
}
