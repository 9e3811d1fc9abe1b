import { type Command, Option } from 'commander'
import type { Workspace } from '../../client/workspace.ts'
import { siblingsOf } from '../../protocol/forks.ts'
import { type Common, connection, openWorkspace, reportMove, waitFor, workspaceVerb } from '../context.ts'
import { warn } from '../output.ts'
import { removeAll } from './rm.ts'

interface Options extends Common {
  markers?: boolean
  ours?: boolean
  theirs?: boolean
  rmOthers?: boolean
}

export function merge(program: Command): void {
  workspaceVerb(program, 'merge <name>', "bring another workspace's work into this one")
    .option('--markers', 'write text conflicts into the files')
    .addOption(new Option('--ours', 'at a conflict, keep this version').conflicts('theirs'))
    .option('--theirs', "at a conflict, take the other's")
    .option('--rm-others', 'then remove the other forks that were made together with it')
    .action(async (name: string, options: Options) => {
      const prefer = options.ours ? 'ours' : options.theirs ? 'theirs' : undefined
      const workspace = await openWorkspace(options)
      const moved = await waitFor(workspace.merge(name, { prefer, markers: options.markers }))
      reportMove(options, moved, `${name} has nothing that this workspace lacks`)
      if (!options.rmOthers) return
      const losers = await madeTogetherWith(name, workspace)
      if (losers.length === 0) warn({ message: `there is no other fork that was made together with ${name}` })
      await removeAll(losers, { ...options, force: true })
    })
}

/** Names the forks that were made together with the fork `name`, apart from `target`, which has just merged it. */
async function madeTogetherWith(name: string, target: Workspace): Promise<string[]> {
  const all = await connection().json('GET /overview')
  const winner = all.find((each) => each.name === name && each.project === target.project)
  return (winner ? siblingsOf(winner, all) : []).flatMap((each) => (each.id === target.id ? [] : each.name))
}
