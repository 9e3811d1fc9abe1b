// Keeps the cluster's services and credentials from every workspace, whatever its rules say.
import { realpathSync } from 'node:fs'
import { devNull } from 'node:os'
import { type ClusterFile, s3Environment } from '../../cluster/index.ts'
import { confine } from '../../egress/index.ts'
import { isShownWithoutProject } from '../../engines/index.ts'
import { PawlError, tolerate, VANISHED } from '../../model/errors.ts'
import { toBytes } from '../../model/paths.ts'
import type { Env } from '../../model/programs.ts'
import { canonicalHost, type Endpoint } from '../../policy/hosts.ts'

const USUAL_PORTS: Record<string, number> = { 'http:': 80, 'https:': 443, 'postgres:': 5432, 'postgresql:': 5432 }
/** The ports of a Nomad agent's API, RPC and gossip. Every machine has an agent. */
const NOMAD_PORTS = [4646, 4647, 4648]
const CREDENTIALS = /^(AWS_|PG[A-Z]|NOMAD_|CONSUL_|VAULT_|PAWL_WORKER_|PAWL_SECRETS_KEY_FILE$)/
/** With these, an export to S3 finds no credentials of the machine's. */
const NO_AWS_LOGIN = {
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_CONFIG_FILE: devNull,
  AWS_SHARED_CREDENTIALS_FILE: devNull,
}

/** Closes the services, and returns the worker's environment without their credentials. */
export function keepClusterFromWorkspaces(cluster: ClusterFile, directory: string): Env {
  const { path, keyFile, postgres, nomad, s3 } = cluster
  for (const file of [path, keyFile, nomad?.tokenFile, nomad?.keyFile, directory]) if (file) checkIsHidden(file)
  const aws = s3Environment(cluster)
  const s3Url = aws.AWS_ENDPOINT_URL_S3 ?? aws.AWS_ENDPOINT_URL
  const services = [postgres, s3Url, nomad?.address].flatMap((url) => (url ? endpointOf(url) : []))
  const nomadPorts = nomad ? [...NOMAD_PORTS, endpointOf(nomad.address).port] : []
  confine({
    services,
    privatePorts: nomadPorts.filter((port) => port !== 80 && port !== 443),
    // Amazon's addresses serve everybody's buckets, so only this bucket's names are closed.
    bucket: s3Url ? undefined : s3.bucket,
  })
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !CREDENTIALS.test(name))),
    ...NO_AWS_LOGIN,
  }
  // PostgreSQL's driver reads its variables at each connection, so those stay in this process.
  for (const name of Object.keys(process.env))
    if (CREDENTIALS.test(name) && !name.startsWith('PG')) delete process.env[name]
  Object.assign(process.env, NO_AWS_LOGIN)
  return env
}

function endpointOf(url: string): Endpoint {
  const { hostname, port, protocol } = new URL(url)
  return {
    host: canonicalHost(hostname.replace(/^\[|\]$/g, '') || 'localhost'),
    port: Number(port) || (USUAL_PORTS[protocol] ?? 0),
  }
}

function checkIsHidden(file: string): void {
  const real = tolerate([...VANISHED, 'EACCES'], () => realpathSync(file))
  if (real && isShownWithoutProject(toBytes(real)))
    throw new PawlError('invalid', `workspaces could read ${real}, because they are shown that directory`, {
      hint: "keep the cluster's files in /etc/pawl, and its workers' in /var/lib/pawl",
    })
}
