// Carries the fact that `setup:` is done to a workspace of another project, as a template does.
import type { Event } from '../../evidence/index.ts'
import type { Project } from '../../sources/index.ts'
import type { Catalog } from '../../store/index.ts'
import { sha256 } from '../../tree/content.ts'
import type { Key } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { readResult, resultsFor, storeResult } from './results.ts'

export interface FinishedSetup {
  /** The digests of its commands and of the files that it read. */
  commands: string
  inputs: string
  /** The files that it read. Null if nothing can bring in other versions of them. */
  keys: Key[] | null
}

export function finishedSetup({ log, store, project }: Workspace): FinishedSetup | undefined {
  const done = log.standing('prepared').at(-1)
  if (!done) return undefined
  const followsRemote = project.snapshot && !project.source.directory
  const keys = (followsRemote && readResult(store.catalog, done.setup)?.inputs.keys) || null
  return { commands: done.commands, inputs: keys ? done.inputs : '', keys }
}

/** Returns the event that tells a new workspace of `project` that its setup is done. */
export function eventForSetup(catalog: Catalog, project: Project, { commands, inputs, keys }: FinishedSetup): Event {
  const recipe = sha256(JSON.stringify(keys))
  const setup =
    resultsFor(catalog, project, recipe)[0]?.id ??
    storeResult(catalog, project, recipe, { inputs: { keys, listed: [], host: [] } })
  return { type: 'prepared', setup, commands, inputs }
}
