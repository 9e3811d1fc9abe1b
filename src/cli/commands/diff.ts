import { type Command, Option } from 'commander'
import { type Common, openWorkspace, pathsOf, splitOperands, waitFor, workspaceVerb } from '../context.ts'
import { printJson } from '../output.ts'
import { openDiffTool, printPatch } from '../patches.ts'

export function diff(program: Command): void {
  workspaceVerb(
    program,
    'diff [operands...]',
    'print what is pending, or what differs between checkpoints or workspaces',
  )
    .usage('[options] [A[..B]] [-- path...]')
    .addOption(new Option('--tool', 'open it in `git difftool`').conflicts('json'))
    .action(async (_: string[], options: Common & { tool?: boolean }, command: Command) => {
      const [[range], paths] = splitOperands(command, 1)
      const [from, to, excess] = range?.split('..') ?? []
      if (from === '' || excess !== undefined) command.error('a range is `A` or `A..B`; paths go after `--`')
      const query = { from, to: to || undefined, paths: pathsOf(options, paths) }
      const workspace = await openWorkspace(options)
      if (options.json) printJson(await waitFor(workspace.changes(query)))
      else await (options.tool ? openDiffTool : printPatch)(workspace, query)
    })
}
