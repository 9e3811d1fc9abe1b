// Hints as data. A hint is prose with commands in it as values, so that each reader can be given its own wording:
//
//   prose`see what was kept with ${cli`show ${step}`}`
//
// All of it is plain JSON, which can cross a channel or a thread. model/wording.ts turns it into text.

/** The project and workspace that a command must name. An absent field needs no option. */
export interface Subject {
  /** A directory, or null for the workspaces that have no project. */
  project?: string | null | undefined
  workspace?: string | undefined
  /** The workspace was removed, so the SDK reaches it only through `workspaces.evidence`. */
  isRemoved?: boolean | undefined
}

/** One argument of a command. Its strings are printed as they are, and its values are quoted. */
export type Argument = (string | { value: string | number })[]

export interface Command {
  /** A verb with its subcommand, such as `task add`. */
  verb: string
  args: Argument[]
  /** See `withSdkArguments`. */
  sdkArgs?: Argument[] | undefined
  subject: Subject
  /** It stands by itself, and so is printed without backticks. */
  isBare?: boolean
}

/** Words that differ between a terminal and the SDK. Without `sdk`, the advice around them is only for a terminal. */
export interface CliOption {
  cli: string
  sdk?: string | undefined
  /** See `aside`. */
  isAside?: boolean
}

export type Part = string | Command | CliOption

export interface Prose {
  parts: Part[]
}

/** A string is a hint that reads the same to everyone. */
export type Hint = string | Prose

type Value = string | number | string[] | undefined
type CommandTag = (words: TemplateStringsArray, ...values: Value[]) => Prose

/** The verbs that have subcommands. */
const GROUPS = new Set('term artifact comment task memory trigger rule question image token daemon'.split(' '))

export function partsOf(hint: Hint | number): Part[] {
  return typeof hint === 'object' ? hint.parts : [String(hint)]
}

/** A template tag for text that has commands, or other prose, in it. */
export function prose(texts: TemplateStringsArray, ...values: (Hint | number | undefined)[]): Prose {
  return { parts: texts.flatMap((text, at) => [text, ...partsOf(values[at] ?? '')]).filter((part) => part !== '') }
}

/** Joins hints as `Array.join` does, and leaves out those that are absent. */
export function joinHints(hints: (Hint | false | null | undefined)[], separator: string): Prose {
  const present = hints.filter((hint): hint is Hint => Boolean(hint))
  return { parts: present.flatMap((hint, at) => [...(at > 0 ? [separator] : []), ...partsOf(hint)]) }
}

/** Returns a template tag for a command that acts on `subject`. A list among the values becomes several arguments. */
export function cliIn(subject: Subject): CommandTag {
  return (texts, ...values) => {
    const words: Argument[] = [[]]
    const add = (pieces: Argument): void => {
      for (const [at, piece] of pieces.entries()) {
        if (at > 0) words.push([])
        if (piece !== '') words.at(-1)?.push(piece)
      }
    }
    for (const [at, text] of texts.entries()) {
      add(text.split(' '))
      add([values[at] ?? []].flat().map((value) => ({ value })))
    }
    const args = words.filter((word) => word.length > 0)
    const verb = args.splice(0, GROUPS.has(String(args[0])) ? 2 : 1).join(' ')
    return { parts: [{ verb, args, subject }] }
  }
}

/** A template tag for a command, without `pawl`, that acts on the project and workspace of the request. */
export const cli: CommandTag = cliIn({})

export function cliOption(inTerminal: string, inSdk?: string): Prose {
  return { parts: [{ cli: inTerminal, sdk: inSdk }] }
}

/** Words that are true of an error by itself, and are left out when it is quoted as the cause of something else. */
export function aside(text: string): Prose {
  return { parts: [{ cli: text, sdk: text, isAside: true }] }
}

export const NOTHING_CHANGED: Prose = aside(' Nothing was changed.')

export function withoutAsides(hint: Hint): Prose {
  return { parts: partsOf(hint).filter((part) => !(typeof part === 'object' && 'isAside' in part)) }
}

export function isCommand(part: Part): part is Command {
  return typeof part === 'object' && 'verb' in part
}

export function mapCommands(hint: Hint, change: (command: Command) => Command): Prose {
  return { parts: partsOf(hint).map((part) => (isCommand(part) ? change(part) : part)) }
}

/** Makes a command print without backticks. */
export function bare(command: Prose): Prose {
  return mapCommands(command, (each) => ({ ...each, isBare: true }))
}

/** Gives a command the arguments of `inSdk` for its call, as when a path starts from another directory there. */
export function withSdkArguments(command: Prose, inSdk: Prose): Prose {
  return mapCommands(command, (each) => ({ ...each, sdkArgs: inSdk.parts.find(isCommand)?.args }))
}

/** Checks the shape of prose that another process sent, so that rendering it cannot throw. */
export function isProse(value: unknown): value is Prose {
  const isText = (text: unknown): boolean => typeof text === 'string'
  const isArgument = (argument: Argument): boolean =>
    Array.isArray(argument) &&
    argument.every((piece) => typeof piece === 'string' || isText(piece?.value) || typeof piece?.value === 'number')
  const isPart = (part: Partial<Command & CliOption> | null): boolean =>
    isText(part) ||
    (part?.verb === undefined
      ? isText(part?.cli) && isText(part?.sdk ?? '')
      : isText(part.verb) &&
        [part.args, part.sdkArgs ?? []].every((args) => Array.isArray(args) && args.every(isArgument)) &&
        Boolean(part.subject) &&
        [part.subject?.project, part.subject?.workspace].every((name) => isText(name ?? '')))
  const parts = (value as { parts?: unknown } | null | undefined)?.parts
  return Array.isArray(parts) && parts.every(isPart)
}
