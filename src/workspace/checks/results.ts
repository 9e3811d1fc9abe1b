// The results of checks, and whether they still hold.
import { shown } from '../../evidence/describe.ts'
import type { CheckResult } from '../../evidence/events.ts'
import { effectTables } from '../../evidence/steps.ts'
import { below, isWithin } from '../../model/paths.ts'
import { OTHERS_SERVER, subjectsOf } from '../../protocol/effects.ts'
import type { CheckInfo } from '../../protocol/handoff.ts'
import type { Store } from '../../store/store.ts'
import { isInGit } from '../../tree/git/directory.ts'
import { ignoredIn } from '../../tree/ignore.ts'
import { PROJECT } from '../../tree/layout.ts'
import type { Key, Tree } from '../../tree/tree.ts'
import { withLinkedEdits } from '../host/linked.ts'
import { record } from '../transaction.ts'
import type { Workspace } from '../workspace.ts'
import { changedInProject, changedOutside, type Inputs, inputsOf } from './inputs.ts'

const CHANGES_LISTED = 200

export type Check = Pick<CheckResult, 'name' | 'command' | 'cwd'>

/** For each head, what was worked out about it. */
const memos = new WeakMap<Tree, Map<string, { inputs: Inputs; changed: Key[] }>>()

export function declaredCheck({ policy }: Workspace, name: string): Check | undefined {
  const declared = policy.checks.find((check) => check.name === name)
  return declared && { name, command: ['sh', '-c', declared.run], cwd: '.' }
}

export function isSameCheck(a: Check, b: Check): boolean {
  return a.cwd === b.cwd && JSON.stringify(a.command) === JSON.stringify(b.command)
}

/** Call in the turn in which its step was stored. */
export function keepResult(workspace: Workspace, check: Check, step: number, passed: boolean, before: Tree): void {
  const { log, store } = workspace
  const events = log.family(step)
  const external = effectTables(store, events).some(
    (table) => subjectsOf(table, 'connect').length > 0 || table.subjects.includes(OTHERS_SERVER),
  )
  const inputs = store.writeRecord(JSON.stringify(inputsOf(workspace, events, before)))
  const words = workspace.redactor.words(check.command)
  const redacted = isSameCheck(check, { ...check, command: words }) ? undefined : words
  record(workspace, step, {
    type: 'checked',
    ...check,
    redacted,
    at: new Date().toISOString(),
    passed,
    external,
    inputs,
  })
}

/** A result speaks of content, so it is as good in another workspace. */
export function resultsToPassOn({ log, name }: Workspace): CheckResult[] {
  return [...log.checks().values()].map(({ seq: _, step, ...result }) => ({ source: { name, step }, ...result }))
}

/** Stale if it has not run here as `check` says. `host` is the project on the host, for a workspace that follows it. */
export function judgeCheck(workspace: Workspace, check: Check, host: Tree | undefined): CheckInfo {
  const { name, command, cwd } = check
  const result = workspace.log.checks().get(name)
  if (!result || result.imported || !isSameCheck(result, check))
    return { name, command, cwd, status: 'stale', external: false, changed: [] }
  const changed = changedInputs(workspace, result, host).slice(0, CHANGES_LISTED)
  return {
    ...{ name, command, cwd, step: result.source?.step ?? result.step, workspace: result.source?.name },
    status: !result.passed ? 'failed' : changed.length > 0 ? 'stale' : 'fresh',
    external: result.external,
    changed: changed.map((key) => shown(workspace.layout, key)),
  }
}

/** The project's files that these checks read, apart from what Git ignores. */
export function filesReadBy({ log, store, layout, state: { head } }: Workspace, checks: CheckInfo[]): Key[] {
  const isIgnored = ignoredIn(store, layout, head)
  const keys = checks.flatMap(({ name }) => {
    const result = log.checks().get(name)
    return result ? storedInputs(store, result).paths.map(([key]) => key) : []
  })
  return [...new Set(keys)].filter(
    (key) =>
      isWithin(key, PROJECT) && !isInGit(key) && head.at(key)?.type === 'file' && !isIgnored(below(key, PROJECT)),
  )
}

function storedInputs(store: Store, { inputs }: CheckResult): Inputs {
  return JSON.parse(store.readRecord(inputs).toString()) as Inputs
}

function changedInputs(workspace: Workspace, result: CheckResult, host: Tree | undefined): Key[] {
  const { store, state } = workspace
  const memo = memos.get(state.head) ?? new Map<string, { inputs: Inputs; changed: Key[] }>()
  memos.set(state.head, memo)
  const id = `${result.inputs.content} ${state.base.id} ${host?.id}`
  const inputs = memo.get(id)?.inputs ?? storedInputs(store, result)
  const changed = memo.get(id)?.changed ?? changedInProject(workspace, inputs, state.head, host)
  memo.set(id, { inputs, changed })
  // An edit in place of a linked file changes what the workspace sees, and leaves its head as it is.
  const seen = withLinkedEdits(
    workspace,
    state.head,
    inputs.paths.map(([key]) => key),
  )
  const inProject = seen === state.head ? changed : changedInProject(workspace, inputs, seen, host)
  return [...inProject, ...changedOutside(workspace, inputs)]
}
