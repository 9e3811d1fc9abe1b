import type { Command } from 'commander'
import { printable } from '../../model/text.ts'
import { type Common, dataVerb, openWorkspace, pawl, waitFor, workspaceVerb } from '../context.ts'
import { print, printJson, printList, say, warn } from '../output.ts'
import { type GitFlags, gitFlags, gitSourceOf } from './create.ts'

export function template(program: Command): void {
  const parent = program.command('template').description('saved files and policy, from which workspaces start')

  gitFlags(
    workspaceVerb(parent, 'save', 'save a workspace as one, or replace it'),
    'save this Git repository instead, with its `setup:` done',
  )
    .argument('<name>')
    .option('--shared', 'let every tenant use it')
    .action(async (name: string, options: Common & GitFlags & { shared?: boolean }, verb: Command) => {
      const git = gitSourceOf(options)
      if (git && options.workspace !== undefined) verb.error('give -w or --git, and not both')
      const workspace = git ? undefined : await openWorkspace(options)
      const saved = await waitFor(pawl().templates.save(name, { workspace, git, shared: options.shared }))
      if (options.json) printJson(saved)
      else {
        const { webhook } = saved
        if (webhook) print((process.env.PAWL_URL ?? '').replace(/\/$/, '') + webhook.path, webhook.secret)
        say(
          `saved the template ${name}${webhook ? ', which a push to that webhook, signed with that secret, rebuilds' : ''}`,
        )
      }
      warn(...saved.notices)
    })

  dataVerb(parent, 'ls', 'list them')
    .alias('list')
    .action(async (options: Common) => {
      const templates = await pawl().templates.list()
      printList(options, 'templates', templates, ['NAME', 'SAVED', 'SHARED', 'SOURCE', 'BUILD'], (each) => [
        each.name,
        each.savedAt,
        each.shared ? 'yes' : '',
        printable([each.git?.url, each.git?.ref, each.git?.commit?.slice(0, 12)].filter(Boolean).join(' ')),
        each.building ? 'running' : each.problem ? 'failed' : '',
      ])
      if (options.json) return
      for (const { name, problem } of templates)
        if (problem) warn({ message: `the latest build of ${name} failed: ${problem}` })
    })

  dataVerb(parent, 'rm', 'remove one; its workspaces stay')
    .argument('<name>')
    .action(async (name: string, options: Common) => {
      await waitFor(pawl().templates.remove(name))
      if (options.json) printJson({ removed: name })
      else say(`removed the template ${name}`)
    })
}
