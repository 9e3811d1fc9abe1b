import { constants, existsSync } from 'node:fs'
import { posix } from 'node:path'
import { openDirectory } from '../../linux/beneath.ts'
import { close } from '../../linux/libc.ts'
import { type Found, lookUp } from '../../linux/lookup.ts'
import { readLink, statusOf, tagOfThread } from '../../linux/processes/processes.ts'
import type { Operand } from '../../linux/seccomp/traced-calls.ts'
import { tolerate } from '../../model/errors.ts'
import { type BytePath, child, parentOf } from '../../model/paths.ts'
import { PIPED } from '../../protocol/effects.ts'
import type { Tag } from '../../protocol/supervisor.ts'

/** The thread that made a traced call, and its process. */
export interface Caller {
  /** The thread's directory in the supervisor's /proc. */
  proc: string
  /** The process id in the supervisor's pid namespace. */
  process: number
  /** The process id in the workspace's pid namespace. */
  pid: number
  tag: Tag
  exe: BytePath
  parent?: number | undefined
  /** The parent's id in the supervisor's pid namespace. */
  above: number
  /** Whether the supervisor itself started the process. */
  launched: boolean
}

/** A path that leads through a process's links in /proc, which the tracer's own lookups do not follow. */
export const THROUGH_PROC = /^\/proc\/[\w-]+\/(task\/\d+\/)?(root|cwd|fd)\//
const MOST_UNSEEN = 3
const OWN_LINK = /^\/(?:proc\/(?:self|thread-self)\/(fd\/\d+|cwd|root)|dev\/(fd\/\d+))(\/.*)?$/

/** A cache of the `Caller` for each thread that makes a traced call. */
export class Callers {
  private readonly known = new Map<number, Caller>()
  private readonly becoming = new Set<number>()
  /** The supervisor's own threads that have made a traced call. They never end, so their ids are not reused. */
  private readonly own = new Set<number>()
  /** Whether the call that `of` was last asked about is its process's first since an exec. */
  isNewProgram = false

  /** Undefined for the supervisor's own threads, and for a thread that has died. */
  of(thread: number): Caller | undefined {
    const known = this.known.get(thread)
    this.isNewProgram = false
    if (known && (this.becoming.size === 0 || !this.becoming.delete(thread))) return known
    if (this.own.has(thread)) return undefined
    const caller = known ? { ...known, exe: exeOf(known.proc) } : identify(thread)
    if (!caller && existsSync(`/proc/self/task/${thread}`)) this.own.add(thread)
    if (caller && !known) caller.parent = this.parentOf(caller)
    if (caller) this.known.set(thread, caller)
    this.isNewProgram = known !== undefined
    return caller
  }

  /** Empties the cache. Call it often enough that no thread id is reused in between. */
  clear(): void {
    this.known.clear()
    this.becoming.clear()
  }

  /** Call when a thread is about to exec, so that its next call looks up the new program. */
  willExecute({ process }: Caller, thread: number): void {
    // Whichever thread executes takes over the process's id.
    this.becoming.add(thread).add(process)
  }

  /**
   * The parent to record for a process. A subshell that only forks is in no record, so its children count as its
   * parent's.
   */
  private parentOf({ above }: Caller): number | undefined {
    let direct: number | undefined
    for (let depth = 0, ancestor = above; depth < MOST_UNSEEN && ancestor !== process.pid; depth++) {
      const known = this.known.get(ancestor)
      const status = known ? undefined : statusOf(`/proc/${ancestor}`)
      if (!status) return known?.pid ?? direct
      direct ??= status.ids[1]
      ancestor = status.parent
    }
    return direct
  }
}

function exeOf(proc: string): BytePath {
  return readLink(`${proc}/exe`) ?? ''
}

export function identify(thread: number): Caller | undefined {
  const proc = `/proc/${thread}`
  const status = statusOf(proc)
  const [outer, pid] = status?.ids ?? []
  const tag = outer === process.pid ? undefined : tagOfThread(thread)
  if (tag === undefined || outer === undefined || pid === undefined) return undefined
  return {
    proc,
    process: outer,
    pid,
    tag,
    exe: exeOf(proc),
    above: status?.parent ?? 0,
    launched: status?.parent === process.pid,
  }
}

/** The absolute path that an operand names, symlinks unresolved. Empty if it is not a file; undefined if unknown. */
export function absolutePath({ proc }: Caller, { start, path }: Operand): BytePath | undefined {
  if (path === undefined) return undefined
  if (!path.startsWith('/')) return from(`${proc}/${start === undefined ? 'cwd' : `fd/${start}`}`, path)
  const own = OWN_LINK.exec(path)
  return own ? from(`${proc}/${own[1] ?? own[2]}`, posix.normalize(own[3] ?? '/').slice(1)) : path
}

function from(link: string, relative: BytePath): BytePath | undefined {
  const start = readLink(link)
  if (start === undefined) return undefined
  return start.startsWith('/') && !start.endsWith(' (deleted)') ? child(start, relative) : ''
}

/** The file to which a process's stdout leads, or `PIPED` if it is a pipe other than its step's own output. */
export function outputOf({ proc, above, tag }: Caller): BytePath | undefined {
  const own = readLink(`${proc}/fd/1`)
  if (!own || own.startsWith('/')) return own
  for (
    let at = above;
    at !== process.pid && tagOfThread(at) === tag;
    at = statusOf(`/proc/${at}`)?.parent ?? process.pid
  )
    if (readLink(`/proc/${at}/fd/1`) !== own) return PIPED
  return undefined
}

/** Whether the caller may write all these paths, judged from its own root, which need not be the workspace's. */
export function mayWrite({ proc }: Caller, paths: BytePath[]): boolean {
  const root = tolerate(['ENOENT', 'ESRCH', 'EACCES'], () => openDirectory(`${proc}/root`))
  if (root === undefined) return false
  const find = (path: BytePath): Found => lookUp(root, path || '/', true, constants.W_OK)
  // A path that the workspace has may be missing under the caller's root. Its parent directory decides then.
  const allowed = paths.every((path) => {
    const found = find(path)
    return (found.type === 'missing' ? find(parentOf(path)) : found).allowed
  })
  close(root)
  return allowed
}
