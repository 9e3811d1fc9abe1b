import { isatty } from 'node:tty'
import type { Command } from 'commander'
import {
  type Common,
  connection,
  flagFor,
  inWorkspace,
  openWorkspace,
  waitFor,
  withWorkspace,
  workspaceVerb,
} from '../context.ts'
import { print, printJson, printList, say, warn } from '../output.ts'
import { terminalSize } from '../run/stdio.ts'
import { surroundings } from '../run/surroundings.ts'
import { view } from '../run/viewer.ts'
import { shellWords } from '../summary.ts'
import { wholeNumber } from '../values.ts'

const extent = wholeNumber('a number from 2 to 1000', 2, 1000)

export function term(program: Command): void {
  const parent = program.command('term').description('terminals that live in the workspace, whoever is attached')

  workspaceVerb(parent, 'open <name> [command...]', 'open one, by default with your shell, and return')
    .usage('[options] <name> [-- command...]')
    .option('--rows <n>', 'its height', extent)
    .option('--columns <n>', 'its width', extent)
    .option('--no-setup', 'without `setup:` and `services:`')
    .action(
      async (
        name: string,
        command: string[],
        options: Common & { rows?: number; columns?: number; setup: boolean },
      ) => {
        const workspace = await openWorkspace(options)
        const own = isatty(1) ? terminalSize() : undefined
        const { rows = own?.rows || undefined, columns = own?.columns || undefined } = options
        const body = {
          name,
          command: command.length > 0 ? command : undefined,
          rows,
          columns,
          bare: !options.setup,
          ...surroundings(workspace),
        }
        const opened = await waitFor(connection().json(`POST /workspaces/${workspace.id}/terminals`, body))
        if (options.json) printJson(opened)
        else say(`opened ${name} as step ${opened.step}.  pawl term attach${flagFor(workspace)} ${name}`)
        warn(...opened.notices)
      },
    )

  inWorkspace(parent.command('attach <name>').description('use one from this terminal; Ctrl-] detaches'))
    .option('--read-only', 'pass no keys to it')
    .action(async (name: string, options: Common & { readOnly?: boolean }) => {
      process.exitCode = await view(
        await withWorkspace(options, (workspace) => workspace.terminals.get(name).attach()),
        !options.readOnly,
      )
    })

  inWorkspace(parent.command('send <name> <text>').description('type the text, and Enter'))
    .option('--no-enter', 'only the text')
    .action((name: string, text: string, options: Common & { enter: boolean }) =>
      withWorkspace(options, (workspace) => workspace.terminals.get(name).write(options.enter ? `${text}\r` : text)),
    )

  workspaceVerb(parent, 'screen <name>', 'print what one shows').action(async (name: string, options: Common) => {
    const screen = await withWorkspace(options, (workspace) => workspace.terminals.get(name).screen())
    if (options.json) printJson(screen)
    else print(screen.text)
  })

  workspaceVerb(parent, 'resize <name>', 'set its size')
    .argument('<columns>', 'its width', extent)
    .argument('<rows>', 'its height', extent)
    .action(async (name: string, columns: number, rows: number, options: Common) => {
      await withWorkspace(options, (workspace) => workspace.terminals.get(name).resize({ rows, columns }))
      if (options.json) printJson({ name, rows, columns })
    })

  workspaceVerb(parent, 'close <name>', 'end its processes').action(async (name: string, options: Common) => {
    await withWorkspace(options, (workspace) => workspace.terminals.get(name).close())
    if (options.json) printJson({ closed: name })
    else say(`closed ${name}`)
  })

  workspaceVerb(parent, 'ls', 'list them')
    .alias('list')
    .action(async (options: Common) => {
      const terminals = await withWorkspace(options, (workspace) => workspace.terminals.list())
      printList(options, 'terminals', terminals, ['NAME', 'STEP', 'SIZE', 'CLIENTS', 'STATE', 'COMMAND'], (each) => [
        each.name,
        `${each.step}`,
        `${each.columns}x${each.rows}`,
        `${each.clients}`,
        each.exitCode === undefined ? 'open' : `exit ${each.exitCode}`,
        shellWords(each.command),
      ])
    })
}
