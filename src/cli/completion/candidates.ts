// Works out the shell completions for a partial command line, from the verbs' own definitions.
import type { Argument, Command, Option } from 'commander'
import { checkpointNames, workspaceNames } from './names.ts'
import { SHELLS_OWN } from './scripts.ts'

const TAKES_WORKSPACE = ['--workspace', 'pawl rm', 'pawl merge']
const TAKES_CHECKPOINT = /^(checkpoint|step|from|to)$/
const TAKES_FILE = /^(paths?|file|dir|old-dir)$/

type Candidate = [word: string, description?: string]

interface Line {
  verb: Command
  operands: number
  /** True once no more options can follow, as after `--`. */
  isLiteral: boolean
  /** The option whose value comes next. */
  awaited: Option | undefined
  given: Record<string, string | false>
}

/**
 * Returns the completions for the last of `words`, which may be empty. Each is a word, optionally followed by a tab and
 * its description.
 */
export async function candidatesFor(program: Command, words: string[]): Promise<string[]> {
  const [line, current = ''] = [read(program, words.slice(0, -1)), words.at(-1)]
  const [, flag = ''] = (!line.isLiteral && /^(--[\w-]+)=/.exec(current)) || []
  const option = flag ? optionOf(line.verb, flag) : line.awaited
  const found = option ? await valuesFor(line, option) : await wordsFor(line, current)
  if (typeof found === 'string') return [found]
  return found
    .map(([word, description]) => `${flag && `${flag}=`}${word}${description ? `\t${description}` : ''}`)
    .filter((candidate) => candidate.startsWith(current))
}

function read(program: Command, words: string[]): Line {
  const line: Line = { verb: program, operands: 0, isLiteral: false, awaited: undefined, given: {} }
  for (const word of words[0] === 'help' ? words.slice(1) : words) {
    const { verb, awaited, isLiteral } = line
    const below = line.operands === 0 && verb.commands.find((each) => each.name() === word)
    line.awaited = undefined
    if (awaited) line.given[awaited.attributeName()] = word
    else if (word === '--' && !isLiteral) line.isLiteral = true
    else if (word.startsWith('-') && !isLiteral) {
      const [flag = '', value] = word.split(/=(.*)/)
      const option = optionOf(verb, flag)
      if (option?.required && value === undefined) line.awaited = option
      else if (option) line.given[option.attributeName()] = value ?? false
    } else if (below) line.verb = below
    // From the command's name on, options belong to that command and not to pawl.
    else if (argumentAt(verb, line.operands++)?.name() === 'command') line.isLiteral = true
  }
  return line
}

async function wordsFor(line: Line, current: string): Promise<Candidate[] | string> {
  const { verb, operands, isLiteral } = line
  const help = verb.createHelp()
  if (current.startsWith('-') && !isLiteral)
    return help
      .visibleOptions(verb)
      .flatMap(({ long, description }): Candidate[] => (long ? [[long, description]] : []))
  if (verb.commands.length > 0 && operands === 0)
    return help.visibleCommands(verb).map((each) => [each.name(), each.description()])
  const argument = argumentAt(verb, operands)
  if (argument?.name() === 'command')
    return operands < verb.registeredArguments.length && !current.includes('/') ? SHELLS_OWN.commands : SHELLS_OWN.files
  if (isLiteral) return SHELLS_OWN.files
  if (!argument) return []
  // The `to` and `from` of `export` and `import` are files. In other verbs those names mean checkpoints.
  const kind = ['export', 'import'].includes(verb.name()) ? 'file' : argument.name()
  return valuesOf(line, `${verb.parent?.name()} ${verb.name()}`, kind, argument.argChoices)
}

function valuesFor(line: Line, { long = '', flags, argChoices }: Option): Promise<Candidate[] | string> {
  return valuesOf(line, long, /<(.*)>/.exec(flags)?.[1] ?? '', argChoices)
}

async function valuesOf(
  { given }: Line,
  taker: string,
  kind: string,
  choices: string[] | undefined,
): Promise<Candidate[] | string> {
  const names =
    choices ??
    (TAKES_WORKSPACE.includes(taker)
      ? await workspaceNames(given)
      : TAKES_CHECKPOINT.test(kind)
        ? await checkpointNames(given)
        : undefined)
  return names?.map((name) => [name]) ?? (TAKES_FILE.test(kind) ? SHELLS_OWN.files : [])
}

function optionOf({ options }: Command, flag: string): Option | undefined {
  return options.find(({ long, short }) => flag === long || flag === short)
}

function argumentAt({ registeredArguments: all }: Command, at: number): Argument | undefined {
  return all[at] ?? (all.at(-1)?.variadic ? all.at(-1) : undefined)
}
