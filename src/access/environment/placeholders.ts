// Gives a command placeholders for its secrets, and the certificates that let the daemon swap the real values in.

import { BUNDLE_VARIABLES, type GivenSecret, type Lease, trustedCertificates } from '../../egress/index.ts'
import { PLACEHOLDER } from '../../model/tokens.ts'
import { INSIDE } from '../../protocol/home.ts'
import { sha256 } from '../../tree/content.ts'
import type { Origin, WorkingCopy, Workspace } from '../../workspace/index.ts'
import { keepLease } from './kept-leases.ts'

/**
 * Leases the policy's secrets and the `given` ones, whose placeholders the caller puts where they belong. It changes
 * `env` and `origin`. `replaced` names the variables that held one of the real values. With `isIntercepted`, the
 * command gets the certificates even if it has no secret.
 */
export async function issuePlaceholders(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  origin: Origin,
  env: Record<string, string>,
  given: GivenSecret[] = [],
  isIntercepted = false,
): Promise<{ lease?: Lease; replaced: string[] }> {
  const { policy, project, engine, secrets } = workspace
  const references = policy.storedSecrets
  const hasSecrets = isIntercepted || references !== undefined || policy.secrets.length + given.length > 0
  origin.predatesSecrets = !hasSecrets
  if (!hasSecrets && engine.usesHostSystem) return { replaced: [] }

  // A guest's connections leave through the host's network, so it trusts the same certificates as the host.
  const bundle = `${[...trustedCertificates(origin.env), ...(hasSecrets ? [secrets.authority.certificate] : [])].join('\n')}\n`
  const file = `certificates-${sha256(bundle).slice(0, 12)}.pem`
  await workingCopy.provide(file, () => bundle)
  for (const variable of BUNDLE_VARIABLES) env[variable] = `${INSIDE.directory}/${file}`
  // NODE_EXTRA_CA_CERTS slows down every start of Node, so it is set only when needed.
  if (!hasSecrets && !origin.env.NODE_EXTRA_CA_CERTS) delete env.NODE_EXTRA_CA_CERTS
  if (!hasSecrets) return { replaced: [] }

  const lease = await secrets.lease(policy.secrets, project.hostDirectory, origin.env, { given, references })
  Object.assign(origin, { lease, placeholders: lease.variables })
  // No variable may bring a real value in, whatever its name, and even if the policy passes it.
  const replaced = Object.keys(env).filter((variable) => lease.isIn(env[variable] ?? ''))
  for (const variable of replaced) env[variable] = PLACEHOLDER
  Object.assign(env, lease.variables)
  keepLease(workspace, workingCopy, lease, origin.env, env)
  return { lease, replaced }
}
