import { type Command, Option } from 'commander'
import { type Common, openWorkspace, pathsOf, splitOperands, waitFor, workspaceVerb } from '../context.ts'
import { printJson } from '../output.ts'
import { openDiffTool, printPatch, printStat } from '../patches.ts'

type Options = Common & { tool?: boolean; stat?: boolean; nameOnly?: boolean }

export function diff(program: Command): void {
  workspaceVerb(
    program,
    'diff [operands...]',
    'print what is pending, or what differs between checkpoints or workspaces',
  )
    .usage('[options] [A[..B]] [-- path...]')
    .addOption(new Option('--tool', 'open it in `git difftool`').conflicts('json'))
    .addOption(new Option('--stat', 'only count the lines that each file gained and lost').conflicts('tool'))
    .addOption(new Option('--name-only', 'only name the files').conflicts(['tool', 'stat', 'json']))
    .action(async (_: string[], options: Options, command: Command) => {
      const [[range], paths] = splitOperands(command, 1)
      const [from, to, excess] = range?.split('..') ?? []
      if (from === '' || excess !== undefined) command.error('a range is `A` or `A..B`; paths go after `--`')
      const workspace = await openWorkspace(options)
      const query = { from, to: to || undefined, paths: pathsOf(options, workspace, paths) }
      if (options.json) printJson(await waitFor(options.stat ? workspace.diffStat(query) : workspace.changes(query)))
      else if (options.stat || options.nameOnly) await printStat(workspace, query, options.stat ? 'stat' : 'names')
      else await (options.tool ? openDiffTool : printPatch)(workspace, query)
    })
}
