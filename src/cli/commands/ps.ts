import type { Command } from 'commander'
import { type Common, withWorkspace, workspaceVerb } from '../context.ts'
import { print, printJson, say, table } from '../output.ts'
import { shellWords } from '../summary.ts'

export function ps(program: Command): void {
  workspaceVerb(program, 'ps', "list the workspace's processes").action(async (options: Common) => {
    const processes = await withWorkspace(options, (workspace) => workspace.processes())
    if (options.json) return printJson(processes)
    if (processes.length === 0) return say('no processes')
    print(
      ...table([
        ['STEP', 'PID', 'PORTS', 'COMMAND'],
        ...processes.map(({ step, pid, ports, command }) => [`${step}`, `${pid}`, ports.join(), shellWords(command)]),
      ]),
    )
  })
}
