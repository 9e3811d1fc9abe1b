import { type Command, Option } from 'commander'
import { printable } from '../../model/text.ts'
import { formatBytes } from '../../model/units.ts'
import type { WorkspaceInfo } from '../../protocol/api.ts'
import { type Common, dataVerb, inProject, pawl, projectOf, waitFor } from '../context.ts'
import { printList } from '../output.ts'
import { tilde } from '../summary.ts'
import { pairs } from '../values.ts'

export function ls(program: Command): void {
  inProject(dataVerb(program, 'ls', "list the project's workspaces, with their sizes"))
    .alias('list')
    .option('-a, --all', 'those of every project')
    .option('--label <name=value>', 'only those with this label', pairs)
    .addOption(new Option('--removed', 'those that were removed, and until when each can come back').conflicts('label'))
    .action(async (options: Common & { all?: boolean; label?: Record<string, string>; removed?: boolean }) => {
      const among = options.all ? { all: true } : { project: projectOf(options) }
      if (options.removed) {
        const headings = ['NAME', 'STEP', 'REMOVED', 'UNDO UNTIL', 'PROJECT']
        return printList(options, 'removed workspaces', await pawl().workspaces.removed(among), headings, (each) => [
          `${each.name}@${each.id}`,
          `${each.step}`,
          each.removedAt,
          each.undoableUntil ?? '(no files)',
          sourceOf(each),
        ])
      }
      const workspaces = await waitFor(pawl().workspaces.list({ labels: options.label, ...among }))
      printList(
        options,
        'workspaces',
        workspaces,
        ['NAME', 'STATE', 'STEP', 'PENDING', 'SIZE', 'SNAPSHOT', 'PROJECT'],
        (each) => [
          each.name,
          each.state,
          `${each.step}`,
          each.ignored ? `${each.pending - each.ignored} (+${each.ignored} ignored)` : `${each.pending}`,
          formatBytes(each.size),
          formatBytes(each.snapshotSize),
          sourceOf(each),
        ],
      )
    })
}

function sourceOf({ project, git }: WorkspaceInfo): string {
  return git ? printable(git.url) : tilde(project ?? '(none)')
}
