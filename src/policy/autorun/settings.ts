// Finds the commands and permissions in a tool's settings file, and says whether a change adds any.
import { hash } from 'node:crypto'
import { getNodeValue, type ParseError, parseTree } from 'jsonc-parser'
import { parse as parseToml } from 'smol-toml'
import { parse as parseYaml } from 'yaml'
import { COMMAND_WORDS, type SettingsRules } from './catalog.ts'

/** The smallest part that can be added or removed alone: a value, an item of a list, or a command with its options. */
interface Setting {
  name: string
  value: unknown
  /** Equal for two settings that mean the same. */
  id: string
}

type Table = Record<string, unknown>

const LONGEST_NAME = 1000
/** The items of these lists are the words of one command, so removing one alters it. */
const WORD_LIST = /(command|args|arguments|notify)$/i
/** Names of settings whose value says what to run, and not, for example, which files to run it on. */
const RUNS = /(command|cmd|helper|refresh|export|notify|path|entry|run|script|bash|enter|leave|cd|setup-[\w-]+)$/i
/** Names of settings whose value is a file that the tool loads. */
const LOADS = /(^|\.)(plugins?|extends|rc|config_file|_\.(source|file))$/

/** Why changing a file from `before` to `after` needs review, if it does. A file that is absent is empty. */
export function whyRisky(rules: SettingsRules, file: string, before: string, after: string): string | undefined {
  const [old = [], fresh] = [before, after].map((text) => settingsIn(rules, file, text))
  if (!fresh) return 'it cannot be parsed, and may hold a command'
  const missingFrom = (settings: Setting[]): ((setting: Setting) => boolean) => {
    const ids = new Set(settings.map(({ id }) => id))
    return ({ id }) => !ids.has(id)
  }
  const added = fresh.filter(missingFrom(old)).find((setting) => isGrant(rules, setting))
  if (added) return `it adds or alters a command or permission (${label(added)})`
  const lifted = old.filter(missingFrom(fresh)).find(({ name }) => rules.limits?.test(name))
  // The order of permission rules can decide which one wins.
  const [was = [], is = []] = [old, fresh].map((settings) => settings.filter(({ name }) => rules.modes?.test(name)))
  const altered = lifted ?? is.find(({ id }, at) => id !== was[at]?.id) ?? was[is.length]
  return altered && `it alters a permission (${label(altered)})`
}

/** The commands that a settings file holds, as shell text. */
export function commandsIn(rules: SettingsRules, file: string, text: string): string[] {
  const found = (name: string, value: unknown): string[] => {
    if (typeof value === 'string' && LOADS.test(name)) return [`source "${value.replace(/^file:\/\//, '')}"`]
    if (typeof value === 'string') return RUNS.test(name) ? [value] : []
    if (Array.isArray(value)) return [value.map((word) => `"${word}"`).join(' ')]
    if (!isTable(value)) return []
    const { command, args, ...rest } = value
    const line = [...found('command', command), ...found('args', args)].join(' ')
    return [line, ...Object.entries(rest).flatMap(([key, each]) => (Array.isArray(each) ? [] : found(key, each)))]
  }
  return (settingsIn(rules, file, text) ?? [])
    .filter((setting) => isGrant(rules, setting))
    .flatMap(({ name, value }) => found(name, value))
}

/** Parses a settings file in the format that its name implies. Returns undefined if the text is not valid. */
export function parseSettings(file: string, text: string): unknown {
  const bare = text.replace(/^\ufeff/, '')
  try {
    if (file.endsWith('.toml')) return parseToml(bare)
    if (file.endsWith('.md')) return parseFrontMatter(bare)
    if (/\.ya?ml$/.test(file)) return parseYaml(bare, { merge: true, logLevel: 'error' }) ?? {}
    const errors: ParseError[] = []
    const tree = parseTree(bare, errors, { allowTrailingComma: true, allowEmptyContent: true })
    return errors.length > 0 ? undefined : ((tree && getNodeValue(tree)) ?? {})
  } catch {
    return undefined
  }
}

