// Tracks which project and workspace this invocation acts on, so that commands in its hints refer to the same ones.
import { resolve } from 'node:path'
import type { Hint, Subject } from '../model/hints.ts'
import { DEFAULT_WORKSPACE } from '../model/names.ts'
import { isWithin } from '../model/paths.ts'
import { render } from '../model/wording.ts'
import { ownDirectory } from './invocation.ts'

let project: Subject['project']
let workspace = DEFAULT_WORKSPACE

/** Sets the project and workspace for hints, before a verb runs. `usual` is the verb's workspace without `-w`. */
export function setSubject(options: { project?: string | false; workspace?: string }, usual: string | undefined): void {
  project = options.project === false ? null : options.project
  workspace = options.workspace ?? usual ?? DEFAULT_WORKSPACE
}

/** Points later hints at another workspace, such as one that the verb has just created. */
export function moveSubjectTo(made: { name: string }): void {
  workspace = made.name
}

/** Words the hints that `format` makes for another workspace, for a verb that works on several at once. */
export function aboutWorkspace<T>(other: { name: string }, format: () => T): T {
  const usual = workspace
  workspace = other.name
  try {
    return format()
  } finally {
    workspace = usual
  }
}

/**
 * Returns the project and workspace that a hint must name. `default` needs no `-w`, unless `$PAWL_WORKSPACE` names
 * another workspace.
 */
export function subject(name = workspace): Subject {
  const isImplied = name === DEFAULT_WORKSPACE && (process.env.PAWL_WORKSPACE || DEFAULT_WORKSPACE) === name
  return { project, workspace: isImplied ? undefined : name }
}

/**
 * Adds the project and workspace options to the command that would lift a denial. If the current directory is within
 * `--project`, the command is left alone: its path is relative to the current directory, and the option would change
 * that.
 */
export function addressRemedy(remedy: Hint): string {
  const isHere = typeof project === 'string' && isWithin(ownDirectory(), resolve(project))
  return render(remedy, 'terminal', isHere ? {} : subject())
}
