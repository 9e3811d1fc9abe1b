// Chooses one of the AWS SDK's credential providers, in the AWS CLI's order. The SDK's own default chain differs: it
// prefers AWS_PROFILE to keys in variables, and after a provider has failed it goes on to the machine's own role.
import { isAbsolute } from 'node:path'
import { Readable } from 'node:stream'
import { fromHttp } from '@aws-sdk/credential-provider-http'
import { fromIni } from '@aws-sdk/credential-provider-ini'
import { fromProcess } from '@aws-sdk/credential-provider-process'
import { fromSSO } from '@aws-sdk/credential-provider-sso'
import { fromTokenFile } from '@aws-sdk/credential-provider-web-identity'
import { buildQueryString, type HttpRequest, HttpResponse } from '@smithy/core/protocols'
import { fromInstanceMetadata } from '@smithy/credential-provider-imds'
import { PawlError } from '../../model/errors.ts'
import { MiB } from '../../model/units.ts'
import { sendRequest } from '../request.ts'
import type { Profile } from './profile.ts'

type Credentials = Awaited<ReturnType<ReturnType<typeof fromProcess>>>

const EXPORT_THEM = '`aws configure export-credentials --format env` prints keys to set as variables'

/** Sends the requests to STS and single sign-on with the caller's proxy and certificates, which the SDK ignores. */
const requestHandler = {
  async handle({ method, protocol, hostname, port, path, query, headers, body }: HttpRequest) {
    const url = new URL(`${protocol}//${hostname}${port ? `:${port}` : ''}${path}`)
    url.search = buildQueryString(query)
    const outgoing = { method, headers, body: body && Buffer.from(body), idleMs: 30_000, mostBytes: MiB }
    const answer = await sendRequest(process.env, url, outgoing)
    const response = { statusCode: answer.status, headers: answer.headers as Record<string, string> }
    return { response: new HttpResponse({ ...response, body: Readable.from([answer.body]) }) }
  },
}

export async function credentialsOf(profile: Profile, region: string): Promise<Credentials> {
  const { env } = process
  const { name, settings } = profile
  const options = { profile: name, clientConfig: { requestHandler }, parentClientConfig: { region } }
  if (env.AWS_ACCESS_KEY_ID) return fixedKeys(env.AWS_ACCESS_KEY_ID, env.AWS_SECRET_ACCESS_KEY, env.AWS_SESSION_TOKEN)
  if (settings.role_arn && !settings.web_identity_token_file) {
    checkRoles(profile)
    return fromIni(options)()
  }
  const webIdentityTokenFile = env.AWS_WEB_IDENTITY_TOKEN_FILE || settings.web_identity_token_file
  if (webIdentityTokenFile) {
    checkTokenFile(webIdentityTokenFile)
    const roleArn = env.AWS_ROLE_ARN || settings.role_arn || ''
    const roleSessionName = env.AWS_ROLE_SESSION_NAME || settings.role_session_name
    return fromTokenFile({ ...options, webIdentityTokenFile, roleArn, ...(roleSessionName && { roleSessionName }) })()
  }
  if (settings.sso_account_id || settings.sso_role_name) return fromSSO(options)()
  if (settings.credential_process && !profile.hasSharedKeys) return fromProcess(options)()
  if (settings.aws_access_key_id)
    return fixedKeys(settings.aws_access_key_id, settings.aws_secret_access_key, settings.aws_session_token)
  if (settings.login_session) return fromIni(options)()
  if (env.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI || env.AWS_CONTAINER_CREDENTIALS_FULL_URI) return fromHttp()()
  const machines = mayAskMetadata() && (await fromInstanceMetadata()().catch(() => undefined))
  if (machines) return machines
  throw new PawlError('refused', `there are no credentials for S3, in the variables or in the profile ${name}`, {
    hint: 'set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY',
  })
}

function fixedKeys(accessKeyId: string, secretAccessKey?: string, sessionToken?: string): Credentials {
  if (!secretAccessKey) throw new Error('an access key id is set without its secret access key')
  return { accessKeyId, secretAccessKey, ...(sessionToken && { sessionToken }) }
}

/** The SDK would look for a relative path in `/`, where this program runs. */
function checkTokenFile(path: string): void {
  if (!isAbsolute(path)) throw new Error(`the web_identity_token_file ${JSON.stringify(path)} must be an absolute path`)
}

function mayAskMetadata(): boolean {
  return process.env.AWS_EC2_METADATA_DISABLED?.toLowerCase() !== 'true'
}

/** Checks each role along the chain of `source_profile`s for what the SDK would ignore, or cannot do here. */
function checkRoles({ name: first, all }: Profile): void {
  const names = new Set([first])
  for (const name of names) {
    const { role_arn, source_profile, credential_source, web_identity_token_file, mfa_serial, aws_access_key_id } =
      all[name] ?? {}
    if (!all[name]) throw new Error(`its source_profile ${name} does not exist`)
    // A source profile's own keys end the chain.
    if (name !== first && aws_access_key_id) return
    if (credential_source === 'Ec2InstanceMetadata' && !mayAskMetadata())
      throw new Error('its credential_source is the instance metadata, but AWS_EC2_METADATA_DISABLED is set')
    if (role_arn && web_identity_token_file) checkTokenFile(web_identity_token_file)
    if (!role_arn || web_identity_token_file) return
    if (!source_profile === !credential_source)
      throw new Error(`the role_arn of ${name} needs either source_profile or credential_source`)
    if (mfa_serial)
      throw new PawlError('unsupported', `the AWS profile ${name} needs an MFA code, which pawl cannot ask for`, {
        hint: EXPORT_THEM,
      })
    if (source_profile) names.add(source_profile)
  }
}
