// The hosts of the clouds that serve models. Each has a region or a resource in its name. Anyone can get a host under
// these domains, so only whole names are returned, and a value that is not a plain region or resource gives none.
import type { Env } from '../../model/programs.ts'
import { readSettings } from './profile.ts'

const AWS_REGION = /^[a-z]{2,4}(-[a-z]+)+-\d+$/
const LABEL = /^[a-z\d][a-z\d-]*$/i

type Values = (string | undefined)[]

function matching(pattern: RegExp, values: Values): string[] {
  return values.flatMap((value) => (value && pattern.test(value) ? value.toLowerCase() : []))
}

export function awsRegionOf(env: Env): string {
  return env.AWS_REGION || env.AWS_DEFAULT_REGION || 'us-east-1'
}

/** `template` is a host with `REGION` in place of the region. */
export function awsHosts(template: string, regions: Values): string[] {
  return matching(AWS_REGION, regions).map((region) => template.replace('REGION', region))
}

export function bedrockHosts(regions: Values): string[] {
  return [
    'bedrock-runtime.REGION.amazonaws.com',
    'bedrock.REGION.amazonaws.com',
    'bedrock-mantle.REGION.api.aws',
  ].flatMap((template) => awsHosts(template, regions))
}

/** Where a profile or a web identity gets its keys. Keys in variables need none of these. */
export function awsLoginHosts(env: Env): string[] {
  if (!env.AWS_PROFILE && !env.AWS_WEB_IDENTITY_TOKEN_FILE) return []
  const config = readSettings(env.AWS_CONFIG_FILE || `${env.HOME}/.aws/config`)
  const portals = config.match(/(?<=^[ \t]*sso_region[ \t]*=[ \t]*)\S+/gm) ?? []
  return [
    ...awsHosts('sts.REGION.amazonaws.com', [awsRegionOf(env)]),
    ...awsHosts('portal.sso.REGION.amazonaws.com', portals),
    ...awsHosts('oidc.REGION.amazonaws.com', portals),
  ]
}

export function vertexHosts(locations: Values): string[] {
  return matching(LABEL, locations).map((location) => {
    if (location === 'global') return 'aiplatform.googleapis.com'
    return ['us', 'eu'].includes(location)
      ? `aiplatform.${location}.rep.googleapis.com`
      : `${location}-aiplatform.googleapis.com`
  })
}

/** Where Google's library gets tokens. It uses `www`, which also serves uploads, only for a service account's key. */
export function googleLoginHosts(env: Env): string[] {
  return ['oauth2', 'sts', 'iamcredentials', ...(env.GOOGLE_APPLICATION_CREDENTIALS ? ['www'] : [])].map(
    (name) => `${name}.googleapis.com`,
  )
}

export function azureHosts(domain: string, resources: Values): string[] {
  return matching(LABEL, resources).map((resource) => `${resource}.${domain}`)
}
