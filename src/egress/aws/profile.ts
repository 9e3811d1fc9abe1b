// Finds the caller's AWS profile, region and S3 endpoint. The SDK passes over a profile or a file that it cannot read,
// and would then use other keys or another server. The AWS CLI fails instead, and so does pawl.
import { readFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { loadSharedConfigFiles, parseKnownFiles } from '@smithy/core/config'
import { resolveEndpointConfig } from '@smithy/core/endpoints'
import { PawlError, tolerate } from '../../model/errors.ts'
import { isRegion } from '../../protocol/aws.ts'

type Section = Record<string, string | undefined>

export interface Profile {
  name: string
  /** The profile's settings from both files. */
  settings: Section
  /** Whether the credentials file has keys for it. Those outrank `credential_process`, unlike the config file's. */
  hasSharedKeys: boolean
  /** Every profile, by name. */
  all: Record<string, Section>
}

export async function readProfile(): Promise<Profile> {
  const { env } = process
  for (const file of [
    env.AWS_CONFIG_FILE || `${homedir()}/.aws/config`,
    env.AWS_SHARED_CREDENTIALS_FILE || `${homedir()}/.aws/credentials`,
  ])
    tolerate(['ENOENT', 'ENOTDIR'], () => readFileSync(file))
  const name = env.AWS_PROFILE || env.AWS_DEFAULT_PROFILE || 'default'
  // The SDK's clients for STS and single sign-on know only this variable.
  if (name !== 'default') env.AWS_PROFILE = name
  const [all, { configFile, credentialsFile }] = await Promise.all([parseKnownFiles({}), loadSharedConfigFiles()])
  if (name !== 'default' && !all[name])
    throw new PawlError('invalid', `there is no AWS profile ${name}`, {
      hint: 'check AWS_PROFILE; `aws configure list-profiles` lists the profiles',
    })
  const settings = inLowerCase(all[name])
  if (settings.services && !configFile[`services.${settings.services}`])
    throw new PawlError('invalid', `the AWS profile ${name} names [services ${settings.services}], which is missing`)
  return { name, settings, hasSharedKeys: Boolean(inLowerCase(credentialsFile[name]).aws_access_key_id), all }
}

export function regionOf({ settings }: Profile): string {
  const region = process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION || settings.region || 'us-east-1'
  if (!isRegion(region)) throw new PawlError('invalid', `${JSON.stringify(region)} cannot be the name of a region`)
  return region
}

export async function s3Endpoint(): Promise<string | undefined> {
  // Of a client's configuration, this look-up reads only the service's id, hence the cast.
  const client: { serviceConfiguredEndpoint?: () => Promise<string | undefined> } = resolveEndpointConfig({
    serviceId: 'S3',
  } as never)
  const endpoint = await client.serviceConfiguredEndpoint?.()
  if (endpoint && !(/^https?:\/\//i.test(endpoint) && URL.canParse(endpoint)))
    throw new PawlError('invalid', `the S3 endpoint ${JSON.stringify(endpoint)} is no http or https URL`)
  return endpoint?.replace(/\/+$/, '')
}

function inLowerCase(section: Section = {}): Section {
  return Object.fromEntries(Object.entries(section).map(([key, value]) => [key.toLowerCase(), value]))
}
