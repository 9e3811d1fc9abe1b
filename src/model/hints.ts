// Adds `--project` and `-w` to the commands that hints quote. A hint is written with a plain command, such as
// `pawl rm job`, and gets the options on its way to the user, so that no author of a hint can forget them.
import { PawlError } from './errors.ts'
import { shellWord } from './units.ts'

/** The project and workspace that a quoted command must name. An absent field needs no option. */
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

/** The verbs that act on one workspace. A test compares these three lists with the CLI's own options. */
const IN_WORKSPACE =
  words(`run term attach wait setup status diff log show checkpoint undo restore discard fork merge ui
  report approve sync apply commit artifact export brief task check once note promote memory mcp forward preview trigger
  ps kill pause resume stop resize`)
/** The verbs that act on a project. They get no `-w`, because that would change what some of them do. */
const IN_PROJECT = words('create import sql rule question trust init ls rm relink')
/** The verbs that have subcommands, as in `pawl task add`. Their options go after the subcommand. */
const GROUPS = words('term artifact task memory trigger rule question')

/** Adds `--project` and `-w` to a command. A project or workspace that the command already names is kept. */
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

/** Applies `addressCommand` to each pawl command that `text` quotes between backticks. */
export function addressText(text: string, subject: Subject): string {
  return text.replace(/`(pawl [^`\n]+)`/g, (_, command: string) => `\`${addressCommand(command, subject)}\``)
}

export function addressNotice({ message, hint }: Hinted, subject: Subject): Hinted {
  return { message: addressText(message, subject), hint: hint && addressText(hint, subject) }
}

/** Applies `addressText` to the message and hint of a `PawlError`. Any other failure is returned unchanged. */
export function addressError(failure: unknown, subject: Subject): unknown {
  if (!(failure instanceof PawlError)) return failure
  const { message, hint } = addressNotice(failure, subject)
  if (message === failure.message && hint === failure.hint) return failure
  return new PawlError(failure.code, message, { hint, paths: failure.paths, cause: failure })
}
