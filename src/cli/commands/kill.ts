import type { Command } from 'commander'
import { type Common, withWorkspace, workspaceVerb } from '../context.ts'
import { printJson, say } from '../output.ts'

export function kill(program: Command): void {
  workspaceVerb(program, 'kill <step>', "end a step's processes").action(async (step: string, options: Common) => {
    await withWorkspace(options, (workspace) => workspace.kill(step))
    if (options.json) printJson({ killed: step })
    else say(`ended the processes of step ${step}`)
  })
}
