import { spawn } from 'node:child_process'
import { once } from 'node:events'
import type { Env } from '../model/programs.ts'
import { isConfined } from './confinement.ts'

const PATIENCE_MS = 60_000

/** Runs a command from the trusted policy on the host, and returns its stdout. No error includes that output. */
export async function runOnHost(command: string, cwd: string, env: Env): Promise<string> {
  if (isConfined()) throw new Error("cannot run, because a cluster's machines run no commands outside workspaces")
  const child = spawn('/bin/sh', ['-c', command], {
    cwd,
    env,
    stdio: ['ignore', 'pipe', 'ignore'],
    timeout: PATIENCE_MS,
  })
  const chunks: Buffer[] = []
  child.stdout.on('data', (chunk: Buffer) => chunks.push(chunk))
  // A background process that the command left running may hold the pipe open for ever.
  child.once('exit', () => setTimeout(() => child.stdout.destroy(), 200))
  const [status] = await once(child, 'close')
  if (status !== 0) throw new Error(status === null ? 'was killed or took too long' : `exited with ${status}`)
  return Buffer.concat(chunks).toString()
}