function parseFrontMatter(text: string): unknown {
  const matter = /^\s*---[ \t]*\r?(\n[\s\S]*?)\n---/.exec(text)?.[1] ?? ''
  const parse = (yaml: string): unknown => parseYaml(yaml, { merge: true, logLevel: 'error' }) ?? {}
  try {
    return parse(matter)
  } catch {
    // Agents accept an unquoted description with a colon in it, which YAML rejects. Retry without such fields.
    return parse(matter.replace(/^(description|when_to_use|argument-hint): *[^\s|>"'&].*(\r?\n[ \t]+\S.*)*$/gm, ''))
  }
}

function settingsIn(rules: SettingsRules, file: string, text: string): Setting[] | undefined {
  const document = parseSettings(file, text)
  if (document === undefined) return undefined
  try {
    return split(rules.tasks === undefined ? document : withAutomaticTasks(document, rules.tasks.split('.')), '', '')
  } catch (error) {
    // The document nests endlessly, as when a YAML alias makes a list that contains itself.
    if (error instanceof RangeError) return undefined
    throw error
  }
}

/**
 * Flattens a parsed document into settings. `context` identifies the fields that qualify the settings below, such as
 * the matcher of a group of hooks.
 */
function split(value: unknown, name: string, context: string, isItem = false): Setting[] {
  if (name.length > LONGEST_NAME) throw new RangeError('the name of a setting is too long')
  if (Array.isArray(value) && !(WORD_LIST.test(name) && !value.some(isTable)))
    return value.flatMap((item) => split(item, name, context, true))
  const isCommand = isTable(value) && name !== '' && ['command', 'url', 'httpUrl'].some((key) => isWords(value[key]))
  if (!isTable(value) || isCommand) return [{ name, value, id: canonical([name, context, value]) }]
  const entries = Object.entries(value)
  const plain = entries.filter(([, each]) => typeof each !== 'object')
  const inner = isItem ? hash('sha256', canonical([context, Object.fromEntries(plain)])) : context
  return entries.flatMap(([key, each]) => split(each, name ? `${name}.${key}` : key, inner))
}

function isGrant({ grants, programs, limits, harmless, values }: SettingsRules, { name, value }: Setting): boolean {
  if (limits?.test(name) || harmless?.test(name)) return false
  if (grants?.test(name) || isTable(value)) return true
  if (isWords(value) && programs?.test(name)) return true
  const words = name.replace(/([a-z])([A-Z])/g, '$1 $2').replaceAll('_', ' ')
  return isWords(value) && (COMMAND_WORDS.test(words.toLowerCase()) || Boolean(values?.test(String(value))))
}

/** Removes the tasks that only the user starts. The settings that all tasks share stay only if some task does. */
function withAutomaticTasks(document: unknown, [key, ...rest]: string[]): unknown {
  if (!key) return Array.isArray(document) ? automatic(document) : document
  if (!isTable(document)) return document
  if (rest.length > 0) return { ...document, [key]: withAutomaticTasks(document[key] ?? {}, rest) }
  // A platform's section can have tasks of its own.
  const lists = [document, document.linux, document.osx, document.windows].map((part) => isTable(part) && part[key])
  const tasks = automatic(lists.flatMap((list) => list || []))
  return tasks.length > 0 ? { ...document, [key]: tasks } : {}
}

function automatic(all: unknown[]): Table[] {
  const tasks = all.filter(isTable)
  const startsItself = ({ runOptions, hooks }: Table): boolean =>
    Boolean(hooks) || (isTable(runOptions) && (runOptions.runOn ?? 'default') !== 'default')
  const chosen = new Set(tasks.filter(startsItself))
  for (const { dependsOn = [] } of chosen) {
    for (const wanted of [dependsOn].flat()) {
      const named = tasks.filter(({ label, taskName, identifier }) => [label, taskName, identifier].includes(wanted))
      // A dependency that is not given by its label could be any task.
      for (const task of named.length > 0 ? named : tasks) chosen.add(task)
    }
  }
  return [...chosen]
}

function canonical(value: unknown): string {
  return JSON.stringify(value, (_, each) =>
    isTable(each) ? Object.fromEntries(Object.entries(each).sort(([a], [b]) => (a < b ? -1 : 1))) : each,
  )
}

/** A setting's name for a message. It comes from the workspace, so it is cut to one short line of printable ASCII. */
function label({ name }: Setting): string {
  return name.replace(/[^ -~]/g, '?').slice(0, 80) || 'a task'
}

function isWords(value: unknown): boolean {
  return typeof value === 'string' || Array.isArray(value)
}

function isTable(value: unknown): value is Table {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Date)
}
