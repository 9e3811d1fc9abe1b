import type { Command } from 'commander'
import { absolute, type Common, connection, dataVerb, hostProjectOf, inProject, waitFor } from '../context.ts'
import { printJson, say } from '../output.ts'
import { tilde } from '../summary.ts'

export function relink(program: Command): void {
  inProject(
    dataVerb(program, 'relink [old-dir]', 'bring the workspaces along after the project was moved here'),
  ).action(async (from: string | undefined, options: Common) => {
    const body = { project: hostProjectOf(options), from: from && absolute(from) }
    const moved = await waitFor(connection().json('POST /relink', body))
    if (options.json) printJson(moved)
    else say(`the workspaces of ${tilde(moved.from)} now belong to ${tilde(moved.to)}`)
  })
}
