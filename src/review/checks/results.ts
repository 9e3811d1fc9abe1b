// The results of checks, and whether they still hold.

import { type CheckResult, effectTables, shown } from '../../evidence/index.ts'
import { cliIn, prose } from '../../model/hints.ts'
import { type BytePath, below, isWithin, toBytes } from '../../model/paths.ts'
import { abridge } from '../../model/units.ts'
import { worded } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import { hasConnected, subjectsOf } from '../../protocol/effects.ts'
import type { CheckInfo } from '../../protocol/handoff.ts'
import type { Store } from '../../store/index.ts'
import { isInGit } from '../../tree/git/directory.ts'
import { ignoredIn } from '../../tree/ignore.ts'
import { fromShown, PROJECT } from '../../tree/layout.ts'
import type { Key, Tree } from '../../tree/tree.ts'
import {
  beforeOwnWork,
  type Caller,
  type Locked,
  record,
  type Workspace,
  withLinkedEdits,
} from '../../workspace/index.ts'
import { variablesOfCheck } from './environment.ts'
import { changedOutside, differingInputs, type Inputs, inputsOf } from './inputs.ts'
import { changedTests } from './test-files.ts'
import { changedVariables, digestVariables, type Variables } from './variables.ts'

const CHANGES_LISTED = 200

export interface Check extends Pick<CheckResult, 'name' | 'command' | 'cwd'> {
  /** The check is declared in pawl.yaml or in a task, so a session cannot choose its variables. */
  isDeclared?: boolean | undefined
}

export interface Finished {
  step: number
  passed: boolean
  /** The head that the check started on. */
  before: Tree
  env: Record<string, string>
}

/** For each head, caches each result's parsed inputs and which of them have changed. */
const memos = new WeakMap<Tree, Map<string, { inputs: Inputs; changed: Key[] }>>()

export function declaredCheck({ policy }: Workspace, name: string): Check | undefined {
  const declared = policy.checks.find((check) => check.name === name)
  return declared && { name, command: ['sh', '-c', declared.run], cwd: '.', isDeclared: true }
}

export function isSameCheck(a: Check, b: Check): boolean {
  return a.cwd === b.cwd && JSON.stringify(a.command) === JSON.stringify(b.command)
}

/** Logs a finished check's result with its inputs. Call before releasing the lock under which its step was stored. */
export function keepResult(workspace: Locked, check: Check, { step, passed, before, env }: Finished): Notice[] {
  const { log, store, layout, subject } = workspace
  const { name, command, cwd } = check
  const events = log.family(step)
  const variables = digestVariables(workspace, env)
  const { inputs, outdated } = inputsOf(workspace, { events, before, variables, cwd: directoryOf(workspace, check) })
  const tests = changedTests(workspace, command, inputs, beforeOwnWork(workspace)).slice(0, CHANGES_LISTED)
  const words = workspace.redactor.words(command)
  record(workspace, step, {
    type: 'checked',
    name,
    command,
    cwd,
    redacted: isSameCheck(check, { ...check, command: words }) ? undefined : words,
    at: new Date().toISOString(),
    passed,
    external: effectTables(store, events).some(
      (table) => hasConnected(table) || subjectsOf(table, 'resolve').length > 0,
    ),
    changedTests: tests.length > 0 ? tests.map((key) => shown(layout, key)) : undefined,
    inputs: store.writeRecord(JSON.stringify(inputs)),
  })
  if (outdated.length === 0) return []
  const files = abridge(outdated.map((key) => shown(layout, key)))
  return [
    worded({
      code: 'check-stale',
      message: `the check ${name} is not fresh, because a server that it asked has only read an earlier version of ${files}`,
      hint: prose`find the server with ${cliIn(subject)`ps`}, restart it, and run the check again`,
    }),
  ]
}

/** Returns the results to copy into a fork or a merge. A result depends on file content, so it is valid there too. */
export function resultsToPassOn({ log, name }: Workspace): CheckResult[] {
  return [...log.checks().values()].map(({ seq: _, step, ...result }) => ({ source: { name, step }, ...result }))
}

