// Tracks which tasks and checks a person set, either in the host's progress.json or with `pawl task add`.
import { AGENT_FILES } from '../../model/agent-files.ts'
import { tryDecodeText } from '../../model/encoding.ts'
import { PawlError } from '../../model/errors.ts'
import { AGENT_FILE_BYTES } from '../../model/limits.ts'
import { parseProgress, type Task } from '../../model/progress.ts'
import type { Store } from '../../store/index.ts'
import { agentKey } from '../../tree/agent-files.ts'
import { sha256 } from '../../tree/content.ts'
import { type Entry, same, type Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { keepProvenance, type Provenance, type ProvenanceScope, provenanceOf } from './provenance.ts'

/** Returns the tasks in a version of progress.json, or none if that cannot be parsed. */
export function tasksOf({ store }: Pick<ProvenanceScope, 'store'>, entry: Entry | undefined): Task[] {
  if (entry?.type !== 'file' || entry.size > AGENT_FILE_BYTES) return []
  try {
    return parseProgress(tryDecodeText(store.read(entry))).tasks
  } catch (error) {
    if (error instanceof PawlError) return []
    throw error
  }
}

/**
 * Returns a function from a task's id to the check that a person gave it. That is '' if they gave it none, and
 * undefined if the task did not come from a person.
 */
export function givenChecks(provenanceScope: ProvenanceScope, host: Tree): (id: string) => string | undefined {
  const onHost = givenOnHost(provenanceScope, host)
  return (id) => {
    const [added, hosts] = [provenanceOf(provenanceScope, addedId(provenanceScope, id)), onHost(id)]
    // A check that was added in a workspace stands until the person changes that task's check in the host's file.
    return added && added.checkOnHost === hosts ? added.givenCheck : hosts
  }
}

/** Records the check of a task that a person adds in a workspace. */
export function keepGivenCheck(provenanceScope: ProvenanceScope, host: Tree, id: string, check: string): void {
  const vouched: Provenance = { by: 'user', sessions: [], givenCheck: check }
  keepProvenance(provenanceScope, new Map([[versionId({ id, check }), vouched]]))
  keepProvenance(
    provenanceScope,
    new Map([[addedId(provenanceScope, id), { ...vouched, checkOnHost: givenOnHost(provenanceScope, host)(id) }]]),
  )
}

/**
 * Returns provenance for each newly written check that is not the one a person gave, so that it cannot pass for a
 * person's once it is applied to the host.
 */
export function agentsChecks(
  provenanceScope: ProvenanceScope,
  host: Tree,
  before: Task[],
  after: Task[],
): [string, Provenance][] {
  const known = new Set(before.map(versionId))
  const written = after.filter((task) => !known.has(versionId(task)))
  const givenTo = written.length > 0 ? givenChecks(provenanceScope, host) : undefined
  return written.flatMap((task): [string, Provenance][] => {
    const givenCheck = givenTo?.(task.id)
    return givenCheck === (task.check ?? '') ? [] : [[versionId(task), { by: 'agent', sessions: [], givenCheck }]]
  })
}

/** A person's unfinished tasks that a command has taken out of progress.json, here or in a version that was applied. */
export function removedTasks(workspace: Workspace, host: Tree): Task[] {
  const own = removedFrom(workspace, workspace.id)
  const givenTo = own.length > 0 ? givenChecks(workspace, host) : undefined
  // If the host's progress.json was deleted, the user is starting afresh, so the applied removals no longer count.
  const isAbandoned = !host.at(agentKey(host, AGENT_FILES.progress))
  return eachOnce([
    ...own.filter((task) => givenTo?.(task.id) !== undefined),
    ...(isAbandoned ? [] : removedFrom(workspace, 'host')),
  ])
}

/** Returns the provenance that brings `removedTasks` up to date after progress.json went from `before` to `after`. */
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
  // Drop the dependencies on tasks that are no longer listed.
  const isListed = among([...after, ...removed])
  const tasks = removed.map((task) => ({ ...task, after: task.after?.filter(isListed) }))
  return [removal(workspace.id, tasks)]
}

/**
 * Remembers the person's tasks that an apply removed from the host's progress.json, which no longer names them. Call
 * after an apply that took the base from `before` to `after`.
 */
export function keepAppliedRemovals(workspace: Workspace, before: Tree, after: Tree): void {
  const [old, file] = [before, after].map((tree) => tree.at(agentKey(tree, AGENT_FILES.progress)))
  if (same(old, file)) return
  const [removed, isThere] = [removedTasks(workspace, before), among(tasksOf(workspace, file))]
  const tasks = removed.filter(({ id }) => !isThere(id))
  if (removed.length > 0) keepProvenance(workspace, new Map([removal('host', tasks)]))
}

/** Copies the removed tasks of `source` to a workspace that takes its files, by a fork or a merge. */
export function inheritRemovals(source: Workspace, target: number): void {
  const tasks = eachOnce([target, source.id].flatMap((id) => removedFrom(source, id)))
  if (tasks.length > 0) keepProvenance(source, new Map([removal(target, tasks)]))
}

/**
 * Returns a test of whether a row's given check still serves a task that the host or one of these workspaces lists.
 * Without the row, a command could replace that task's check.
 */
export function checksInUse(
  host: Tree,
  workspaces: Workspace[],
  store: Store,
): (id: string, row: Provenance) => boolean {
  const listedIn = (tree: Tree): Task[] => tasksOf({ store }, tree.at(agentKey(tree, AGENT_FILES.progress)))
  const tasks = listedIn(host)
  const added = workspaces.flatMap((workspace) => {
    const { base, head } = workspace.state
    const own = [...listedIn(base), ...listedIn(head), ...removedFrom(workspace, workspace.id)]
    tasks.push(...own)
    return own.map(({ id }) => addedId(workspace, id))
  })
  const ids = new Set([...added, ...tasks.map(versionId)])
  // An agent's version of a listed task may yet turn up, in a Git commit for instance.
  const checks = new Set(tasks.map(({ check = '' }) => check))
  // A person's row for a version only repeats that version's own check, so it is never needed.
  return (id, { by, givenCheck = '' }) =>
    id.startsWith('check ') ? by !== 'user' && (ids.has(id) || checks.has(givenCheck)) : ids.has(id)
}

/** `holder` is a workspace's id, or the host. */
function removedFrom(provenanceScope: ProvenanceScope, holder: number | 'host'): Task[] {
  return provenanceOf(provenanceScope, `removed tasks ${holder}`)?.removedTasks ?? []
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

function givenOnHost(provenanceScope: ProvenanceScope, host: Tree): (id: string) => string | undefined {
  const tasks = tasksOf(provenanceScope, host.at(agentKey(host, AGENT_FILES.progress)))
  const byId = new Map(tasks.map((task) => [task.id.toLowerCase(), task]))
  return (id) => {
    const task = byId.get(id.toLowerCase())
    const known = task && provenanceOf(provenanceScope, versionId(task))
    return known ? known.givenCheck : task && (task.check ?? '')
  }
}

export function versionId({ id, check = '' }: Pick<Task, 'id' | 'check'>): string {
  return `check ${sha256(`${id.toLowerCase()}\0${check}`)}`
}

/** The provenance id of an added task. It includes the family, because only forks mean the same task by the same id. */
function addedId({ family }: ProvenanceScope, id: string): string {
  return `task ${family} ${sha256(id.toLowerCase())}`
}
