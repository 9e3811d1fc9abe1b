import type { Command } from 'commander'
import { type Common, dataVerb, pawl, waitFor } from '../context.ts'
import { limitChangesIn, withLimitOptions } from '../limits.ts'
import { printJson, printList, say } from '../output.ts'
import { limitVerbs } from './tenant-limits.ts'

export function tenant(program: Command): void {
  const parent = program.command('tenant').description('customers of `pawl serve`, who share nothing')

  withLimitOptions(dataVerb(parent, 'create', 'make one'))
    .argument('<name>')
    .action(async (name: string, options: Common, command: Command) => {
      const made = await pawl().tenants.create(name, limitChangesIn(command))
      if (options.json) printJson(made)
      else say(`made the tenant ${name}`)
    })

  dataVerb(parent, 'ls', 'list them')
    .alias('list')
    .action(async (options: Common) => {
      const tenants = await pawl().tenants.list()
      printList(options, 'tenants', tenants, ['NAME', 'CREATED'], (each) => [
        each.isClosed ? `${each.name} (being removed)` : each.name,
        each.createdAt,
      ])
    })

  dataVerb(parent, 'allow-git', 'let it fetch from and push to private Git servers, and list those')
    .argument('<name>')
    .argument('[hosts...]', 'NAME, *.NAME or NAME:PORT')
    .option('--remove', 'no longer allow these')
    .action(async (name: string, hosts: string[], options: Common & { remove?: boolean }) => {
      const allowed = await pawl().tenants.allowGit(name, hosts, { remove: options.remove })
      printList(options, 'private Git servers', allowed, ['HOST'], (host) => [host])
    })

  dataVerb(parent, 'rm', 'stop and erase all that one has; this cannot be undone')
    .argument('<name>')
    .action(async (name: string, options: Common) => {
      await waitFor(pawl().tenants.remove(name))
      if (options.json) printJson({ removed: name })
      else say(`removed the tenant ${name}, with all that it had`)
    })

  limitVerbs(parent)
}
