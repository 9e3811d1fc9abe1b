import { type Command, Option } from 'commander'
import type { Workspace } from '../../client/workspace.ts'
import { PawlError } from '../../model/errors.ts'
import { prose } from '../../model/hints.ts'
import { abridge } from '../../model/units.ts'
import type { Moved } from '../../protocol/api.ts'
import { removalOf, siblingsOf } from '../../protocol/forks.ts'
import { type Common, connection, openWorkspace, reportMove, subjectFor, waitFor, workspaceVerb } from '../context.ts'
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
      if (options.rmOthers) await removeOthers(name, workspace, moved, options)
    })
}

/** Removes the forks that were made together with the fork `name`, apart from `target`, which has just merged it. */
async function removeOthers(name: string, target: Workspace, { step }: Moved, options: Options): Promise<void> {
  const all = await connection().json('GET /overview')
  const winner = all.find((each) => each.name === name && each.project === target.project)
  const others = (winner ? siblingsOf(winner, all) : []).flatMap((each) => (each.id === target.id ? [] : each.name))
  if (!winner || others.length === 0)
    return warn({ message: `there is no other fork that was made together with ${name}` })
  // A winner with no work is most likely a mistyped number, and the others then have all the work there is.
  const { size } = await connection().json(`GET /workspaces/${winner.id}/attempt`)
  if (size?.files === 0 && !step?.git.length)
    throw new PawlError('refused', `kept ${abridge(others)}, because ${name} changed nothing in the project`, {
      hint: prose`merge another, or remove them with ${removalOf(others, subjectFor(target))}`,
    })
  await removeAll(others, { ...options, force: true })
}
