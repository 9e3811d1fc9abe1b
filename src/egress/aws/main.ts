// A program that prints the S3 endpoint, region and keys of the environment that it is started in, as JSON. The AWS SDK
// reads `process.env`, and the daemon serves callers with different environments, so this cannot run in the daemon.
import { writeSync } from 'node:fs'
import { resolve } from 'node:path'
import { type ErrorJson, PawlError } from '../../model/errors.ts'
import { oneLine } from '../../model/text.ts'
import type { AwsSettings } from '../../protocol/aws.ts'
import { credentialsOf } from './credentials.ts'
import { readProfile, regionOf, s3Endpoint } from './profile.ts'

const PROCESS_FAILED = 'its credential_process failed; run that program by itself to see why'

export type Report = { settings: AwsSettings } | { error: ErrorJson }

/**
 * Leaves the caller's directory, which is usually the project. A `credential_process` such as `python -m` or `npx` would
 * run the project's code there, outside any workspace.
 */
function leaveProject(): void {
  const { env } = process
  for (const [name, path] of Object.entries(env))
    if (path && /^AWS_\w+_(FILE|BUNDLE)$/.test(name) && !path.startsWith('~/')) env[name] = resolve(path)
  process.chdir('/')
  env.PWD = '/'
}

async function readSettings(): Promise<AwsSettings> {
  leaveProject()
  const profile = await readProfile()
  const [region, endpoint] = [regionOf(profile), await s3Endpoint()]
  const { accessKeyId, secretAccessKey, sessionToken, expiration } = await credentialsOf(profile, region)
  return { accessKeyId, secretAccessKey, sessionToken, expiresAt: expiration?.getTime(), region, endpoint }
}

function describe(error: NodeJS.ErrnoException): ErrorJson {
  if (error instanceof PawlError) return error.toJSON()
  // The message quotes the command line and stderr of a `credential_process`. Both may hold a secret, and the caller may
  // be a remote client.
  const reason = (error.message || String(error.code)).replace(/Command failed: .*/s, PROCESS_FAILED)
  const name = process.env.AWS_PROFILE || 'default'
  return { code: 'refused', message: `cannot get AWS credentials with the profile ${name}: ${oneLine(reason, 500)}` }
}

function report(result: Report): void {
  writeSync(1, JSON.stringify(result))
  process.exit()
}

// The daemon leaves these out, so that they do not apply to this process. A `credential_process` needs them.
Object.assign(process.env, JSON.parse(process.env.PAWL_NODE_SETTINGS ?? '{}'))
readSettings().then(
  (settings) => report({ settings }),
  (error) => report({ error: describe(error) }),
)
