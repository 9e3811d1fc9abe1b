// The logic of the task graph: each task's status, which tasks can be claimed, and how the list changes.

import { setTimeout } from 'node:timers/promises'
import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { checkName } from '../model/names.ts'
import type { Task } from '../model/progress.ts'
import { findTokens, withoutTokens } from '../model/tokens.ts'
import { abridge } from '../model/units.ts'
import type { CheckInfo, NewTask, TaskEnding, TaskInfo } from '../protocol/handoff.ts'

export const LEASE_SECONDS = 1800
/** The cause of the error that `secretInCheck` gives. */
export const SECRET_IN_CHECK = 'secret in check'
const POLL_MS = 200
/** Well-known passwords of throwaway databases, which do not count as secrets in a check. */
const STOCK_PASSWORD = /^(pass(word)?|postgres|mysql|root|guest|test)$/

export interface Claim {
  owner: string
  expiresAt?: string | undefined
  finishedIn?: string | undefined
}

export interface TaskLookups {
  /** Returns the task's claim, but only if it is still in force. */
  claimOf(task: Task): Claim | undefined
  checkOf?(task: Task): Pick<CheckInfo, 'status' | 'changed' | 'changedTests'>
}

const AFTER_ENDING = { release: 'pending', done: 'done', fail: 'failed', cancel: 'cancelled' } as const

export function describeTasks(tasks: Task[], { claimOf, checkOf }: TaskLookups): TaskInfo[] {
  const settled = new Set(
    tasks.flatMap(({ id, status }) => (status === 'done' || status === 'cancelled' ? id.toLowerCase() : [])),
  )
  return tasks.map((task) => {
    const { id, title, check, after = [] } = task
    const checked = task.status === 'done' && check ? checkOf?.(task) : undefined
    const isStale = checked !== undefined && checked.status !== 'fresh'
    const claim = isStale || !settled.has(id.toLowerCase()) ? claimOf(task) : undefined
    return {
      id,
      title,
      status: claim ? 'in_progress' : isStale ? 'stale' : task.status,
      owner: claim?.owner,
      expiresAt: claim?.expiresAt,
      finishedIn: claim?.finishedIn,
      check,
      after,
      waitsFor: after.filter((earlier) => !settled.has(earlier.toLowerCase())),
      unverified: (task.status === 'done' && !check) || undefined,
      changedTests: checked?.changedTests,
      changed: isStale ? checked.changed : undefined,
      failing: (checked?.status === 'failed' && checked.changed.length === 0) || undefined,
    }
  })
}

/** Returns the tasks that can be claimed, in the order in which they are offered. */
export function onOffer(tasks: TaskInfo[]): TaskInfo[] {
  const free = tasks.filter(({ owner, waitsFor }) => !owner && waitsFor.length === 0)
  return [
    ...free.filter(({ status, failing }) => status === 'pending' || failing),
    // A task in progress with no claim was marked by hand, by someone who may have left.
    ...free.filter(({ status }) => status === 'in_progress'),
    ...free.filter(({ status, failing }) => status === 'stale' && !failing),
  ]
}

/** Returns the task that a claim would get, or undefined if none is free. Throws if the task `id` is not free. */
export function chooseTask(tasks: TaskInfo[], id: string | undefined): TaskInfo | undefined {
  if (id === undefined) return onOffer(tasks)[0]
  const task = findTask(tasks, id)
  const refuse = (why: string): PawlError => new PawlError('conflict', `cannot claim ${task.id}: ${why}`)
  if (task.finishedIn) throw refuse(`it was finished in the workspace ${task.finishedIn}`)
  if (task.owner) throw refuse(`${task.owner} has it${task.expiresAt ? ` until ${task.expiresAt}` : ''}`)
  if (task.waitsFor.length > 0) throw refuse(`it waits for ${abridge(task.waitsFor)}`)
  if (task.status === 'done' || task.status === 'cancelled')
    throw new PawlError('refused', `cannot claim ${task.id}: it is ${task.status}`, {
      hint: prose`open it again with ${cli`task release ${task.id}`}`,
    })
  return task
}

/**
 * Claims a task, waiting for one to become free. It waits only while somebody holds a claim, because only the end of a
 * claim can free a task.
 */
