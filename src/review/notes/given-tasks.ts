// Which tasks a person gave, and with which checks: in the host's progress.json, or with `pawl task add`.
import { AGENT_FILES } from '../../model/agent-files.ts'
import { tryDecodeText } from '../../model/encoding.ts'
import { PawlError } from '../../model/errors.ts'
import { AGENT_FILE_BYTES } from '../../model/limits.ts'
import { parseProgress, type Task } from '../../model/progress.ts'
import { agentKey } from '../../tree/agent-files.ts'
import { sha256 } from '../../tree/content.ts'
import { type Entry, same, type Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { type Keeper, keepProvenance, type Provenance, provenanceOf } from './provenance.ts'

/** The tasks in a version of progress.json. One that cannot be read has none. */
export function tasksOf({ store }: Keeper, entry: Entry | undefined): Task[] {
  if (entry?.type !== 'file' || entry.size > AGENT_FILE_BYTES) return []
  try {
    return parseProgress(tryDecodeText(store.read(entry))).tasks
  } catch (error) {
    if (error instanceof PawlError) return []
    throw error
  }
}

/** Gives the person's check for a task's id: '' if they gave none, and undefined if the task is no person's. */
export function givenChecks(keeper: Keeper, host: Tree): (id: string) => string | undefined {
  const onHost = givenOnHost(keeper, host)
  return (id) => {
    const [added, hosts] = [provenanceOf(keeper, addedId(keeper, id)), onHost(id)]
    // What was added here stands until the person changes the host's file.
    return added && added.checkOnHost === hosts ? added.givenCheck : hosts
  }
}

/** For a task that a person adds in a workspace. */
export function keepGivenCheck(keeper: Keeper, host: Tree, id: string, check: string): void {
  const vouched: Provenance = { by: 'user', sessions: [], givenCheck: check }
  keepProvenance(keeper, new Map([[versionId({ id, check }), vouched]]))
  keepProvenance(keeper, new Map([[addedId(keeper, id), { ...vouched, checkOnHost: givenOnHost(keeper, host)(id) }]]))
}

/** Notes each check that is not a person's as it is written, so that it does not pass for one once it is applied. */
export function agentsChecks(keeper: Keeper, host: Tree, before: Task[], after: Task[]): [string, Provenance][] {
  const known = new Set(before.map(versionId))
  const written = after.filter((task) => !known.has(versionId(task)))
  const givenTo = written.length > 0 ? givenChecks(keeper, host) : undefined
  return written.flatMap((task): [string, Provenance][] => {
    const givenCheck = givenTo?.(task.id)
    return givenCheck === (task.check ?? '') ? [] : [[versionId(task), { by: 'agent', sessions: [], givenCheck }]]
  })
}

/** A person's unfinished tasks that a command has taken out of progress.json, here or in a version that was applied. */
export function removedTasks(workspace: Workspace, host: Tree): Task[] {
  const own = removedFrom(workspace, workspace.id)
  const givenTo = own.length > 0 ? givenChecks(workspace, host) : undefined
  // Whoever deletes the whole file starts afresh.
  const isAbandoned = !host.at(agentKey(host, AGENT_FILES.progress))
  return eachOnce([
    ...own.filter((task) => givenTo?.(task.id) !== undefined),
    ...(isAbandoned ? [] : removedFrom(workspace, 'host')),
  ])
}

/** Brings `removedTasks` up to date with a write. */
export function removalsIn(workspace: Workspace, host: Tree, before: Task[], after: Task[]): [string, Provenance][] {
  const [wasThere, isThere, earlier] = [among(before), among(after), removedTasks(workspace, host)]
  const gone = before.filter(({ id, status }) => !isThere(id) && status !== 'done' && status !== 'cancelled')
  if (gone.length + earlier.length === 0) return []
  const givenTo = givenChecks(workspace, host)
  const removed = [
    ...earlier.filter(({ id }) => !wasThere(id) && !isThere(id)),
    ...gone.flatMap((task) =>
      givenTo(task.id) === undefined ? [] : { ...task, check: givenTo(task.id) || task.check },
    ),
  ]
  // Nothing waits for a task that is no longer listed.
  const isListed = among([...after, ...removed])
  const tasks = removed.map((task) => ({ ...task, after: task.after?.filter(isListed) }))
  return [removal(workspace.id, tasks)]
}

/** Call after an apply that took the base from `before` to `after`. The host's file may no longer name a person's task. */
export function keepAppliedRemovals(workspace: Workspace, before: Tree, after: Tree): void {
  const [old, file] = [before, after].map((tree) => tree.at(agentKey(tree, AGENT_FILES.progress)))
  if (same(old, file)) return
  const [removed, isThere] = [removedTasks(workspace, before), among(tasksOf(workspace, file))]
  const tasks = removed.filter(({ id }) => !isThere(id))
  if (removed.length > 0) keepProvenance(workspace, new Map([removal('host', tasks)]))
}

/** For a workspace that takes the files of `source`, by a fork or a merge. */
export function inheritRemovals(source: Workspace, heir: number): void {
  const tasks = eachOnce([heir, source.id].flatMap((id) => removedFrom(source, id)))
  if (tasks.length > 0) keepProvenance(source, new Map([removal(heir, tasks)]))
}

/** `holder` is a workspace's id, or the host. */
function removedFrom(keeper: Keeper, holder: number | 'host'): Task[] {
  return provenanceOf(keeper, `removed tasks ${holder}`)?.removedTasks ?? []
}

function removal(holder: number | 'host', tasks: Task[]): [string, Provenance] {
  return [`removed tasks ${holder}`, { by: 'user', sessions: [], removedTasks: tasks }]
}

function among(tasks: Task[]): (id: string) => boolean {
  const ids = new Set(tasks.map(({ id }) => id.toLowerCase()))
  return (id) => ids.has(id.toLowerCase())
}

function eachOnce(tasks: Task[]): Task[] {
  return [...new Map(tasks.map((task) => [task.id.toLowerCase(), task])).values()]
}

function givenOnHost(keeper: Keeper, host: Tree): (id: string) => string | undefined {
  const tasks = tasksOf(keeper, host.at(agentKey(host, AGENT_FILES.progress)))
  const byId = new Map(tasks.map((task) => [task.id.toLowerCase(), task]))
  return (id) => {
    const task = byId.get(id.toLowerCase())
    const known = task && provenanceOf(keeper, versionId(task))
    return known ? known.givenCheck : task && (task.check ?? '')
  }
}

function versionId({ id, check = '' }: Pick<Task, 'id' | 'check'>): string {
  return `check ${sha256(`${id.toLowerCase()}\0${check}`)}`
}

/** Forks share their tasks, and other workspaces may use the same ids for other tasks. */
function addedId({ family }: Keeper, id: string): string {
  return `task ${family} ${id.toLowerCase()}`
}
