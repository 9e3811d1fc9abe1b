// Which project and workspace this invocation is about, so that the commands in its hints mean the same ones.
import { resolve } from 'node:path'
import { addressCommand, type Subject } from '../model/hints.ts'
import { DEFAULT_WORKSPACE } from '../model/names.ts'
import { isWithin } from '../model/paths.ts'
import { ownDirectory } from './invocation.ts'

let project: Subject['project']
let workspace = DEFAULT_WORKSPACE

/** Call before a verb acts. `usual` is the workspace that it acts on without `-w`. */
export function setSubject(options: { project?: string | false; workspace?: string }, usual: string | undefined): void {
  project = options.project === false ? null : options.project
  workspace = options.workspace ?? usual ?? DEFAULT_WORKSPACE
}

/** For a verb that goes on in a workspace which it has made. */
export function moveSubjectTo(made: { name: string }): void {
  workspace = made.name
}

/** `default` needs no `-w`, unless `$PAWL_WORKSPACE` names another. */
export function subject(name = workspace): Subject {
  const isImplied = name === DEFAULT_WORKSPACE && (process.env.PAWL_WORKSPACE || DEFAULT_WORKSPACE) === name
  return { project, workspace: isImplied ? undefined : name }
}

/** Within the project, a remedy's path is relative to the present directory, and `--project` would change that. */
export function addressRemedy(remedy: string): string {
  const isHere = typeof project === 'string' && isWithin(ownDirectory(), resolve(project))
  return isHere ? remedy : addressCommand(remedy, subject())
}
