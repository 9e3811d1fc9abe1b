import type { Command } from 'commander'
import { type Common, reportMove, withWorkspace, workspaceVerb } from '../context.ts'

export function promote(program: Command): void {
  workspaceVerb(program, 'promote <path>', 'move an artifact from .agent/wip/ to done/, if its check passes')
    .requiredOption('--check <shell>', 'a line, which finds it at $PAWL_ARTIFACT, or the name of a check in pawl.yaml')
    .action(async (path: string, options: Common & { check: string }) =>
      reportMove(
        options,
        await withWorkspace(options, (workspace) => workspace.notes.promote(path, options)),
        'nothing changed',
      ),
    )
}
