// Finds the secrets that a settings file assigns to names. The file is never parsed as a whole, so this also finds
// secrets in comments and aliases, and a syntax error hides nothing.
import type { Range } from '../model/tokens.ts'
import { isSecret, suspicionOf } from './secret-names.ts'

/**
 * - `shell`: `NAME=word`, and the forms of fish and csh.
 * - `code`: only a quoted value is a literal, as in JSON, TOML, Lua and Vim script.
 * - `lines`: a value may run to the end of its line, as in INI files, YAML and Java's properties.
 * - `list`: pairs within one value, as in a connection string or a list of options.
 */
export type Syntax = 'shell' | 'code' | 'lines' | 'list'

export interface Assignment {
  name: string
  /** The range of the value, without its quotes. */
  value: Range
  isQuoted: boolean
  /** The range of the assignment's whole line, if nothing else is set on that line. */
  line: Range | undefined
}

/** Patterns for the part of an assignment before its value. Each has one group, which captures the name. */
const HEADS = [
  /(?<![\w.-])(BUNDLE_HTTPS?:\S{1,200}(?=: )|[\w.-]{1,200})(?:\\?["']\]?)?[ \t]{0,40}(?::?[=-](?<=:-|=)|:)[ \t]{0,40}/,
  // The next three are for fish and csh, for Yarn 1, and for calls in Vim script, Lua and Emacs Lisp.
  /\b(?:set(?: +-[\w-]{1,20}){1,4}|set(?<=(?:^|\n)[ \t]{0,40}set)|setenv|SETUVAR(?: --\w{1,20}){0,4}) +(\w{1,200})(?: +|:)/,
  /\b(_auth|_authToken|_password)"? +(?![ =])/,
  /\bset(?:env|q)[( ] ?["']?([\w-]{1,200})["']?,? +/,
]
const HEAD = RegExp(HEADS.map(({ source }) => source).join('|'), 'g')
const QUOTED = /"""([\s\S]*?)"""|'''([\s\S]*?)'''|"((?:[^"\\\n]|\\.)*)"|\$?'((?:'\\''|''|[^'\n])*)'|\\"([^"\n]*?)\\"/dy
const WORD = /(?:[^ \t\r\n;&|<>()"'`\\]|\\[^"\n])+/y
const REST_OF_LINE = /(?![[{])(?:\\\r?\n|(?![ \t]#)[^\r\n])+/y
const IN_BRACES = /(?![[{])[^\r\n,}\]]+/y
const IN_LIST = /(?![[{])(?:(?![,& ] ?[\w.-]{1,100}=| -)[^;\n"'])+/y
/** What may come before a name that starts its line: a comment's mark, and the registry that npm puts first. */
const LINE_STARTS = /^[ \t]*([#;]+[ \t]*)?["']?(?:[/@]\S*:)?$/
const LOOK_BACK = 400

export function findAssignments(text: string, syntax: Syntax): Assignment[] {
  const found: Assignment[] = []
  HEAD.lastIndex = 0
  for (let head = HEAD.exec(text); head; head = HEAD.exec(text)) {
    const name = head[1] ?? head[2] ?? head[3] ?? head[4] ?? ''
    // In a connection string `Pwd` is a password, and not the working directory.
    const meant = syntax === 'list' && /^pwd$/i.test(name) ? 'password' : name
    if (suspicionOf(meant) === 'none') continue
    const near = text.slice(Math.max(0, head.index - LOOK_BACK), head.index)
    const before = near.slice(near.lastIndexOf('\n') + 1)
    const read = readValue(text, { head: head[0], at: HEAD.lastIndex, before, isPlain: head[1] !== undefined }, syntax)
    if (!read) continue
    const value = text.slice(...read.value)
    const isFound = !read.isComputed && !namesAlias(before) && isSecret(meant, value)
    // A quoted value may have assignments of its own.
    if (isFound || !read.isQuoted) HEAD.lastIndex = read.end
    if (!isFound) continue
    const rest = LINE_STARTS.test(before) ? sticky(/[ \t]*(?:[#;].*)?(?:\r?\n|$)/y, text, read.end) : undefined
    const line: Range | undefined = rest && [head.index - before.length, rest[1]]
    found.push({ name, value: read.value, isQuoted: read.isQuoted, line })
  }
  return found
}

/**
 * Whether a name is being defined as an alias, as in `alias pass='gopass'`. Inside the alias's quotes, a name is a
 * variable again.
 */
function namesAlias(before: string): boolean {
  return /\b(alias|abbr) [^"';]*$/.test(before.replace(/'[^']*'|"[^"]*"/g, ''))
}

interface Place {
  /** The name and what joins it to the value. */
  head: string
  at: number
  /** The line up to the name. */
  before: string
  /** Whether the assignment has the form `name = value` or `name: value`. */
  isPlain: boolean
}

interface Value {
  value: Range
  end: number
  isQuoted: boolean
  /** Whether the value comes from a command or another variable, and so is not a literal secret. */
  isComputed: boolean
}

function readValue(text: string, place: Place, syntax: Syntax): Value | undefined {
  QUOTED.lastIndex = place.at
  const quoted = QUOTED.exec(text)
  const inner = quoted?.indices?.slice(1).find(Boolean)
  const expands = syntax === 'shell' && !quoted?.[0].endsWith("'")
  if (inner) {
    // If the next character cannot start a value, this quote closes a string, as in `read -p "password: " word`.
    if (/[ \t),;|]/.test(text.charAt(inner[0]))) return undefined
    return { value: inner, end: QUOTED.lastIndex, isQuoted: true, isComputed: expands && text[inner[0]] === '$' }
  }
  const bare = bareValue(text, place, syntax)
  if (!bare) return undefined
  const value: Range = [bare[0], bare[1]]
  while (value[1] > value[0] && /[ \t]/.test(text.charAt(value[1] - 1))) value[1]--
  const isCommand = syntax === 'lines' && /^![a-z]+(\(\))? /.test(text.slice(...value))
  return { value, end: bare[1], isQuoted: false, isComputed: isCommand || (expands && text[bare[0]] === '$') }
}

function bareValue(text: string, { head, at, before, isPlain }: Place, syntax: Syntax): Range | undefined {
  if (syntax === 'code') return undefined
  // ODBC puts braces around a value that has punctuation in it.
  if (syntax === 'list' && head.endsWith('=') && text[at] === '{') return sticky(/[^{}"]+(?=\})/y, text, at + 1)
  if (syntax === 'list') return /(=|: )$/.test(head) ? sticky(IN_LIST, text, at) : undefined
  const start = syntax === 'lines' ? LINE_STARTS.exec(before.replace(/^([ \t]*)- /, '$1  ')) : null
  if (start && (!head.endsWith(':') || before === '')) {
    // A YAML block scalar consists of the lines that are indented further than its name.
    const block = RegExp(`[|>][+-]?(?:\\r?\\n {${before.length + 1},}.*)+`, 'y')
    const range = sticky(block, text, at) ?? sticky(REST_OF_LINE, text, at)
    // In a comment, a value of several words is taken for prose.
    return range && start[1] && /\S \S+ \S/.test(text.slice(...range)) ? undefined : range
  }
  if (syntax === 'lines' && head.endsWith(': ') && /[{,] ?$/.test(before)) return sticky(IN_BRACES, text, at)
  const isDefault = before.endsWith('${') && /:[=-]$/.test(head)
  if (isDefault) return sticky(IN_BRACES, text, at)
  return !isPlain || /\w=$/.test(head) ? sticky(WORD, text, at) : undefined
}

function sticky(pattern: RegExp, text: string, at: number): Range | undefined {
  pattern.lastIndex = at
  return pattern.test(text) ? [at, pattern.lastIndex] : undefined
}
