// Locates pawl's own programs, and prepares the environment that they start with.
import { fileURLToPath } from 'node:url'

/** Programs and threads that are started by path. The build puts them all in one directory. */
export type Program =
  | 'cli'
  | 'daemon'
  | 'server'
  | 'supervisor'
  | 'guest'
  | 'keeper'
  | 'tracer'
  | 'copier'
  | 'walker'
  | 'reader'
  | 'sql'
  | 'aws'
  | 'worker-server'
  | 'watchdog'

export function programPath(program: Program): string {
  return packagePath(`dist/${program}.cjs`)
}

export function packagePath(relative: string): string {
  return fileURLToPath(new URL(`../${relative}`, import.meta.url))
}

/**
 * Removes Node's settings from the environment of pawl's own processes. `NODE_OPTIONS` is meant for the user's
 * programs, and extra CA certificates triple the start-up time.
 */
export function withoutNodeSettings(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const { NODE_OPTIONS: _options, NODE_EXTRA_CA_CERTS: _certificates, ...rest } = env
  return rest
}

/** V8 flags that compile code at once. A step runs much code a few times each, so waiting for hot code is slower. */
export const EAGER_COMPILING = '--always-sparkplug --no-lazy-feedback-allocation'

export function definedOnly(env: NodeJS.ProcessEnv): Record<string, string> {
  return Object.fromEntries(Object.entries(env).filter((entry): entry is [string, string] => entry[1] !== undefined))
}

export type Env = Record<string, string | undefined>
