// Installs the daemon as a systemd user service.
import { mkdirSync, writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { dirname, isAbsolute, join } from 'node:path'
import { packagePath, programPath } from '../model/programs.ts'
import type { Notice } from '../protocol/api.ts'
import { pawlHome } from '../protocol/home.ts'

/** The environment variables that the daemon needs, which are copied into the unit. None of them holds a secret. */
const CARRIED = ['PATH', 'LANG', 'TZ', 'XDG_CONFIG_HOME']

export async function installService(
  home: string,
  isRunning: boolean,
): Promise<{ file: string; enabled: boolean; notices: Notice[] }> {
  const [{ spawnSync }, { createHash }] = await Promise.all([import('node:child_process'), import('node:crypto')])
  const isUsual = home === pawlHome({ ...process.env, PAWL_HOME: '' })
  const name = isUsual ? 'pawl.service' : `pawl-${createHash('sha256').update(home).digest('hex').slice(0, 8)}.service`
  const configured = process.env.XDG_CONFIG_HOME
  const file = join(
    configured && isAbsolute(configured) ? configured : join(homedir(), '.config'),
    'systemd/user',
    name,
  )
  mkdirSync(dirname(file), { recursive: true })
  mkdirSync(home, { recursive: true, mode: 0o700 })
  writeFileSync(file, unit(home), { flush: true })

  const succeeds = (...command: [string, ...string[]]): boolean =>
    spawnSync(command[0], command.slice(1), { stdio: 'ignore' }).status === 0
  const enabled =
    succeeds('systemctl', '--user', 'daemon-reload') &&
    succeeds('systemctl', '--user', 'enable', ...(isRunning ? [] : ['--now']), name)
  const notices: Notice[] = !enabled
    ? [
        {
          code: 'service-not-enabled',
          message: 'no systemd user manager answered, so the service is not enabled',
          hint: `in a login session, run \`systemctl --user enable --now ${name}\``,
        },
      ]
    : [
        ...(isRunning
          ? [
              {
                code: 'still-running' as const,
                message: 'the daemon that runs now goes on until the next boot',
                hint: `hand over at once with \`pawl daemon stop && systemctl --user start ${name}\``,
              },
            ]
          : []),
        {
          code: 'service-not-enabled',
          message: 'a user service starts when you log in',
          hint: 'start it at boot with `loginctl enable-linger`',
        },
      ]
  return { file, enabled, notices }
}

function unit(home: string): string {
  const quoted = (text: string): string => JSON.stringify(text).replaceAll('%', '%%')
  const command = (...words: string[]): string => words.map((word) => quoted(word).replaceAll('$', '$$$$')).join(' ')
  const pawl = [process.execPath, packagePath('bin/pawl.cjs')]
  const variables = CARRIED.flatMap((name) =>
    process.env[name] ? `Environment=${quoted(`${name}=${process.env[name]}`)}\n` : [],
  )
  return `[Unit]
Description=pawl workspaces

[Service]
ExecStart=${command(process.execPath, programPath('daemon'), home)}
ExecReload=${command('/usr/bin/env', `PAWL_HOME=${home}`, ...pawl, 'daemon', 'restart')}
${variables.join('')}Restart=on-failure
# A reload waits for the commands that have a client attached.
TimeoutStartSec=120
# Workspaces outlast a crash of the daemon.
KillMode=process
# For \`resources\` in pawl.yaml.
Delegate=cpu memory

[Install]
WantedBy=default.target
`
}
