// Reads the S3 endpoint and credentials from the variables and files that AWS's own tools use.
import { readFileSync } from 'node:fs'
import { decodeText } from '../../model/encoding.ts'
import { PawlError, tolerate } from '../../model/errors.ts'
import type { Env } from '../../model/programs.ts'
import { tidyText } from '../../model/text.ts'

export interface S3Settings {
  accessKeyId: string
  secretAccessKey: string
  sessionToken: string | undefined
  region: string
  /** Absent for AWS itself. */
  endpoint: string | undefined
}

/** Uses only variables and files: it asks no metadata service and runs no program. */
export function s3Settings(env: Env): S3Settings {
  const name = env.AWS_PROFILE || 'default'
  const profile = {
    ...section(env.AWS_CONFIG_FILE || `${env.HOME}/.aws/config`, name),
    ...section(env.AWS_SHARED_CREDENTIALS_FILE || `${env.HOME}/.aws/credentials`, name),
  }
  const [accessKeyId, secretAccessKey, sessionToken] = ['ACCESS_KEY_ID', 'SECRET_ACCESS_KEY', 'SESSION_TOKEN'].map(
    (part) => (env.AWS_ACCESS_KEY_ID ? env[`AWS_${part}`] : profile[`aws_${part.toLowerCase()}`]) || undefined,
  )
  if (!accessKeyId || !secretAccessKey)
    throw new PawlError('refused', `there are no credentials for S3, in the variables or in the profile ${name}`, {
      hint: 'set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; `aws configure export-credentials --format env` prints them',
    })
  const endpoint = env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL || profile.endpoint_url
  if (endpoint && !(/^https?:\/\//i.test(endpoint) && URL.canParse(endpoint)))
    throw new PawlError('invalid', `the S3 endpoint ${JSON.stringify(endpoint)} is no http or https URL`)
  const region = env.AWS_REGION || env.AWS_DEFAULT_REGION || profile.region || 'us-east-1'
  if (!isRegion(region)) throw new PawlError('invalid', `${JSON.stringify(region)} cannot be the name of a region`)
  return { accessKeyId, secretAccessKey, sessionToken, region, endpoint: endpoint?.replace(/\/+$/, '') }
}

export function isRegion(name: string): boolean {
  return /^[\w-]+$/.test(name)
}

/**
 * Reads one profile of an AWS settings file. Settings indented below another belong to one service, and are left out.
 */
function section(file: string, profile: string): Record<string, string> {
  const text = tolerate(['ENOENT', 'ENOTDIR'], () => decodeText(readFileSync(file), file)) ?? ''
  const sections = tidyText(text).split(/^[ \t]*\[/m)
  const own = sections.findLast((each) => /^\s*(?:profile\s+)?(.*?)\s*\]/.exec(each)?.[1] === profile) ?? ''
  const flat = own.replace(/^\w+[ \t]*=[ \t]*(\n[ \t]+.*)+/gm, '')
  return Object.fromEntries(
    Array.from(flat.matchAll(/^[ \t]*(\w+)[ \t]*=[ \t]*(\S+)/gm), ([, key = '', value = '']) => [
      key.toLowerCase(),
      value,
    ]),
  )
}
