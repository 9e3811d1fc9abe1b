import type { Command } from 'commander'
import { printable } from '../../model/text.ts'
import { abridge } from '../../model/units.ts'
import { type Common, withWorkspace, workspaceVerb } from '../context.ts'
import { printJson, printList, say, warn } from '../output.ts'

const VERDICTS = {
  accept: 'let it be served, applied and committed',
  reject: "delete it, or go back to the user's version, as a step",
}

export function memory(program: Command): void {
  const parent = program.command('memory').description('review the memory that waits in quarantine')

  workspaceVerb(parent, 'ls [path]', 'list what waits, and why')
    .alias('list')
    .option('--all', 'also what is served or superseded')
    .action(async (path = '', options: Common & { all?: boolean }) => {
      const notes = (await withWorkspace(options, (workspace) => workspace.notes.list())).filter(
        (each) =>
          each.path.includes(path) && (options.all || each.status === 'withheld' || each.status === 'unreviewed'),
      )
      printList(
        options,
        options.all ? 'memory' : 'memory waits for review',
        notes,
        ['PATH', 'STATUS', 'WHY', 'BEGINS'],
        (each) => [each.path, each.status, each.reason ?? '', each.summary].map((cell) => printable(cell)),
      )
    })

  for (const verdict of ['accept', 'reject'] as const)
    workspaceVerb(parent, `${verdict} [paths...]`, `${VERDICTS[verdict]}; with no path, all that waits`).action(
      async (paths: string[], options: Common) => {
        const done = await withWorkspace(options, (workspace) => workspace.notes[verdict](...paths))
        if (options.json) printJson(done)
        else
          say(
            done.paths.length > 0 ? `${verdict}ed ${printable(abridge(done.paths, 20))}` : 'no memory waits for review',
          )
        warn(...done.notices)
      },
    )
}
