import { type Command, Option } from 'commander'
import { type Common, reportMove, withWorkspace, workspaceVerb } from '../context.ts'

export function merge(program: Command): void {
  workspaceVerb(program, 'merge <name>', "bring another workspace's work into this one")
    .option('--markers', 'write text conflicts into the files')
    .addOption(new Option('--ours', 'at a conflict, keep this version').conflicts('theirs'))
    .option('--theirs', "at a conflict, take the other's")
    .action(async (name: string, options: Common & { markers?: boolean; ours?: boolean; theirs?: boolean }) => {
      const prefer = options.ours ? 'ours' : options.theirs ? 'theirs' : undefined
      const moved = await withWorkspace(options, (workspace) =>
        workspace.merge(name, { prefer, markers: options.markers }),
      )
      reportMove(options, moved, `${name} has nothing that this workspace lacks`)
    })
}
