import type { Command } from 'commander'
import { type Common, openWorkspace, workspaceVerb } from '../context.ts'
import { printJson } from '../output.ts'
import { sayStep } from '../summary.ts'

export function wait(program: Command): void {
  workspaceVerb(program, 'wait <step>', 'wait for a step to end, and exit as it did').action(
    async (reference: string, options: Common) => {
      const step = await (await openWorkspace(options)).wait(reference)
      if (options.json) printJson(step)
      else sayStep(step)
      process.exitCode = step.exitCode ?? (step.cutOff ? 125 : 0)
    },
  )
}
