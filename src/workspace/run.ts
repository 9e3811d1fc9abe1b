import { PawlError, toPawlError } from '../model/errors.ts'
import { readable, toBytes } from '../model/paths.ts'
import type { RunRequest, RunResult } from '../protocol/api.ts'
import { apply } from './apply.ts'
import { type Surroundings, surround } from './environment.ts'
import { takeHeadStart } from './head-start.ts'
import { catchUp, superviseRun, wake } from './lifecycle.ts'
import type { Client, Machine, Running } from './machine.ts'
import { readStep } from './merging.ts'
import { adoptLayout } from './rezone.ts'
import { denialsOf, redactionNotices } from './rules/advice.ts'
import { raiseGates, settleClosed } from './rules/enforce.ts'
import { follow } from './sync.ts'
import { Transaction } from './transaction.ts'
import type { Caller, Workspace } from './workspace.ts'

export interface StartedRun {
  step: number
  /** For input and signals, with the step as the tag. */
  channel: Machine['channel']
  /** Settles when the command has exited and its output has been sent. */
  exited: Promise<unknown>
  /** Settles when its checkpoint is stored. */
  result: Promise<RunResult>
}

export function startRun(
  workspace: Workspace,
  caller: Caller,
  request: RunRequest,
  client: Client,
): Promise<StartedRun> {
  return workspace.inTurn(async () => {
    const { project } = workspace
    await adoptLayout(workspace)
    project.rulebook.checkTrusted()
    await catchUp(workspace)
    const { base } = workspace.state
    const notices = [...(await follow(workspace)), ...project.takeNotices()]
    if (workspace.state.base !== base) await settleClosed(workspace)
    const machine = await wake(workspace)
    notices.push(...(await raiseGates(workspace, machine)))
    const parent = caller.inside
    const { env, dropped, lease }: Surroundings =
      parent === undefined ? await surround(workspace, machine, request) : { env: request.env, dropped: [] }
    const [argv, cwd] = [request.command.map(toBytes), toBytes(request.cwd)]
    const { timeoutSeconds, umask, streams } = request
    const run: Running = { client, denied: [] }

    const launch = async (): Promise<number> => {
      // Whoever gave up during a long snapshot does not expect the command to run after all.
      if (client.isGone()) throw new PawlError('unavailable', 'the client left before the command started')
      const transaction = new Transaction(workspace)
      const tag = transaction.start('run', caller, {
        ...{ command: argv.map(readable), cwd: readable(cwd), timeoutSeconds, parent },
        ...{ policy: workspace.policy.hash, dropped: dropped.length > 0 ? dropped : undefined },
      })
      transaction.commit({ durable: false })

      client.started(tag, [...notices, ...(lease?.notices ?? [])])
      Object.assign(machine, { idle: false, scanned: false })
      machine.runs.set(tag, run)
      const origin = parent === undefined ? { env: request.env } : machine.origins.get(parent)
      if (origin) machine.origins.set(tag, origin)
      const variables = Object.entries(env).map(([name, value]) => toBytes(`${name}=${value}`))
      await machine.channel.call('launch', { tag, argv, env: variables, cwd, umask, streams }).catch((error) => {
        machine.runs.delete(tag)
        throw error
      })
      return tag
    }
    const step = await launch().catch(async (error) => {
      await lease?.end()
      throw error
    })
    const exited = superviseRun(workspace, machine, step, run, timeoutSeconds && Date.now() + timeoutSeconds * 1000)
    void takeHeadStart(workspace, machine, exited)
    const result = exited
      .finally(() => lease?.end())
      .then(async () => {
        const finished = await workspace.inTurn(() => finish(workspace, caller, step, run, request.apply))
        return { ...finished, notices: [...finished.notices, ...((await lease?.end()) ?? [])] }
      })
    return { step, channel: machine.channel, exited, result }
  })
}

async function finish(
  workspace: Workspace,
  caller: Caller,
  number: number,
  run: Running,
  applying = false,
): Promise<RunResult> {
  await catchUp(workspace)
  const step = readStep(workspace, number)
  if (step?.exitCode === undefined) {
    throw new PawlError('unavailable', `the workspace stopped before step ${number} was stored`, {
      hint: `see what was kept with \`pawl show${workspace.flag} ${number}\``,
    })
  }
  const result: RunResult = {
    step: { ...step, exitCode: step.exitCode },
    problem: run.ending?.problem,
    denied: denialsOf(workspace, step, run.denied),
    notices: [...redactionNotices(workspace, step), ...[...(run.troubles ?? [])].map((message) => ({ message }))],
  }
  if (!applying) return result
  try {
    result.applied = await apply(workspace, { ...caller, trigger: 'apply' }, { parent: number })
  } catch (error) {
    // The command's own status is what a caller is waiting for.
    const { message, hint } = toPawlError(error)
    result.notices.push({ message, hint })
  }
  return result
}
