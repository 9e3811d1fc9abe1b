// Runs the check of a task or an artifact, without the daemon.
import { spawn } from 'node:child_process'
import { PawlError } from '../model/errors.ts'
import type { Hint } from '../model/hints.ts'

const OUTPUT_SHOWN = 2000

/** A shell command, which passes by exiting with status 0, or a function, which passes by returning true. */
export type Check = string | (() => boolean | Promise<boolean>)

/** Runs a check, and throws unless it passes. `what` completes the error's "cannot …", as in `finish build`. */
export async function passCheck(
  check: Check,
  cwd: string,
  what: string,
  env: Record<string, string> = {},
): Promise<void> {
  if (typeof check !== 'string') {
    if ((await check()) !== true) throw checkFailed(what, '')
    return
  }
  if (check.trim() === '') throw new PawlError('invalid', `cannot ${what}: the check is empty`)
  const child = spawn(check, { cwd, shell: true, stdio: ['ignore', 'pipe', 'pipe'], env: { ...process.env, ...env } })
  let output = ''
  for (const stream of [child.stdout, child.stderr])
    stream.setEncoding('utf8').on('data', (text: string) => (output = (output + text).slice(-OUTPUT_SHOWN)))
  const status = await new Promise((ended, failed) => child.on('close', ended).on('error', failed))
  if (status !== 0) throw checkFailed(what, output)
}

export function checkFailed(what: string, output: string, hint?: Hint): PawlError {
  const lines = output.slice(-OUTPUT_SHOWN).trim().split(/\r?\n/).filter(Boolean).slice(-15)
  return new PawlError('check-failed', [`cannot ${what}: its check failed`, ...lines].join('\n  '), { hint })
}
