import type { Command } from 'commander'
import { type Common, withWorkspace, workspaceVerb } from '../context.ts'
import { printList } from '../output.ts'
import { shellWords } from '../summary.ts'

export function ps(program: Command): void {
  workspaceVerb(program, 'ps', "list the workspace's processes").action(async (options: Common) => {
    const processes = await withWorkspace(options, (workspace) => workspace.processes())
    printList(options, 'processes', processes, ['STEP', 'PID', 'PORTS', 'COMMAND'], (each) => [
      `${each.step}`,
      `${each.pid}`,
      each.ports.join(),
      shellWords(each.command),
    ])
  })
}
