import type { Command } from 'commander'
import { printable } from '../../model/text.ts'
import { type Common, withWorkspace, workspaceVerb } from '../context.ts'
import { printJson, write } from '../output.ts'

export function brief(program: Command): void {
  workspaceVerb(program, 'brief', 'print what a new session is told').action(async (options: Common) => {
    const briefing = await withWorkspace(options, (workspace) => workspace.briefing())
    if (options.json) printJson(briefing)
    else write(1, printable(briefing.text, '\n\t'))
  })
}
