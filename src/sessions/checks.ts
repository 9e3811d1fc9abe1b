// The checks of a workspace: those in pawl.yaml, those of its tasks, and those that were run by name.

import { posix } from 'node:path'
import { DETACHED, type Job, type RunHooks, type StartedRun, startCommand } from '../exec/index.ts'
import { AgentView, type Conditions, checkSeen, stepOutput } from '../history/index.ts'
import { PawlError } from '../model/errors.ts'
import { cliIn, prose } from '../model/hints.ts'
import { checkName } from '../model/names.ts'
import { readable, toBytes, toText } from '../model/paths.ts'
import type { Task } from '../model/progress.ts'
import { abridge } from '../model/units.ts'
import type { Notice } from '../protocol/api.ts'
import type { CheckInfo } from '../protocol/handoff.ts'
import type { RunRequest } from '../protocol/run.ts'
import {
  type Check,
  CheckJudge,
  declaredCheck,
  isSameCheck,
  keepResult,
  requestForCheck,
  type Verb,
  variablesOfCheck,
} from '../review/index.ts'
import { checkFailed } from '../state/shell.ts'
import { shownPath } from '../tree/layout.ts'
import type { Caller, Client, Locked, Workspace } from '../workspace/index.ts'
import { withGivenChecks } from './judged-tasks.ts'
import { tasksIfReadable } from './progress.ts'

/** The environment and umask that a caller supplies for the checks that a verb runs. */
export type Setting = Pick<RunRequest, 'env' | 'umask'>

/** Makes a check from `line`, which is the name of a check in pawl.yaml, or else a shell command. */
export function checkFor(workspace: Workspace, name: string, line: string): Check {
  return declaredCheck(workspace, line) ?? { name, command: ['sh', '-c', line], cwd: '.' }
}

export function checkOfTask(workspace: Workspace, { id, check = '' }: Pick<Task, 'id' | 'check'>): Check {
  return { ...checkFor(workspace, `task:${id}`, check), isDeclared: true }
}

export function listChecks(view: AgentView, caller: Caller): CheckInfo[] {
  const judge = new CheckJudge(view, caller)
  return knownChecks(view).map((check) => judge.judge(check))
}

/**
 * Reruns the required external checks, and then calls `deliver`. Such a check used the network, so unchanged files do
 * not prove that it still passes. Takes the workspace's lock itself.
 */
export async function afterExternalChecks<T extends { notices: Notice[] }>(
  workspace: Workspace,
  caller: Caller,
  verb: Verb,
  { require = [], state, dryRun }: Conditions & { dryRun?: boolean | undefined },
  deliver: (locked: Locked) => Promise<T>,
): Promise<T> {
  const isDue = (check: Check): boolean => {
    const result = workspace.log.checks().get(check.name)
    return require.includes(check.name) && result?.external === true && !result.imported && isSameCheck(result, check)
  }
  const findDue = async (locked: Locked): Promise<Check[]> => {
    const view = await AgentView.of(locked)
    checkSeen(workspace, verb, state)
    return knownChecks(view).filter(isDue)
  }
  const due = require.length > 0 ? await workspace.withLock('none', findDue) : []
  for (const check of dryRun ? [] : due) await passCheck(workspace, caller, check, verb, { env: caller.variables })
  const result = await workspace.withLock('none', deliver)
  const notices = due.map(({ name }) => ({
    code: 'check-rerun',
    message: `the check ${name} is external, so it ${dryRun ? 'would run again first' : 'ran again, and passed'}`,
  }))
  return { ...result, notices: [...notices, ...result.notices] }
}