export async function claimWhenFree(
  attempt: () => Promise<TaskInfo | undefined>,
  list: () => Promise<TaskInfo[]>,
  id: string | undefined,
  signal?: AbortSignal,
): Promise<TaskInfo | undefined> {
  for (; !signal?.aborted; await setTimeout(POLL_MS)) {
    const tasks = await list()
    const wanted = id === undefined ? undefined : findTask(tasks, id)
    const isFree = wanted ? !wanted.owner && wanted.waitsFor.length === 0 : onOffer(tasks).length > 0
    if (!isFree && !tasks.some(({ owner, finishedIn }) => owner && !finishedIn)) return attempt()
    // Another process may claim the task first, in which case keep waiting.
    const won =
      isFree && (await attempt().catch((error) => (error.code === 'conflict' ? undefined : Promise.reject(error))))
    if (won) return won
  }
  return undefined
}

export function findTask<T extends { id: string }>(tasks: T[], id: string): T {
  const found = tasks.find((task) => task.id.toLowerCase() === id.toLowerCase())
  if (found) return found
  throw new PawlError('not-found', `there is no task ${JSON.stringify(id)}`, {
    hint:
      tasks.length > 0 ? `there are ${abridge(tasks.map((task) => task.id))}` : prose`add one with ${cli`task add ID`}`,
  })
}

/**
 * Returns the list with a task added. Adding an identical task again changes nothing, so that a job can start over.
 * With `mayRecheck`, adding a task again with a different check replaces its check.
 */
export function withTask(tasks: Task[], { id, title, check, after = [] }: NewTask, mayRecheck = false): Task[] {
  checkName('task', id)
  const token = findTokens(check ?? '').find(({ secret }) => !STOCK_PASSWORD.test(check?.slice(...secret) ?? ''))
  if (token) throw secretInCheck(id, token.what)
  const earlier = [...new Set(after.map((each) => findTask(tasks, each).id))]
  const task: Task = {
    id,
    title: withoutTokens(title?.trim() ?? '') || undefined,
    status: 'pending',
    check: check?.trim() || undefined,
    after: earlier.length > 0 ? earlier : undefined,
  }
  const namesake = tasks.find((each) => each.id.toLowerCase() === id.toLowerCase())
  if (!namesake) return [...tasks, task]
  const terms = (each: Task): string => JSON.stringify([each.title, each.check, each.after])
  if (terms(namesake) === terms(task)) return tasks
  const isSameOtherwise = (['title', 'after'] as const).every(
    (field) => !task[field] || JSON.stringify(task[field]) === JSON.stringify(namesake[field]),
  )
  if (mayRecheck && task.check && isSameOtherwise)
    return tasks.map((each) => (each === namesake ? { ...namesake, check: task.check } : each))
  throw new PawlError('conflict', `there is another task ${namesake.id} already`, {
    hint: 'choose another id, or edit .agent/progress.json',
  })
}

/** The error for a check that contains a secret. A check must run as written, so it cannot be stored redacted. */
export function secretInCheck(id: string, what: string): PawlError {
  return new PawlError(
    'refused',
    `cannot add the task ${id}: its check holds ${what}, and .agent/progress.json is committed with the project`,
    {
      cause: SECRET_IN_CHECK,
      hint: 'let the check read it from a variable, as in `$API_TOKEN`, and name that under `secrets:` in pawl.yaml',
    },
  )
}

export function withEnding(tasks: Task[], id: string, ending: TaskEnding): Task[] {
  const [task, status] = [findTask(tasks, id), AFTER_ENDING[ending]]
  return task.status === status ? tasks : tasks.map((each) => (each === task ? { ...task, status } : each))
}

export function notYours(id: string, claim: Claim | undefined): PawlError {
  return new PawlError(
    'conflict',
    claim ? `${claim.owner} has the claim on ${id}` : `the claim on ${id} has lapsed, or was never made`,
  )
}

export function leaseEnd(seconds: number): string {
  if (!(seconds > 0 && seconds < 3.2e9)) throw new PawlError('invalid', 'a lease is a number of seconds above 0')
  return new Date(Date.now() + seconds * 1000).toISOString()
}
