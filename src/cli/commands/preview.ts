import { join } from 'node:path'
import { type Command, Option } from 'commander'
import type { DomainOptions } from '../../client/exposure.ts'
import { PREVIEW_AUTHORITY_FILE, trustSteps } from '../../model/certificate-trust.ts'
import { PawlError } from '../../model/errors.ts'
import { cliIn, prose } from '../../model/hints.ts'
import { shellWord } from '../../model/units.ts'
import { pawlHome } from '../../protocol/home.ts'
import { absolute, type Common, connection, openWorkspace, subjectFor, workspaceVerb } from '../context.ts'
import { colorsFor, print, printJson, printList, say, warn } from '../output.ts'
import { tilde } from '../summary.ts'
import { port as parsePort, seconds } from '../values.ts'

type Options = Common & DomainOptions & { public?: boolean; ttl?: number; stop?: boolean }

export function preview(program: Command): void {
  const command = naming(
    workspaceVerb(program, 'preview', 'print an HTTPS URL for a port, or list those that have one'),
  )
    .argument('[port]', 'in the workspace', parsePort)
    .option('--public', 'anyone who has the URL may open it')
    .addOption(
      new Option('--ttl <seconds>', 'how long the link lasts (default: an hour)')
        .argParser(seconds)
        .conflicts('public'),
    )
    .option('--stop', "close the port's previews, which voids their links")
    .addHelpText('after', trustHelp)
  command.action(async (port: number | undefined, options: Options) => {
    if (!port && (options.stop || options.public || options.domain))
      command.error('give a port, as in `pawl preview 3000`')
    const workspace = await openWorkspace(options)
    if (port && !options.stop) {
      const made = await workspace.previews.open(port, {
        ...domainOf(options),
        public: options.public,
        ttlSeconds: options.ttl,
      })
      if (options.json) printJson(made)
      else print(made.url)
      const trust =
        options.domain || connection().url
          ? ''
          : `; to end the browser's warning, trust ${tilde(join(connection().home, PREVIEW_AUTHORITY_FILE))} as \`pawl preview --help\` describes`
      if (!options.json) say(colorsFor(2).dim(`${made.public ? 'public' : `private, until ${made.expiresAt}`}${trust}`))
      return warn(...made.notices)
    }
    const previews = await (port ? workspace.previews.close(port) : workspace.previews.list())
    if (port && previews.length === 0)
      throw new PawlError('not-found', `port ${port} has no preview`, {
        hint: prose`list those that do with ${cliIn(subjectFor(workspace))`preview`}`,
      })
    if (port && !options.json) return say(`closed ${previews.map(({ url }) => url).join(', ')}`)
    printList(options, 'previews', previews, ['PORT', 'ACCESS', 'URL'], (each) => [
      `${each.port}`,
      each.public ? 'public' : 'private',
      each.url,
    ])
  })
}

function trustHelp(): string {
  const file = shellWord(join(pawlHome(), PREVIEW_AUTHORITY_FILE))
  return [
    `\nTo end a browser's warning, trust ${file}.`,
    'The first preview makes that file. It can vouch only for names below localhost.',
    ...trustSteps(file).map(({ client, how }) => `\n  ${client}:\n    ${how}`),
  ].join('\n')
}

/** Adds the domain and certificate options, for the verbs that create an HTTPS URL. */
export function naming(command: Command): Command {
  return command
    .option('--domain <name>', 'a name below this domain, and not below localhost')
    .option('--cert <file>', "the domain's certificate; it is remembered, as are the next two")
    .option('--key <file>', 'its private key')
    .option('--listen <host:port>', 'where the domain is served (default: the loopback)')
}

export function domainOf({ domain, cert, key, listen }: DomainOptions): DomainOptions {
  return { domain, cert: cert && absolute(cert), key: key && absolute(key), listen }
}
