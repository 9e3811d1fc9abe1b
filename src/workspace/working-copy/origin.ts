// Where a step was started from.
import type { Lease } from '../../egress/index.ts'
import type { Env } from '../../model/programs.ts'
import type { Endpoint } from '../../policy/hosts.ts'

/**
 * The variables of a command that was started from outside the workspace. When one of its descendants asks for a
 * declared check, the check runs with these.
 */
export interface Starter {
  /** The environment that the command received. */
  env: Record<string, string>
  /** The variables of whoever started the command, without those that pawl added. */
  variables: Record<string, string>
}

/** The context in which a step was started, kept for deciding on its processes' requests. */
export interface Origin {
  /**
   * The environment on the host, before any variable was dropped. It names the proxy, the certificates and the SSH
   * agent to use.
   */
  env: Env
  /** The servers that the user's own settings name. Computed on first use. */
  own?: Endpoint[]
  /** The package registries that the user's settings name. Computed on first use. */
  registries?: Endpoint[]
  starter?: Starter | undefined
  /** The environment that the step's command got inside the workspace. */
  inside?: Record<string, string>
  /** The placeholder that the command got for each secret, by the secret's name. */
  placeholders?: Record<string, string> | undefined
  lease?: Lease | undefined
  /** The workspace had no secrets when the step started, so the step does not trust the daemon's authority. */
  predatesSecrets?: boolean | undefined
  /** Host patterns of the agent's model provider. They are allowed unless a rule names them. */
  provider?: string[] | undefined
  /** Host patterns that only a login from a workspace has chosen. A closed network asks about them. */
  unconfirmed?: string[] | undefined
}
