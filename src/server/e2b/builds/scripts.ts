// Runs a template's shell scripts: its steps, and the command that says when a sandbox is ready.
import { DETACHED } from '../../../exec/index.ts'
import { PawlError } from '../../../model/errors.ts'
import type { Workspace } from '../../../workspace/index.ts'
import type { E2bCall } from '../call.ts'

/** The check in a template's policy that holds its ready command. */
export const READY_CHECK = 'e2b-ready'
const READY_SECONDS = 300
const TAIL_CHARACTERS = 1000

interface Script {
  /** What an error calls it. */
  what: string
  script: string
  values: string[]
  timeoutSeconds?: number
}

/** Runs a script without starting the workspace's services, and throws if it fails. */
export async function runScript(
  { launch, quotas, identity }: E2bCall,
  workspace: Workspace,
  { what, script, values, timeoutSeconds }: Script,
  print?: (text: string) => void,
): Promise<void> {
  let tail = ''
  const job = {
    command: ['bash', '-lc', script, 'bash', ...values],
    streams: DETACHED.streams,
    bare: true,
    timeoutSeconds,
  }
  const { result } = await quotas.limited(launch)(workspace, identity, job, {
    started: () => undefined,
    suspended: () => undefined,
    isGone: () => false,
    async output(_stream, bytes) {
      tail = (tail + bytes).slice(-TAIL_CHARACTERS)
      print?.(bytes.toString())
    },
  })
  const { step, problem } = await result
  if (step.exitCode !== 0)
    throw new PawlError('setup-failed', `${what} exited with ${step.exitCode}: ${problem ?? tail.trim()}`)
}

/** Waits until the ready command of the workspace's template succeeds, if it has one. */
export async function waitUntilReady(call: E2bCall, workspace: Workspace): Promise<void> {
  const ready = workspace.policy.checks.find(({ name }) => name === READY_CHECK)
  if (!ready) return
  await runScript(call, workspace, {
    what: `the wait of up to ${READY_SECONDS} seconds for the ready command`,
    script: 'until sh -c "$1"; do sleep 0.1; done',
    values: [ready.run],
    timeoutSeconds: READY_SECONDS,
  })
}
