import type { Found } from '../../linux/lookup.ts'
import { isBusy } from '../../linux/processes/threads.ts'
import { ReadLookup } from '../../linux/read-lookup.ts'
import type { Operand } from '../../linux/seccomp/traced-calls.ts'
import { type BytePath, child } from '../../model/paths.ts'
import { absolutePath, type Caller } from './callers.ts'

const HERE: Operand = { start: undefined, path: '', follow: true }

/**
 * Caches what read paths resolve to, since each compiler in a build opens the same headers. A stale entry would spoil
 * the record and skip a question, though the mounts would still refuse the read.
 */
export class ReadCache {
  private readonly found = new Map<BytePath, Found>()
  private readonly written = new Set<BytePath>()
  private readonly workingDirectories = new Map<Caller, BytePath>()
  /** A call is announced before it happens. These threads may be in the middle of one that changes where paths lead. */
  private readonly moving = new Set<string>()
  private readonly lookup: ReadLookup

  constructor(root: number) {
    this.lookup = new ReadLookup(root)
  }

  /** Whether no call that changes where paths lead is in progress. Nothing may be cached unless this is true. */
  arePathsStable(): boolean {
    if (this.moving.size === 0) return true
    for (const thread of this.moving) if (!isBusy(thread)) this.moving.delete(thread)
    return this.moving.size === 0
  }

  /** Notes that a thread has made a new call, so its previous one has finished. */
  heardFrom({ proc }: Caller): void {
    if (this.moving.size > 0) this.moving.delete(proc)
  }

  /** Like `absolutePath`, with the working directory cached. So every `chdir` of the caller must be traced. */
  locate(caller: Caller, file: Operand): BytePath | undefined {
    const { start, path } = file
    if (start !== undefined || !path || path.startsWith('/')) return absolutePath(caller, file)
    const directory = this.workingDirectories.get(caller) ?? this.learnWorkingDirectory(caller)
    return directory && child(directory, path)
  }

  get(path: BytePath): Found | undefined {
    const known = this.found.get(path)
    return known && !this.written.has(known.path) ? known : undefined
  }

  lookUp(path: BytePath): Found {
    return this.lookup.find(path)
  }

  set(path: BytePath, found: Found): void {
    this.found.set(path, found)
  }

  /** Stops using the cache for a regular file that is about to be created, changed or deleted. */
  forget(path: BytePath): void {
    this.written.add(path)
  }

  willChangeDirectory({ proc }: Caller): void {
    this.workingDirectories.clear()
    this.moving.add(proc)
  }

  /** Call for anything that can change where other paths lead. */
  willRearrange({ proc }: Caller): void {
    this.clear()
    this.moving.add(proc)
  }

  clear(): void {
    this.found.clear()
    this.written.clear()
    this.workingDirectories.clear()
    this.lookup.forget()
  }

  private learnWorkingDirectory(caller: Caller): BytePath | undefined {
    const directory = absolutePath(caller, HERE)
    if (directory) this.workingDirectories.set(caller, directory)
    return directory
  }
}
