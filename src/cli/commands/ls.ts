import type { Command } from 'commander'
import { formatBytes } from '../../model/units.ts'
import { type Common, dataVerb, inProject, pawl, projectOf, waitFor } from '../context.ts'
import { print, printJson, say, table } from '../output.ts'
import { tilde } from '../summary.ts'
import { pairs } from '../values.ts'

export function ls(program: Command): void {
  inProject(dataVerb(program, 'ls', "list the project's workspaces, with their sizes"))
    .alias('list')
    .option('-a, --all', 'those of every project')
    .option('--label <name=value>', 'only those with this label', pairs)
    .action(async (options: Common & { all?: boolean; label?: Record<string, string> }) => {
      const workspaces = await waitFor(
        pawl().workspaces.list({
          labels: options.label,
          ...(options.all ? { all: true } : { project: projectOf(options) }),
        }),
      )
      if (options.json) return printJson(workspaces)
      if (workspaces.length === 0) return say('no workspaces')
      const rows = workspaces.map((each) => [
        ...[
          each.name,
          each.state,
          String(each.step),
          String(each.pending),
          formatBytes(each.size),
          formatBytes(each.snapshotSize),
        ],
        tilde(each.project ?? '(none)'),
      ])
      print(...table([['NAME', 'STATE', 'STEP', 'PENDING', 'SIZE', 'SNAPSHOT', 'PROJECT'], ...rows]))
    })
}
