import type { Command } from 'commander'
import { type Common, withWorkspace, workspaceVerb } from '../context.ts'
import { printJson, say, warn } from '../output.ts'

export function checkpoint(program: Command): void {
  workspaceVerb(program, 'checkpoint <name>', 'name the present state, which then never expires')
    .option('-d, --delete', 'remove the name instead')
    .action(async (name: string, options: Common & { delete?: boolean }) => {
      const named = await withWorkspace(options, (workspace) => workspace.checkpoint(name, { delete: options.delete }))
      const moved = named.previous === undefined ? '' : ` (it was step ${named.previous})`
      const held = named.preserved?.processes ? ', with its memory' : ''
      if (options.json) printJson(named)
      else say(`${name} is ${options.delete ? 'no longer ' : ''}step ${named.step}${held}${moved}`)
      warn(...(named.notices ?? []))
    })
}
