// Starts and stops the commands in `services:`. The supervisor restarts a service that fails.

import { setTimeout } from 'node:timers/promises'
import { outputOf } from '../access/index.ts'
import { readStep } from '../history/index.ts'
import { PawlError } from '../model/errors.ts'
import { cliIn, prose } from '../model/hints.ts'
import { abridge } from '../model/units.ts'
import { worded } from '../model/wording.ts'
import type { Service } from '../policy/policy.ts'
import type { Notice } from '../protocol/api.ts'
import { endServices, forgetInterruption } from '../runtime/index.ts'
import { withProgress } from '../store/index.ts'
import { type Caller, type Captured, serviceSpec, type WorkingCopy, type Workspace } from '../workspace/index.ts'
import { rememberAlwaysOn } from './always-on.ts'
import { DETACHED, startRun } from './run.ts'

const LISTEN_PATIENCE_MS = 60_000
const POLL_MS = 20

/** Starts the services that were not started since the workspace last started, and waits until they listen. */
export async function startServices(workspace: Workspace, caller: Caller): Promise<Notice[]> {
  const { services } = workspace.policy
  forgetInterruption(workspace)
  const isCurrent = (name: string, spec: string): boolean =>
    services.some((service) => service.name === name && serviceSpec(commandOf(service)) === spec)
  await stopServices(workspace, (name, spec) => !isCurrent(name, spec))
  const notices: Notice[] = []
  const starting: [Service, WorkingCopy, number][] = []
  for (const service of services.filter(({ name }) => !workspace.workingCopy?.services.started.has(name))) {
    const command = commandOf(service)
    const run = await startRun(workspace, caller, { ...DETACHED, command, restart: true, service: service.name })
    run.workingCopy.services.noteStart(service.name, run.step, command)
    notices.push(...run.notices)
    starting.push([service, run.workingCopy, run.step])
  }
  rememberAlwaysOn(workspace, caller)
  for (const [{ name, port }, workingCopy, step] of starting) {
    const problem =
      port && (await withProgress(`waiting for ${name}`, undefined, () => whyNotUp(workingCopy, step, port)))
    const hint = prose`see its output with ${cliIn(workspace.subject)`show ${step} --output`}`
    if (problem) notices.push(worded({ code: 'service-not-ready', message: `the service ${name} ${problem}`, hint }))
  }
  return notices
}

/** Stops the chosen services. They start again when the workspace is next used. */
export async function stopServices(
  workspace: Workspace,
  chosen: (name: string, spec: string) => boolean,
): Promise<void> {
  const doomed = [...(workspace.workingCopy?.services.started ?? [])].flatMap(([name, { spec }]) =>
    chosen(name, spec) ? name : [],
  )
  if (doomed.length > 0) await workspace.withLock('none', (locked) => endServices(locked, doomed))
}

/** Finds the latest step of a service, which may have ended, and says how much it has printed. */
export async function findService(workspace: Captured, name: string): Promise<{ step: number; outputBytes: number }> {
  const { log, policy, workingCopy, subject } = workspace
  const { step } =
    workingCopy?.services.started.get(name) ?? log.ofType('started').findLast(({ service }) => service === name) ?? {}
  if (step === undefined) {
    const names = policy.services.map((service) => service.name)
    if (names.includes(name))
      throw new PawlError('not-found', `the service ${name} has not started yet`, {
        hint: prose`start it with ${cliIn(subject)`resume`}`,
      })
    throw new PawlError('not-found', `there is no service ${JSON.stringify(name)}`, {
      hint: names.length > 0 ? `name one of ${abridge(names)}` : 'add it to `services:` in pawl.yaml',
    })
  }
  if (workingCopy?.steps.runs.has(step))
    return { step, outputBytes: (await outputOf(workspace, workingCopy, step)).total }
  return { step, outputBytes: readStep(workspace, step)?.output?.bytes ?? 0 }
}

function commandOf({ run, port }: Service): string[] {
  return ['sh', '-c', port ? `export PORT=${port}; ${run}` : run]
}

async function whyNotUp({ channel }: WorkingCopy, step: number, port: number): Promise<string | undefined> {
  for (const deadline = Date.now() + LISTEN_PATIENCE_MS; Date.now() < deadline; await setTimeout(POLL_MS)) {
    const [ports, runs] = await Promise.all([channel.call('ports', {}), channel.call('runs', {})])
    if (ports.some((each) => each.port === port)) return undefined
    const run = runs.find(({ tag }) => tag === step)
    if (!run || run.ending) return `ended without listening on port ${port}`
    if (run.restarts > 0) return 'failed, and is being started again'
  }
  return `does not listen on port ${port} after ${LISTEN_PATIENCE_MS / 1000} seconds`
}
