import { execFileSync } from 'node:child_process'
import type { Command } from 'commander'
import { toPawlError } from '../../model/errors.ts'
import { packagePath } from '../../model/programs.ts'
import { inTerminal } from '../../model/wording.ts'
import type { Finding } from '../../protocol/api.ts'
import { type Common, connection, dataVerb, pawl } from '../context.ts'
import { colorsFor, paragraph, print, printJson } from '../output.ts'

const ON_THE_SERVER = "run `pawl doctor` on the server's own machine, without PAWL_URL"

export function doctor(program: Command): void {
  const verb = dataVerb(program, 'doctor', 'check that this machine can protect a workspace')
  verb.option('--cluster <file>', "check a cluster's file, key, PostgreSQL, S3 and Nomad instead")
  verb.action(async (options: Common & { cluster?: string }) => {
    const findings = options.cluster === undefined ? await examineMachine() : examineCluster(options.cluster)
    if (findings.some(({ status }) => status === 'failed')) process.exitCode = 1
    if (options.json) return printJson(findings)
    const colors = colorsFor(1)
    const paint = { ok: colors.green, warning: colors.yellow, failed: colors.red }
    for (const { check, status, detail, remedy } of findings) {
      print(`${paint[status](status.padEnd(8))} ${check}: ${paragraph(detail)}`)
      if (remedy) print(`remedy:  ${paragraph(remedy)}`)
    }
  })
}

function examineMachine(): Promise<Finding[]> {
  return pawl()
    .doctor()
    .catch((failure): Finding[] => {
      const error = toPawlError(failure)
      const { message, hint } = inTerminal(error)
      // The server answered, so it is not the daemon that has failed.
      if (error.code === 'forbidden' && connection().url)
        return [{ check: 'token', status: 'failed', detail: message, remedy: ON_THE_SERVER }]
      return [{ check: 'daemon', status: 'failed', detail: message, remedy: hint }]
    })
}

/** The worker's program does the checks, so they take the same ways as a worker will. */
function examineCluster(file: string): Finding[] {
  const args = [packagePath('dist/worker.cjs'), '--doctor', file]
  return JSON.parse(execFileSync(process.execPath, args, { encoding: 'utf8' }))
}