/** Judges checks for one caller: a result holds only under the variables that the caller would run the check with. */
export class CheckJudge {
  private readonly workspace: Workspace
  private readonly caller: Caller
  private readonly host: Tree | undefined
  /** The caller's variables, cached separately for declared checks (true) and other checks (false). */
  private readonly variables = new Map<boolean, Variables>()

  /** `host` is the project on the host, for a workspace that follows it. */
  constructor({ workspace, host }: { workspace: Workspace; host?: Tree | undefined }, caller: Caller) {
    this.workspace = workspace
    this.caller = caller
    this.host = host
  }

  /**
   * Says whether a check is fresh, stale or failed. It is stale if it has not run here with this command and directory.
   */
  judge(check: Check): CheckInfo {
    const { workspace, host } = this
    const { name, command, cwd } = check
    const result = workspace.log.checks().get(name)
    if (!result || result.imported || !isSameCheck(result, check))
      return { name, command, cwd, status: 'stale', external: false, changed: [] }
    const { inputs, keys } = changedInputs(workspace, result, host)
    const changed = [...this.changedVariables(check, inputs), ...keys.map((key) => shown(workspace.layout, key))]
    return {
      name,
      command,
      cwd,
      step: result.source?.step ?? result.step,
      workspace: result.source?.name,
      status: !result.passed ? 'failed' : changed.length > 0 ? 'stale' : 'fresh',
      external: result.external,
      changed: changed.slice(0, CHANGES_LISTED),
      changedTests: result.changedTests,
    }
  }

  /** Returns the variables that differ from those that the check ran with, each as `$NAME`. */
  changedVariables(check: Check, { variables: used }: Inputs): string[] {
    const { workspace, caller } = this
    if (!used) return []
    const isDeclared = check.isDeclared === true
    const now =
      this.variables.get(isDeclared) ??
      digestVariables(workspace, variablesOfCheck(workspace, caller, { env: caller.variables }, isDeclared))
    this.variables.set(isDeclared, now)
    return changedVariables(workspace, used, now, directoryOf(workspace, check)).map((name) => `$${name}`)
  }
}

/** The project's files that these checks read, apart from what Git ignores. */
export function filesReadBy({ log, store, layout, state: { head } }: Workspace, names: string[]): Key[] {
  const isIgnored = ignoredIn(store, layout, head)
  const keys = names.flatMap((name) => {
    const result = log.checks().get(name)
    return result ? storedInputs(store, result).paths.map(([key]) => key) : []
  })
  return [...new Set(keys)].filter(
    (key) =>
      isWithin(key, PROJECT) && !isInGit(key) && head.at(key)?.type === 'file' && !isIgnored(below(key, PROJECT)),
  )
}

export function storedInputs(store: Store, { inputs }: CheckResult): Inputs {
  return JSON.parse(store.readRecord(inputs).toString()) as Inputs
}

function directoryOf({ layout }: Workspace, { cwd }: Check): BytePath {
  return fromShown(layout, toBytes(cwd))
}

/** The inputs that differ in the workspace, and those that `host` has changed since the base. */
function changedInputs(workspace: Workspace, result: CheckResult, host?: Tree): { inputs: Inputs; keys: Key[] } {
  const { store, state } = workspace
  const memo = memos.get(state.head) ?? new Map<string, { inputs: Inputs; changed: Key[] }>()
  memos.set(state.head, memo)
  const id = `${result.inputs.content} ${state.base.id} ${host?.id}`
  const inputs = memo.get(id)?.inputs ?? storedInputs(store, result)
  const changedIn = (head: Tree): Key[] =>
    differingInputs(
      workspace,
      inputs,
      (then, of) => of(head) !== then || (host !== undefined && of(host) !== then && of(host) !== of(state.base)),
    )
  const changed = memo.get(id)?.changed ?? changedIn(state.head)
  memo.set(id, { inputs, changed })
  // Editing a hard-linked host file in place changes what the workspace sees, without changing its head.
  const seen = withLinkedEdits(
    workspace,
    state.head,
    inputs.paths.map(([key]) => key),
  )
  return { inputs, keys: [...(seen === state.head ? changed : changedIn(seen)), ...changedOutside(workspace, inputs)] }
}
