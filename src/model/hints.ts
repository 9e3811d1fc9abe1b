// A hint quotes a plain command, such as `pawl rm job`. On its way to the user, each command gets the options that
// make it mean the right project and workspace, so that no author of a hint can forget them.
import { PawlError } from './errors.ts'
import { shellWord } from './units.ts'

/** What a command must name. A field that is absent needs no option. */
export interface Subject {
  /** A directory, or null for the workspaces that have no project. */
  project?: string | null | undefined
  workspace?: string | undefined
}

interface Hinted {
  message: string
  hint?: string | undefined
}

const words = (text: string): Set<string> => new Set(text.split(/\s+/))

/** These act on one workspace. A test compares the three lists with the CLI's own options. */
const IN_WORKSPACE =
  words(`run term attach wait setup status diff log show checkpoint undo restore discard fork merge ui
  report approve sync apply commit artifact export brief task check once note promote memory mcp forward preview trigger
  ps kill pause resume stop resize`)
/** These act on a project. Where they take `-w`, it changes what they do. */
const IN_PROJECT = words('create import sql rule question trust init ls rm relink')
/** Their options follow a second word. */
const GROUPS = words('term artifact task memory trigger rule question')

/** Adds to one command the options that it lacks. One that already names a project or a workspace keeps it. */
export function addressCommand(command: string, { project, workspace }: Subject): string {
  const [program, verb = '', ...rest] = command.split(' ')
  if (program !== 'pawl' || !(IN_WORKSPACE.has(verb) || IN_PROJECT.has(verb))) return command
  const verbs = GROUPS.has(verb) ? [verb, ...rest.splice(0, 1)] : [verb]
  if (GROUPS.has(verb) && !/^[a-z-]+$/.test(verbs[1] ?? '')) return command
  const given = rest.includes('--') ? rest.slice(0, rest.indexOf('--')) : rest
  const has = (...options: string[]): boolean => options.some((option) => given.includes(option))
  if (has('--help') || (verb === 'ls' && has('--all'))) return command
  // A report on a commit finds its workspace by itself.
  const isOnCommit = verb === 'report' && given.some((word) => /^[0-9a-f]+$/.test(word))
  const needsWorkspace = IN_WORKSPACE.has(verb) && !isOnCommit && !has('-w', '--new', '--rm')
  const options = optionsFor({
    project: has('--project', '--no-project') ? undefined : project,
    workspace: needsWorkspace ? workspace : undefined,
  })
  return [`pawl ${verbs.join(' ')}${options}`, ...rest].join(' ')
}

/** The options that name a subject, each with a space before it. */
export function optionsFor({ project, workspace }: Subject): string {
  const place = project === undefined ? '' : project === null ? ' --no-project' : ` --project ${shellWord(project)}`
  return place + (workspace === undefined ? '' : ` -w ${workspace}`)
}

/** Addresses each command that a text has between backticks. */
export function addressText(text: string, subject: Subject): string {
  return text.replace(/`(pawl [^`\n]+)`/g, (_, command: string) => `\`${addressCommand(command, subject)}\``)
}

export function addressNotice({ message, hint }: Hinted, subject: Subject): Hinted {
  return { message: addressText(message, subject), hint: hint && addressText(hint, subject) }
}

/** Gives any other failure back as it is. */
export function addressError(failure: unknown, subject: Subject): unknown {
  if (!(failure instanceof PawlError)) return failure
  const { message, hint } = addressNotice(failure, subject)
  if (message === failure.message && hint === failure.hint) return failure
  return new PawlError(failure.code, message, { hint, paths: failure.paths, cause: failure })
}
