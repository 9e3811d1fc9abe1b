import type { Command } from 'commander'
import { abridge } from '../../model/units.ts'
import { type Common, flagFor, openWorkspace, waitFor, workspaceVerb } from '../context.ts'
import { printJson, say, warn } from '../output.ts'
import { preservedWords } from '../summary.ts'
import { wholeNumber } from '../values.ts'
import { type WorkspaceFlags, workspaceFlags, workspaceOptionsOf } from './create.ts'

export function fork(program: Command): void {
  workspaceFlags(workspaceVerb(program, 'fork <name>', 'branch the workspace into a new one'))
    .option('--at <checkpoint>', 'as it was then')
    .option('-n, --count <n>', 'make NAME-1 to NAME-N', wholeNumber('a number from 1 on'))
    .option('--files', "without a virtual machine's memory")
    .action(
      async (name: string, options: Common & WorkspaceFlags & { at?: string; count?: number; files?: boolean }) => {
        const { at, count } = options
        const parent = await openWorkspace(options)
        const forks = await waitFor(
          parent.fork({ name, at, count, filesOnly: options.files, ...workspaceOptionsOf(options) }),
        )
        const [first] = forks
        const { forkedFrom, preserved } = first
        if (options.json) printJson(forks)
        else
          say(
            `forked ${forkedFrom?.name} at ${forkedFrom?.step} into ${abridge(forks.map((each) => each.name))}: ${preserved && preservedWords(preserved)}`,
            `pawl run${flagFor(first)} -- COMMAND · pawl merge${flagFor(parent)} ${first.name}`,
          )
        warn(
          ...new Map(
            forks.flatMap(({ notices }) => notices.map((notice) => [notice.message, notice] as const)),
          ).values(),
        )
      },
    )
}
