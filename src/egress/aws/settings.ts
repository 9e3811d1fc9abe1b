import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { text } from 'node:stream/consumers'
import { errorFromJson, PawlError, tolerate } from '../../model/errors.ts'
import { type Env, programPath, withoutNodeSettings } from '../../model/programs.ts'
import type { AwsSettings } from '../../protocol/aws.ts'
import type { Report } from './main.ts'

/** A `credential_process` may wait for the user to unlock a vault, or to log in with a browser. */
const PATIENCE_MINUTES = 5

/** Finds the S3 endpoint, region and keys that the AWS CLI would use in a caller's environment. */
export async function awsSettings(env: Env, signal: AbortSignal): Promise<AwsSettings> {
  signal.throwIfAborted()
  // Without the caller's variables, the SDK would take the default profile or the machine's role, and another server.
  if (Object.keys(env).length === 0)
    throw new PawlError('refused', 'the AWS settings of this command were lost with the daemon that started it', {
      hint: 'start the command again',
    })
  const { NODE_OPTIONS, NODE_EXTRA_CA_CERTS } = env
  const child = spawn(process.execPath, [programPath('aws')], {
    env: { ...withoutNodeSettings(env), PAWL_NODE_SETTINGS: JSON.stringify({ NODE_OPTIONS, NODE_EXTRA_CA_CERTS }) },
    cwd: env.PWD && existsSync(env.PWD) ? env.PWD : '/',
    stdio: ['ignore', 'pipe', 'ignore'],
    // In a process group of its own, so that a `credential_process` is stopped with it.
    detached: true,
  })
  const stop = (): void => void tolerate(['ESRCH'], () => child.pid && process.kill(-child.pid, 'SIGKILL'))
  const timer = setTimeout(stop, PATIENCE_MINUTES * 60_000)
  signal.addEventListener('abort', stop)
  const [printed] = await Promise.all([text(child.stdout), once(child, 'exit')]).finally(() => {
    clearTimeout(timer)
    signal.removeEventListener('abort', stop)
  })
  if (!printed)
    throw new PawlError('io', `the search for AWS credentials was killed, or took over ${PATIENCE_MINUTES} minutes`)
  const report = JSON.parse(printed) as Report
  if ('error' in report) throw errorFromJson(report.error)
  return report.settings
}
