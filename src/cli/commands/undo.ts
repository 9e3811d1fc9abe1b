import type { Command } from 'commander'
import { type Common, reportMove, withWorkspace, workspaceVerb } from '../context.ts'

export function undo(program: Command): void {
  workspaceVerb(program, 'undo [step]', 'take back one step, by default the latest that changed anything').action(
    async (step: string | undefined, options: Common) => {
      const moved = await withWorkspace(options, (workspace) => workspace.undo(step))
      reportMove(options, moved, 'nothing to undo')
    },
  )
}
