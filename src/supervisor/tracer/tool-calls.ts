// Attributes an agent's activity to its tool calls. A process that appears during a call, with the call's command in
// its command line, gets that call's tag for good, and so do its descendants. What the agent's other processes do
// counts for the tool calls in progress that have no process of their own.
import { commandOf, retag, statusOf, tagOf } from '../../linux/processes/processes.ts'
import type { BytePath } from '../../model/paths.ts'
import type { Asker, Calling, OpenCall, Tag } from '../../protocol/supervisor.ts'
import type { Caller } from './callers.ts'

interface Agent extends Calling {
  /** The agent's processes that are older than the tool calls in progress, and so belong to none of them. */
  older: Set<number>
  /** The tool calls in progress that have a process of their own. */
  withProcess: Set<Tag>
  /** The run's processes that appeared during a call. Even one that was given to no call may be doing its work. */
  suspects: Set<number>
}

export type Use = 'read' | 'write' | 'connect' | 'spawn'

const ABLE: Record<Exclude<Use, 'read'>, OpenCall['does'][]> = {
  write: ['write', 'fetch', 'anything'],
  connect: ['fetch'],
  spawn: ['fetch', 'anything'],
}

export class ToolCalls {
  private readonly agents = new Map<Tag, Agent>()
  private readonly runs = new Map<Tag, Tag>()

  get isEmpty(): boolean {
    return this.agents.size === 0
  }

  /** Sets the open calls of a run. `present` are the run's current processes. */
  set(calling: Calling, present: number[]): void {
    const { open: before = [], older, withProcess = [], suspects } = this.agents.get(calling.run) ?? {}
    // A call's process may be starting just as the next call opens.
    const onlyAdds = before.length > 0 && before.every(({ tag }) => calling.open.some((call) => call.tag === tag))
    const open = calling.open.map((call) => ({ ...call, command: call.command && withoutQuoting(call.command) }))
    this.agents.set(calling.run, {
      ...calling,
      open,
      older: (onlyAdds && older) || new Set(present),
      suspects: new Set(present.filter((pid) => suspects?.has(pid) || (before.length > 0 && !older?.has(pid)))),
      withProcess: new Set([...withProcess].filter((tag) => open.some((call) => call.tag === tag))),
    })
    for (const { tag } of open) this.runs.set(tag, calling.run)
  }

  closeAll(): void {
    for (const agent of this.agents.values()) agent.open = []
  }

  /** Forgets the runs that have no processes left, and the calls that have none and are closed. */
  keep(alive: Tag[]): void {
    for (const run of this.agents.keys()) if (!alive.includes(run)) this.agents.delete(run)
    for (const [call, run] of this.runs)
      if (!alive.includes(call) && !this.agents.get(run)?.open.some(({ tag }) => tag === call)) this.runs.delete(call)
  }

  runOf(tag: Tag): Tag {
    return this.runs.get(tag) ?? tag
  }

  /** Gives a new process the tag of the open call that it belongs to, if exactly one call matches. */
  admit(caller: Caller): void {
    const agent = this.agents.get(caller.tag)
    if (!agent || agent.open.length === 0 || agent.older.has(caller.pid)) return
    const [call, rival] = candidates(agent.open, caller)
    if (!call || rival || !retag(caller.process, call.tag)) return
    caller.tag = call.tag
    agent.withProcess.add(call.tag)
  }

  /** Whether a path is one of an agent's private files, or a temporary file whose name begins like one. */
  isPrivate(path: BytePath): boolean {
    for (const { privateFiles = [] } of this.agents.values()) if (begins(path, privateFiles)) return true
    return false
  }

  /**
   * Whether a process is the agent's own: it descends from the run's first process, and neither it nor an ancestor
   * appeared during a tool call. An orphan is not, because its ancestors are no longer known.
   */
  isAgents({ tag, process: id }: Caller): boolean {
    const agent = this.agents.get(tag)
    for (let at = id; agent && at !== process.pid; ) {
      const { ids: [, pid = 1] = [], parent = 0 } = statusOf(`/proc/${at}`) ?? {}
      const isNew = agent.open.length > 0 && !agent.older.has(pid)
      if (pid === 1 || isNew || agent.suspects.has(pid) || tagOf(`/proc/${at}`) !== tag) return false
      at = parent
    }
    return agent !== undefined
  }

  /** Whether the process with this directory in the workspace's /proc may be an agent's own, and so hold its login. */
  mayHoldLogin(proc: string, pid: number): boolean {
    const agent = this.agents.get(tagOf(proc) ?? 0)
    return agent !== undefined && !agent.suspects.has(pid) && (agent.open.length === 0 || agent.older.has(pid))
  }

  /** The files that a run's open calls are about. */
  pathsOf(run: Tag): BytePath[] {
    return this.agents.get(run)?.open.flatMap(({ paths }) => paths) ?? []
  }

  effectOwner({ tag, pid }: Asker, use: Use, path: BytePath): Tag {
    const agent = this.agents.get(tag)
    // A connection from a new process counts for a call. Only the agent's own, as to its provider, count for none.
    const isNew = use === 'connect' && agent?.older.has(pid) === false
    return this.ownersOf(tag, isNew ? 'spawn' : use, path).at(-1) ?? tag
  }

  /** The steps that an access counts for. There are several if it could be for any one of them. */
  ownersOf(tag: Tag, use: Use, path: BytePath): Tag[] {
    const agent = this.agents.get(this.runOf(tag))
    if (!agent) return [tag]
    if (tag !== agent.run) return [this.holderOf(tag, path)]
    // Paths match by prefix, because an editor writes a temporary file beside the named one and renames it.
    const able = agent.open.filter((call) => does(call, use) && !agent.withProcess.has(call.tag))
    const named = able.filter(({ paths }) => begins(path, paths))
    const unnamed = able.filter(({ paths }) => paths.length === 0)
    const likely = named.length > 0 || this.isOwn(tag, path) ? named : unnamed.length > 0 ? unnamed : able
    const owners = likely.map((call) => call.tag)
    return owners.length > 0 ? owners : [tag]
  }

  /** As `ownersOf`, for a file that a process merely has open. */
  holderOf(tag: Tag, path: BytePath): Tag {
    const agent = this.agents.get(this.runOf(tag))
    return agent && begins(path, agent.scratch) ? agent.run : tag
  }

  isOwn(run: Tag, path: BytePath): boolean {
    const agent = this.agents.get(run)
    return agent !== undefined && (begins(path, agent.own) || begins(path, agent.scratch))
  }
}

/**
 * The open calls that a new process may belong to, by its command line. Before its exec that is still its parent's, so
 * the process is tried again afterwards.
 */
function candidates(open: OpenCall[], { proc }: Caller): OpenCall[] {
  const spawning = open.filter((call) => call.does === 'anything')
  const line = spawning.some(({ command }) => command) ? withoutQuoting(commandOf(proc).join('')) : ''
  const found = spawning.filter(({ command = '' }) => line.includes(command))
  const longest = Math.max(...found.map(({ command = '' }) => command.length))
  return found.filter(({ command = '' }) => command.length === longest)
}

function does(call: OpenCall, use: Use): boolean {
  return use === 'read' || ABLE[use].includes(call.does)
}

function begins(path: BytePath, beginnings: BytePath[]): boolean {
  return beginnings.some((beginning) => path.startsWith(beginning))
}

/** Reduces a command to its word characters, since an agent wraps it in its own quotes, escapes and redirections. */
function withoutQuoting(command: string): string {
  return command.replace(/\W/g, '').replaceAll('devnull', '')
}
