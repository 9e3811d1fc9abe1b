import type { Command } from 'commander'
import { type Common, dataVerb, pawl } from '../context.ts'
import { printJson, printList, say } from '../output.ts'

export function tenant(program: Command): void {
  const parent = program.command('tenant').description('customers of `pawl serve`, who share nothing')

  dataVerb(parent, 'create', 'make one')
    .argument('<name>')
    .action(async (name: string, options: Common) => {
      const made = await pawl().tenants.create(name)
      if (options.json) printJson(made)
      else say(`made the tenant ${name}`)
    })

  dataVerb(parent, 'ls', 'list them')
    .alias('list')
    .action(async (options: Common) => {
      const tenants = await pawl().tenants.list()
      printList(options, 'tenants', tenants, ['NAME', 'CREATED'], (each) => [each.name, each.createdAt])
    })
}
