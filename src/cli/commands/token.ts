import { text as readAll } from 'node:stream/consumers'
import { type Command, Option } from 'commander'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { ROLES, type Role } from '../../model/roles.ts'
import { abridge } from '../../model/units.ts'
import { toE2bKey } from '../../protocol/e2b-key.ts'
import { withGateway } from '../cluster.ts'
import { type Common, connection, dataVerb, inProject, openWorkspace, pawl } from '../context.ts'
import { colorsFor, print, printJson, printList, say } from '../output.ts'
import { repeated, seconds, wholeNumber } from '../values.ts'

type Options = Omit<Common, 'workspace'> & {
  workspace?: string[]
  tenant?: string
  role?: Role
  name?: string
  ttl?: number | 'never'
  own?: boolean
  cluster?: string
}

export function token(program: Command): void {
  const parent = program.command('token').description('identities for `pawl serve`')

  inProject(dataVerb(parent, 'create', 'print a new token'))
    .addOption(new Option('--role <role>', 'what it may do (default: agent)').choices(ROLES))
    .option(
      '-w, --workspace <name>',
      'it reaches only this workspace, and the forks that it makes; can be given again',
      repeated,
    )
    .addOption(
      new Option('--own', 'it gets a new tenant, and reaches only the workspaces that it makes').conflicts('workspace'),
    )
    .addOption(new Option('--tenant <name>', 'the tenant that it belongs to').conflicts(['workspace', 'own']))
    .option('--ttl <seconds>', 'how long it lasts, or `never` (default: 30 days)', (text) =>
      text === 'never' ? text : seconds(text),
    )
    .option('--name <name>', 'what steps call it')
    .addOption(
      new Option('--cluster <file>', "make it in this cluster's database, as for its first admin").conflicts(
        'workspace',
      ),
    )
    .action(async ({ workspace: names, tenant, role, name, ttl, own, cluster, ...common }: Options) => {
      const workspaces = own
        ? []
        : names && (await Promise.all(names.map((workspace) => openWorkspace({ ...common, workspace }))))
      const wanted = { tenant, role, name, ttlSeconds: ttl === 'never' ? null : ttl }
      const made = await (cluster === undefined
        ? pawl().tokens.create({ ...wanted, workspaces })
        : withGateway(({ createToken }) => createToken(cluster, { ...wanted, workspaces: own ? [] : undefined })))
      if (common.json) return printJson(made)
      print(made.token)
      say(
        colorsFor(2).dim(
          `token ${made.id}, ${made.role}, ${made.expiresAt ? `until ${made.expiresAt}` : 'with no end'}; it is not shown again`,
        ),
      )
    })

  parent
    .command('e2b')
    .description("read a token from stdin, and print it in the shape of E2B's API keys")
    .action(async () => {
      const given = process.stdin.isTTY ? '' : (await readAll(process.stdin)).trim()
      if (!/^(pawl|e2b)_[\w-]+$/.test(given))
        throw new PawlError('invalid', 'stdin holds no token', {
          hint: prose`pipe in what ${cli`token create`} prints`,
        })
      print(toE2bKey(given))
    })

  dataVerb(parent, 'ls', 'list those that last')
    .alias('list')
    .action(async (options: Common) => {
      const tokens = await pawl().tokens.list()
      const known = options.json ? [] : await connection().json('GET /overview')
      const nameOf = (id: number): string => known.find((each) => each.id === id)?.name ?? '(removed)'
      printList(
        options,
        'tokens',
        tokens,
        ['ID', 'NAME', 'TENANT', 'ROLE', 'EXPIRES', 'FROM', 'WORKSPACES'],
        (each) => [
          `${each.id}`,
          each.name,
          each.tenant,
          each.role,
          each.expiresAt ?? 'never',
          `${each.parent ?? ''}`,
          each.workspaces ? abridge(each.workspaces.map(nameOf)) || '(its own)' : '(all)',
        ],
      )
    })

  dataVerb(parent, 'revoke', 'end one at once, with its connections and the tokens that it handed out')
    .argument('<id>', 'its number', wholeNumber('a number from `pawl token ls`'))
    .action(async (id: number, options: Common) => {
      const ended = await pawl().tokens.revoke(id)
      if (options.json) printJson(ended)
      else say(`revoked ${abridge(ended.map((each) => `${each.name}#${each.id}`))}`)
    })
}
