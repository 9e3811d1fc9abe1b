import { existsSync, readFileSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import type { Command } from 'commander'
import { obstacle } from '../../client/local.ts'
import { PawlError, tolerate } from '../../model/errors.ts'
import { programPath } from '../../model/programs.ts'
import type { DaemonInfo } from '../../protocol/api.ts'
import { daemonSocket } from '../../protocol/home.ts'
import { SUPERVISOR_PROTOCOL } from '../../protocol/supervisor.ts'
import { type Common, connection, dataVerb, waitFor } from '../context.ts'
import { EXIT } from '../exit.ts'
import { print, printJson, say, warn } from '../output.ts'
import { tilde } from '../summary.ts'
import { installService } from '../user-service.ts'
import { wholeNumber } from '../values.ts'

const EXIT_WAIT = { tries: 100, ms: 10 }
const RESTART_WAIT_SECONDS = 30

export function daemon(program: Command): void {
  const parent = program
    .command('daemon')
    .description('start, restart, stop or ask after the daemon, which otherwise starts on demand')
  const ask = (): Promise<DaemonInfo> => connection().json('GET /daemon')
  const report = (options: Common, info: DaemonInfo | undefined, to: typeof print): void =>
    options.json
      ? printJson({ running: info !== undefined, pid: null, ...info })
      : to(info ? `running, pid ${info.pid}` : 'not running')

  dataVerb(parent, 'start', 'start it').action(async (options: Common) => report(options, await ask(), say))
  dataVerb(parent, 'status', 'say whether it runs').action(async (options: Common) =>
    report(options, (await connection().isUp()) ? await ask() : undefined, print),
  )
  dataVerb(parent, 'install', 'make it a systemd user service, so that triggers and previews outlast a reboot').action(
    async (options: Common) => {
      if (connection().url || connection().inside)
        throw new PawlError('refused', 'a service can only be installed on the host itself')
      // Without this, macOS and Windows would get a unit that nothing starts.
      const refusal = process.platform !== 'linux' && obstacle(process.platform, process.arch, () => '')
      if (refusal) throw refusal
      const installed = await installService(connection().home, await connection().isUp())
      if (options.json) printJson(installed)
      else say(`wrote ${tilde(installed.file)}${installed.enabled ? ', and enabled it' : ''}`)
      warn(...installed.notices)
    },
  )
  dataVerb(parent, 'restart', 'replace it with the installed build, as after an upgrade; commands keep running')
    .option(
      '--wait <seconds>',
      `the longest wait for commands that have a client attached (default: ${RESTART_WAIT_SECONDS})`,
      wholeNumber('a number of seconds, up to 86400', 0, 86_400),
    )
    .action(async (options: Common & { wait?: number }) => {
      const build = { node: process.execPath, program: programPath('daemon'), supervisorProtocol: SUPERVISOR_PROTOCOL }
      const waitSeconds = options.wait ?? RESTART_WAIT_SECONDS
      if (await connection().isUp()) await waitFor(connection().json('POST /daemon/restart', { ...build, waitSeconds }))
      report(options, await connection().patiently(ask), say)
    })
  dataVerb(parent, 'stop', 'stop it, and every workspace; virtual machines hibernate').action(
    async (options: Common) => {
      // After a crash, supervisors may still be running, and only a new daemon can find and stop them.
      if ((await connection().isUp()) || leftUnclean(connection().home)) {
        const { pid } = await ask()
        const stopped = await waitFor(connection().json('POST /daemon/stop'))
        warn(...(stopped?.notices ?? []))
        if (stopped?.notices?.length) process.exitCode = EXIT.failed
        const lingers = (): boolean =>
          !connection().url && Boolean(tolerate(['ENOENT', 'ESRCH'], () => readFileSync(`/proc/${pid}/cmdline`).length))
        for (let tries = 0; tries < EXIT_WAIT.tries && lingers(); tries++) await setTimeout(EXIT_WAIT.ms)
        if (!options.json) return say(process.exitCode ? 'stopped the daemon' : 'stopped the daemon and its workspaces')
      }
      report(options, undefined, say)
    },
  )
}

/** Whether the daemon's socket file exists. If no daemon is running, that means that the last one crashed. */
export function leftUnclean(home: string): boolean {
  return existsSync(daemonSocket(home))
}
