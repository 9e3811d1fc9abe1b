import type { Command } from 'commander'
import { Workspace } from '../../client/workspace.ts'
import { toPawlError } from '../../model/errors.ts'
import { cliIn } from '../../model/hints.ts'
import { DEFAULT_WORKSPACE } from '../../model/names.ts'
import { render } from '../../model/wording.ts'
import type { Removal } from '../../protocol/record.ts'
import { type Common, dataVerb, inProject, pawl, projectOf, waitFor } from '../context.ts'
import { EXIT } from '../exit.ts'
import { moveSubjectTo, subject } from '../hints.ts'
import { printJson, say, warn } from '../output.ts'

interface Options extends Common {
  force?: boolean
  forget?: boolean
}

export function rm(program: Command): void {
  inProject(dataVerb(program, 'rm <names...>', 'remove workspaces; `undo -w NAME` brings one back for 7 days'))
    .option('-f, --force', 'even if it has work that exists nowhere else')
    .option('--forget', 'erase its files and evidence at once, also after it was removed')
    .action(async (given: string[], options: Options) => {
      const removed = await removeAll([...new Set(given)], options)
      if (options.json && removed.length > 0) printJson(given.length === 1 ? removed[0] : removed)
    })
}

/** Removes the workspaces, and says how to bring each back. As with rm(1), one failure does not stop the others. */
export async function removeAll(
  names: string[],
  options: Options,
): Promise<{ removed: string; undoableUntil?: string | undefined }[]> {
  const removed = []
  for (const name of names) {
    moveSubjectTo({ name })
    try {
      const { undoableUntil, notices, id } = await waitFor(remove(name, options))
      removed.push({ removed: name, undoableUntil })
      if (!options.json) say(describe(name, id, undoableUntil, options))
      warn(...notices)
    } catch (error) {
      warn(toPawlError(error))
      process.exitCode = EXIT.failed
    }
  }
  return removed
}

async function remove(name: string, options: Options): Promise<Removal & { id: number }> {
  const { force, forget } = options
  const { workspaces } = pawl()
  const where = { project: projectOf(options) }
  const found = await (forget ? workspaces.evidence(name, where) : workspaces.get(name, where))
  if (found instanceof Workspace) return { ...(await found.remove({ force, forget })), id: found.id }
  await workspaces.forget(found)
  return { notices: [], id: found.id }
}

function describe(name: string, id: number, undoableUntil: string | undefined, options: Options): string {
  if (!undoableUntil) return `removed ${name}${options.forget ? ', with its files and evidence' : ''}`
  // Name `default` by its id. The next command creates a new `default`, and the bare name would then undo a step of
  // that one.
  const undo = cliIn({ workspace: name === DEFAULT_WORKSPACE ? `${name}@${id}` : name })`undo`
  return `removed ${name}.  ${render(undo, 'terminal', subject())} brings it back until ${undoableUntil.slice(0, 10)}`
}
