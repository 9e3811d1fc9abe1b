import type { Command } from 'commander'
import { printable } from '../../model/text.ts'
import { abridge } from '../../model/units.ts'
import { type Common, type ConditionOptions, withConditions, withWorkspace, workspaceVerb } from '../context.ts'
import { printJson, say, warn } from '../output.ts'

export function commit(program: Command): void {
  withConditions(
    workspaceVerb(program, 'commit', "commit the workspace's changes to a branch, leaving your files alone"),
  )
    .option('-m, --message <text>', 'the commit message')
    .option('--branch <name>', 'the branch (default: pawl/<workspace>)')
    .option('--author <who>', "the author, as in 'Ada Lovelace <ada@example.com>'")
    .option('--push', 'push the branch afterwards')
    .action(
      async (
        options: Common & ConditionOptions & { message?: string; branch?: string; author?: string; push?: boolean },
      ) => {
        const { message, branch, author, push, require, approved } = options
        const made = await withWorkspace(options, (workspace) =>
          workspace.commit({ message, branch, author, push, require, approved }),
        )
        if (options.json) printJson(made)
        else if (made.commit)
          say(`committed ${made.commit.slice(0, 7)} to ${printable(made.branch)}${push ? ', and pushed it' : ''}`)
        else say('nothing to commit')
        warn(...made.notices)
        if (made.mixed.length > 0)
          warn({ message: `your own uncommitted edits could not be kept out of ${abridge(made.mixed, 50)}` })
      },
    )
}
