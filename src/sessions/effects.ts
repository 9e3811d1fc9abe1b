// Runs a command as a side effect, and records its outcome and output in the ledger.

import { type Job, type RunHooks, type StartedRun, startCommand } from '../exec/index.ts'
import { cliIn, prose } from '../model/hints.ts'
import { MiB } from '../model/units.ts'
import { worded } from '../model/wording.ts'
import type { Step } from '../protocol/api.ts'
import type { Stream } from '../protocol/run.ts'
import { isCutOffStatus, type Outcome } from '../state/once.ts'
import type { Caller, Client, Running, Workspace } from '../workspace/index.ts'
import type { Ledger } from './ledger.ts'

const OUTPUT_KEPT = 2 * MiB

export async function startEffect(
  ledger: Ledger,
  workspace: Workspace,
  caller: Caller,
  { key, attempt }: NonNullable<Job['once']>,
  job: Job,
  client?: Client,
): Promise<StartedRun> {
  const kept: Record<Stream, Buffer[]> = { stdout: [], stderr: [] }
  let room = OUTPUT_KEPT
  const listener: Client = {
    started: (step, notices) => client?.started(step, notices),
    suspended: () => client?.suspended(),
    isGone: () => client?.isGone() === true,
    async output(stream, bytes) {
      if (room > 0) kept[stream].push(Buffer.from(bytes.subarray(0, room)))
      room -= bytes.length
      await client?.output(stream, bytes)
    },
  }
  const runHooks: RunHooks = {
    marks: { once: key },
    async starting(step) {
      await ledger.bind(workspace, key, attempt, { step, command: workspace.redactor.words(job.command) })
      ledger.begin(workspace, attempt)
    },
    async conclude(_, step, run) {
      const [stdout = '', stderr = ''] = [kept.stdout, kept.stderr].map((parts) => {
        const bytes = Buffer.concat(parts)
        return workspace.redactor.bytes(bytes, room < 0 ? [bytes.length] : []).toString('base64')
      })
      const status = statusOf(step, run, () => ledger.mayHaveSent(workspace, attempt, step.step))
      await ledger.report(workspace, key, attempt, status, { output: { stdout, stderr, cut: room < 0 } })
      const hint = prose`find out whether it happened, and then ${cliIn(workspace.subject)`once ${key} --settle done`} or \`retry\``
      const why = wasCutOff(step, run) ? 'was cut off' : 'failed after it had reached a server'
      return status === 'unsettled'
        ? [worded({ code: 'unsettled', message: `the effect ${key} ${why}, and stays unsettled`, hint })]
        : []
    },
  }
  const leave = ledger.attend(attempt)
  try {
    const started = await startCommand(
      workspace,
      caller,
      { ...job, runHooks, overrides: { PAWL_IDEMPOTENCY_KEY: key } },
      listener,
    )
    started.result.then(leave, leave)
    return started
  } catch (error) {
    await ledger.withdraw(workspace, key, attempt).finally(leave)
    throw error
  }
}

function statusOf(step: Step, run: Running, mayHaveSent: () => boolean): Outcome['status'] {
  if (step.exitCode === 0 && !step.cutOff) return 'done'
  return wasCutOff(step, run) || mayHaveSent() ? 'unsettled' : 'failed'
}

function wasCutOff({ exitCode, cutOff }: Step, { wasSignalled }: Running): boolean {
  return Boolean(cutOff || wasSignalled) || isCutOffStatus(exitCode)
}
