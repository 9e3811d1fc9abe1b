// Turns hints into text. A terminal gets commands, with the options that name their project and workspace. A program
// gets the SDK's calls, and no advice that only a terminal can follow.
import {
  type Argument,
  type Command,
  type Hint,
  isCommand,
  isProse,
  mapCommands,
  type Part,
  type Prose,
  partsOf,
  type Subject,
} from './hints.ts'
import { OPERATOR_VERBS, sdkCall } from './sdk-calls.ts'
import { shellWord } from './units.ts'

export type Audience = 'terminal' | 'sdk'

const words = (text: string): Set<string> => new Set(text.split(/\s+/))

/** The verbs that act on one workspace. A test compares these two lists with the CLI's own options. */
const IN_WORKSPACE =
  words(`run term attach wait setup status diff log show checkpoint undo restore discard fork merge ui
  report approve sync apply commit artifact export brief task check once note promote memory mcp forward preview trigger
  ps kill pause resume stop resize open ssh-config comment tail`)
/** The verbs that act on a project. They get no `-w`, because that would change what some of them do. */
const IN_PROJECT = words('create import sql rule question trust init ls rm relink')
/** What stands between one piece of advice and the next. */
const BETWEEN_CLAUSES = /([;,] or |; |\. )/

function inShell(argument: Argument): string {
  return argument.map((piece) => (typeof piece === 'string' ? piece : shellWord(String(piece.value)))).join('')
}

function addressCommand(command: Command, { project, workspace }: Subject): Command {
  const { verb, args, subject: own } = command
  const [first = ''] = verb.split(' ')
  const isInWorkspace = IN_WORKSPACE.has(first) || verb === 'template save'
  if (!isInWorkspace && !IN_PROJECT.has(first)) return command
  const all = args.map(inShell)
  const given = all.includes('--') ? all.slice(0, all.indexOf('--')) : all
  const has = (...options: string[]): boolean => options.some((option) => given.includes(option))
  if (verb === 'ls' && has('--all')) return command
  // A report on a commit finds its workspace by itself.
  const isOnCommit = verb === 'report' && given.some((word) => /^[0-9a-f]+$/.test(word))
  const needsWorkspace = isInWorkspace && !isOnCommit && !has('--new', '--rm', '--git')
  const subject = {
    project: own.project !== undefined || has('--project') ? own.project : project,
    workspace: own.workspace ?? (needsWorkspace ? workspace : undefined),
  }
  return { ...command, subject }
}

/** Points the commands of a hint at `subject`. A project or workspace that a command already names is kept. */
export function address(hint: Hint, subject: Subject): Prose {
  return mapCommands(hint, (command) => addressCommand(command, subject))
}

/** The options that name a subject, each with a space before it. */
export function optionsFor({ project, workspace }: Subject): string {
  const place = project === undefined ? '' : project === null ? ' --no-project' : ` --project ${shellWord(project)}`
  return place + (workspace === undefined ? '' : ` -w ${workspace}`)
}

function forTerminal(part: Part): string {
  if (!isCommand(part)) return typeof part === 'string' ? part : part.cli
  const line = [`pawl ${part.verb}${optionsFor(part.subject)}`, ...part.args.map(inShell)].join(' ')
  return part.isBare ? line : `\`${line}\``
}

function forSdk(part: Part): string | undefined {
  if (!isCommand(part)) return typeof part === 'string' ? part : part.sdk
  return OPERATOR_VERBS.has(part.verb) ? `${forTerminal(part)} (as the machine's operator)` : sdkCall(part)
}

/** Returns the text of a hint. For the SDK it is empty if no clause of the hint can be followed from a program. */
export function render(hint: Hint, audience: Audience, subject: Subject = {}): string {
  if (typeof hint === 'string') return hint
  if (audience === 'terminal') return address(hint, subject).parts.map(forTerminal).join('')
  const clauses: { before: string; texts: (string | undefined)[] }[] = [{ before: '', texts: [] }]
  for (const part of partsOf(hint)) {
    const pieces = typeof part === 'string' ? part.split(BETWEEN_CLAUSES) : [forSdk(part)]
    for (const [at, piece] of pieces.entries()) {
      if (at % 2) clauses.push({ before: piece ?? '', texts: [] })
      else clauses.at(-1)?.texts.push(piece)
    }
  }
  return clauses
    .filter(({ texts }) => !texts.includes(undefined))
    .map(({ before, texts }, at) => (at > 0 ? before : '') + texts.join(''))
    .join('')
}

/** The prose that the text fields of an object were rendered from, by the name of the field. */
export type ProseFields = Record<string, Prose>

type Worded<T> = { -readonly [Field in keyof T]: Exclude<T[Field], Prose> | (Prose extends T[Field] ? string : never) }

/** The fields that only give advice, and so are left out if a program can follow none of it. */
const ADVICE = ['hint', 'remedy']

/**
 * Makes a notice, or any object for the wire, from fields that may be prose. Each such field gets the SDK's wording,
 * and its prose is kept under `prose`, from which the server words it again for a terminal.
 */
export function worded<const T extends object>(fields: T): Worded<T> {
  const result = { ...fields } as Record<string, unknown>
  const kept = { ...proseOf(fields) }
  for (const [name, value] of Object.entries(fields)) {
    if (!isProse(value)) continue
    kept[name] = value
    result[name] = render(value, 'sdk') || (ADVICE.includes(name) ? undefined : render(value, 'terminal'))
  }
  return (Object.keys(kept).length > 0 ? { ...result, prose: kept } : result) as Worded<T>
}

export function isProseFields(value: unknown): value is ProseFields {
  const fields = typeof value === 'object' && value !== null ? Object.values(value) : []
  return fields.length > 0 && fields.every(isProse)
}

export function proseOf(holder: object): ProseFields | undefined {
  const { prose } = holder as { prose?: unknown }
  return isProseFields(prose) ? prose : undefined
}

/** Returns a text field of a notice or an error as prose, if it was made from prose, and otherwise as it is. */
export function sourceOf<T extends object, Field extends keyof T & string>(holder: T, field: Field): T[Field] | Prose {
  return proseOf(holder)?.[field] ?? holder[field]
}

/** Returns the message and the hint of a notice or an error, as a terminal shows them. */
export function inTerminal(
  notice: { message: string; hint?: string | undefined },
  subject?: Subject,
): { message: string; hint: string | undefined } {
  const hint = sourceOf(notice, 'hint')
  return {
    message: render(sourceOf(notice, 'message'), 'terminal', subject),
    hint: hint === undefined ? undefined : render(hint, 'terminal', subject),
  }
}
