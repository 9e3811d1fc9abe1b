import type { Command } from 'commander'
import type { Evidence } from '../../client/evidence.ts'
import { Workspace } from '../../client/workspace.ts'
import { PawlError } from '../../model/errors.ts'
import { cliIn, joinHints, prose } from '../../model/hints.ts'
import { DEFAULT_WORKSPACE } from '../../model/names.ts'
import { sourceOf } from '../../model/wording.ts'
import type { RemovedWorkspace } from '../../protocol/record.ts'
import {
  type Common,
  connection,
  openWorkspace,
  pawl,
  projectOf,
  reportMove,
  usualWorkspace,
  waitFor,
  withWorkspace,
  workspaceVerb,
} from '../context.ts'
import { printJson, say, warn } from '../output.ts'

export function undo(program: Command): void {
  workspaceVerb(program, 'undo [step]', 'take back one step, by default the latest that changed anything, or a removal')
    .option('--turn', 'take back all that an agent did since its last prompt')
    .action(async (step: string | undefined, options: Common & { turn?: boolean }, verb: Command) => {
      if (options.turn && step !== undefined)
        verb.error("--turn takes no step; to undo an earlier turn, name its prompt's step alone")
      if (options.turn)
        return reportMove(options, await withWorkspace(options, (each) => each.undo({ turn: true })), 'nothing to undo')
      const found = await (step === undefined ? findMeant(options) : openWorkspace(options))
      if (!(found instanceof Workspace)) return bringBack(found, options)
      try {
        reportMove(options, await waitFor(found.undo(step)), 'nothing to undo')
      } catch (error) {
        const isRefused = step === undefined && error instanceof PawlError && error.code === 'refused'
        const earlier = isRefused ? await removedNamesake(found, options) : undefined
        if (!isRefused || !earlier) throw error
        // Any verb creates a new `default`. If that one is still unused, the user means the `default` that was removed.
        const isUnused = found.name === DEFAULT_WORKSPACE && (await found.log()).length === 0
        if (isUnused && earlier.step > 0) return bringBack(earlier, options)
        const comeBack = prose`${cliIn({ workspace: `${earlier.name}@${earlier.id}` })`undo`} brings back the ${earlier.name} that was removed`
        throw new PawlError(error.code, sourceOf(error, 'message'), {
          hint: joinHints([sourceOf(error, 'hint'), comeBack], '; '),
        })
      }
    })
}

/** Finds the workspace that the options name, or else the last removed workspace that had the name. */
async function findMeant(options: Common): Promise<Evidence> {
  const name = options.workspace ?? usualWorkspace()
  // Without a name, a server knows which workspace the token is for.
  if (name === undefined && connection().url) return openWorkspace(options)
  return waitFor(pawl().workspaces.evidence(name ?? DEFAULT_WORKSPACE, { project: projectOf(options) }))
}

/** The last removed workspace of the same name that can still come back. */
async function removedNamesake({ name }: Workspace, options: Common): Promise<RemovedWorkspace | undefined> {
  const removed = await pawl().workspaces.removed({ project: projectOf(options) })
  return removed
    .filter((each) => each.name === name && each.undoableUntil)
    .sort((a, b) => Date.parse(a.removedAt) - Date.parse(b.removedAt))
    .at(-1)
}

async function bringBack(removed: { id: number }, options: Common): Promise<void> {
  const { name, id, notices } = await waitFor(pawl().workspaces.undoRemoval(removed))
  if (options.json) printJson({ broughtBack: name, id, notices })
  else say(`brought back the workspace ${name}, with its files and history`)
  warn(...notices)
}