/** Starts the check called `name`. If the job has no command, the check's known command runs. */
export async function startNamedCheck(
  workspace: Workspace,
  caller: Caller,
  name: string,
  job: Job,
  client?: Client,
): Promise<StartedRun> {
  const known = await workspace.withLock('none', async (locked) => knownChecks(await AgentView.of(locked)))
  const earlier = known.find((check) => check.name === name)
  if (job.command.length === 0) {
    if (earlier) return startCheck(workspace, caller, earlier, job, client)
    throw new PawlError('not-found', `there is no check named ${JSON.stringify(name)}`, {
      hint: prose`${known.length > 0 ? `there are ${abridge(known.map((check) => check.name))}; ` : ''}give its command: ${cliIn(workspace.subject)`check NAME -- COMMAND`}`,
    })
  }
  checkName('check', name)
  const cwd = toBytes(posix.resolve(toText(workspace.layout.project), job.cwd ?? '.'))
  const check = { name, command: job.command, cwd: readable(shownPath(workspace.layout, cwd)) }
  const declared = declaredCheck(workspace, name)
  // A check in pawl.yaml cannot be given another command, or anyone could make "test" pass.
  if (declared && !isSameCheck(declared, check) && declared.command.at(-1) !== job.command.join(' '))
    throw new PawlError('refused', `pawl.yaml says what the check ${name} runs: ${declared.command.at(-1)}`, {
      hint: prose`run that with ${cliIn(workspace.subject)`check ${name}`}, or choose another name`,
    })
  return startCheck(workspace, caller, declared ?? check, job, client)
}

/** Runs a check to its end, and throws if it fails. `what` completes "cannot …" in that error. */
export async function passCheck(
  workspace: Workspace,
  caller: Caller,
  check: Check,
  what: string,
  setting: Setting & Pick<Job, 'overrides'>,
): Promise<void> {
  const { env, umask, overrides } = setting
  const { result } = await startCheck(workspace, caller, check, { ...DETACHED, command: [], env, umask, overrides })
  const { step, problem } = await result
  if (step.exitCode === 0) return
  const output =
    problem ?? (await workspace.withLock('changes', (locked) => stepOutput(locked, String(step.step)))).toString()
  const ending = `${check.command.at(-1)}: exit ${step.exitCode}`
  throw checkFailed(
    what,
    `${output}\n${ending}`,
    prose`see all of it with ${cliIn(workspace.subject)`show ${step.step} --output`}`,
  )
}

function startCheck(
  workspace: Workspace,
  caller: Caller,
  check: Check,
  job: Job,
  client?: Client,
): Promise<StartedRun> {
  const isDeclared = check.isDeclared === true
  const { env, pass } = requestForCheck(caller, job, isDeclared)
  let variables: Record<string, string> = {}
  const runHooks: RunHooks = {
    marks: { check: check.name },
    started() {
      variables = variablesOfCheck(workspace, caller, job, isDeclared)
    },
    conclude: async (workspace, { step, exitCode, cutOff }, _, before) =>
      keepResult(workspace, check, { step, passed: exitCode === 0 && !cutOff, before, env: variables }),
  }
  const checking = { ...job, command: check.command, cwd: check.cwd, env, pass, probed: true, runHooks }
  return startCommand(workspace, caller, checking, client)
}

function knownChecks(view: AgentView): Check[] {
  const { workspace } = view
  workspace.project.rulebook.reloadIfValid()
  const results = workspace.log.checks()
  // A name with a colon, such as `task:ID`, is pawl's own. It counts only while its task still has that check.
  const byName = [...results.values()].flatMap(({ name, command, cwd }) =>
    name.includes(':') ? [] : { name, command, cwd },
  )
  const declared = workspace.policy.checks.flatMap(({ name }) => declaredCheck(workspace, name) ?? [])
  const ofTasks = withGivenChecks(view, tasksIfReadable(view))
    .filter(
      ({ id, check, status }) => check && status !== 'cancelled' && (status === 'done' || results.has(`task:${id}`)),
    )
    .map((task) => checkOfTask(workspace, task))
  return [...new Map([...byName, ...declared, ...ofTasks].map((check) => [check.name, check])).values()]
}
