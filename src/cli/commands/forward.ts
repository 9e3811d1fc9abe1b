import type { Command } from 'commander'
import { PawlError } from '../../model/errors.ts'
import { cliIn, prose } from '../../model/hints.ts'
import { type Common, connection, flagFor, openWorkspace, subjectFor, workspaceVerb } from '../context.ts'
import { print, printJson, printList, say } from '../output.ts'

export function forward(program: Command): void {
  const command = workspaceVerb(
    program,
    'forward [port[:hostport]]',
    "open a workspace's port on your loopback, or list those that are",
  )
  command
    .option('--stop', 'close it again')
    .action(async (ports: string | undefined, options: Common & { stop?: boolean }) => {
      const [port, hostPort] = ports?.split(':').map(Number) ?? []
      const isValid =
        ports === undefined
          ? !options.stop
          : /^\d+(:\d+)?$/.test(ports) && port && Math.max(port, hostPort ?? 0) <= 65_535
      if (!isValid) command.error('give a port from 1 to 65535, as in `pawl forward 5173` or `pawl forward 5173:8080`')
      const workspace = await openWorkspace(options)
      const route = `/workspaces/${workspace.id}/forwards` as const
      if (port && !options.stop) {
        const made = await workspace.forward(port, { hostPort })
        if (options.json) return printJson(made)
        print(made.url)
        return say(
          `leads to port ${port} of ${workspace.name}, until \`pawl forward${flagFor(workspace)} --stop ${port}\``,
        )
      }
      const forwards = await (port ? connection().json(`DELETE ${route}/${port}`) : connection().json(`GET ${route}`))
      if (port && forwards.length === 0)
        throw new PawlError('not-found', `port ${port} is not forwarded`, {
          hint: prose`list those that are with ${cliIn(subjectFor(workspace))`forward`}`,
        })
      if (port && !options.json) return say(`closed ${forwards.map(({ url }) => url).join(', ')}`)
      printList(options, 'forwards', forwards, ['PORT', 'ON THE HOST'], (each) => [`${each.port}`, each.url])
    })
}
