// What a command finds around it: its variables, its placeholders, and pawl itself.
import { existsSync, readFileSync } from 'node:fs'
import { BUNDLE_VARIABLES, trustedCertificates } from '../egress/certificates.ts'
import { type Lease, localAuthority } from '../egress/secrets.ts'
import { toText } from '../model/paths.ts'
import { packagePath } from '../model/programs.ts'
import { shellWord } from '../model/units.ts'
import { screenEnvironment } from '../policy/environment.ts'
import type { RunRequest } from '../protocol/api.ts'
import { INSIDE } from '../protocol/home.ts'
import { sha256 } from '../tree/content.ts'
import type { Machine } from './machine.ts'
import { toolSettings } from './tool-settings.ts'
import type { Workspace } from './workspace.ts'

export interface Surroundings {
  env: Record<string, string>
  dropped: string[]
  lease?: Lease
}

/** For a command from outside. One that an agent starts has been through this already. */
export async function surround(workspace: Workspace, machine: Machine, request: RunRequest): Promise<Surroundings> {
  const { policy, project, store, name } = workspace
  const given = request.env
  await Promise.all([
    machine.provide('cli.cjs', () => readFileSync(packagePath('dist/cli.cjs'))),
    machine.provide(
      'bin/pawl',
      () => `#!/bin/sh\nexec ${shellWord(process.execPath)} ${INSIDE.directory}/cli.cjs "$@"\n`,
    ),
    machine.provide('about.json', () => JSON.stringify({ home: store.home, workspace: name })),
  ])
  const { env, dropped } = screenEnvironment({ ...toolSettings(project.root), ...given }, [
    ...policy.pass,
    ...(request.pass ?? []),
  ])
  if (given.SSH_AUTH_SOCK) env.SSH_AUTH_SOCK = INSIDE['ssh-agent']
  // An installed pawl knows when it is inside a workspace, so PATH can mostly stay as it is.
  if (
    env.PATH &&
    !env.PATH.split(':').some((directory) => directory.startsWith('/') && existsSync(`${directory}/pawl`))
  )
    env.PATH += `:${INSIDE.bin}`
  if (policy.secrets.length === 0) return { env, dropped }

  const bundle = `${[...trustedCertificates(given), localAuthority().certificate].join('\n')}\n`
  const file = `certificates-${sha256(bundle).slice(0, 12)}.pem`
  await machine.provide(file, () => bundle)
  for (const variable of BUNDLE_VARIABLES) env[variable] = `${INSIDE.directory}/${file}`
  const lease = await workspace.secrets.lease(policy.secrets, toText(project.root), given)
  // Whatever it is called, and even if it is passed, no variable brings a real value in.
  const leaking = Object.keys(env).filter((variable) => lease.isIn(env[variable] ?? ''))
  for (const variable of leaking) delete env[variable]
  const gone = [...new Set([...dropped, ...leaking])].filter((variable) => !(variable in lease.variables))
  return { env: { ...env, ...lease.variables }, dropped: gone.sort(), lease }
}
