// Parses and matches the paths and globs in rules, name by name. A pattern also covers everything below a match.
import { posix } from 'node:path'
import picomatch from 'picomatch'
import { type BytePath, child, segments, toBytes, toText } from '../model/paths.ts'

export const ANY_DEPTH = Symbol('**')
type Matcher = Pick<RegExp, 'source' | 'test'>
export type Part = BytePath | Matcher | typeof ANY_DEPTH

export interface Places {
  home: BytePath
  project: BytePath
}

export interface Pattern {
  /** The part before the first wildcard. */
  prefix: BytePath
  rest: Part[]
  /** All the parts of the pattern, from the root. */
  parts: Part[]
  /** Equal patterns have equal ids. */
  id: string
  /** Of two patterns that match the same path, the one with more weight is the more specific. */
  weight: number
}

const WILDCARD = /[*?]|\[.+\]|\{.*,.*\}/

/** Explains why `text` is not a valid pattern, or returns undefined if it is one. */
export function patternProblem(text: string): string | undefined {
  if (text === '' || text.includes('\0')) return 'a path cannot be empty or hold a NUL'
  if (/^\/[/*]*$/.test(text) && text !== '/*') return 'the root itself cannot have a rule; name directories below it'
  if (/^~[^/]/.test(text)) return 'only `~/` stands for a home directory; give other homes in full'
  if (/^\$\{?[A-Z_]+\}?(\/|$)/.test(text)) return 'variables are not expanded; write `~/` for the home directory'
  if (text.startsWith('!')) return 'there is no `!`; give the exception a rule of its own, such as `allow`'
  if (/\{[^}]*\/[^}]*\}/.test(text)) return 'braces cannot span a `/`; write one rule for each path'
  return undefined
}

/** Parses a pattern that is absolute, below `~`, or relative to the project. A backslash escapes a wildcard. */
export function parsePattern(text: string, { home, project }: Places): Pattern {
  const tidy = posix.normalize(toBytes(text.replace(/^~(\/|$)/, './')))
  const names = segments(tidy).filter((name) => name !== '.')
  while (names.at(-1) === '**') names.pop()
  const wild = names.findIndex((name) => WILDCARD.test(name.replace(/\\./g, '_')))
  const [fixed, rest] = wild < 0 ? [names, []] : [names.slice(0, wild), names.slice(wild)]
  const start = text.startsWith('/') ? '/' : /^~(\/|$)/.test(text) ? home : project
  const prefix = posix.resolve(start, ...fixed.map((name) => name.replace(/\\([*?[\]{}\\])/g, '$1')))
  const weight =
    rest.length === 0 ? Number.POSITIVE_INFINITY : prefix.length + rest.join('').replace(/[*?]/g, '').length
  return rebased({ prefix, rest: rest.map(toPart), parts: [], id: [prefix, ...rest].join('\0'), weight }, prefix)
}

/** The pattern text that matches only `path`. */
export function escapePattern(path: string): string {
  return path.replace(/[*?[\]{}\\]/g, '\\$&').replace(/^[~!$]/, './$&')
}

export function literal(path: BytePath): Pattern {
  return { prefix: path, rest: [], parts: segments(path), id: path, weight: Number.POSITIVE_INFINITY }
}

export function rebased(pattern: Pattern, prefix: BytePath): Pattern {
  return {
    ...pattern,
    prefix,
    parts: [...segments(prefix), ...pattern.rest],
    id: prefix + pattern.id.slice(pattern.prefix.length),
  }
}

const inAnySpelling = new WeakMap<Part[], Map<number, Part[]>>()

/**
 * Returns `parts`, with those from index `from` on matching in any letter case and any Unicode form. The result is
 * cached, because listings key their own caches by the array.
 */
export function anySpelling(parts: Part[], from: number): Part[] {
  const fold = (text: string): string => text.normalize('NFC').toLowerCase()
  const loosen = (part: Part): Part => {
    if (part === ANY_DEPTH) return part
    if (typeof part === 'string') return { source: part, test: (name) => fold(name) === fold(toText(part)) }
    const glob = new RegExp(part.source.normalize('NFC'), 'si')
    return { source: glob.source, test: (name) => glob.test(name.normalize('NFC')) }
  }
  const known = inAnySpelling.get(parts) ?? new Map<number, Part[]>()
  const loose = known.get(from) ?? [...parts.slice(0, from), ...parts.slice(from).map(loosen)]
  inAnySpelling.set(parts, known.set(from, loose))
  return loose
}

function toPart(name: BytePath): Part {
  if (name === '**') return ANY_DEPTH
  if (!WILDCARD.test(name)) return name
  // Escape parentheses and the like, which are ordinary in file names. The `s` flag lets a name hold a newline.
  const glob = toText(name).replace(/[()|+@]/g, '\\$&')
  return new RegExp(picomatch.makeRe(glob, { dot: true, noextglob: true, nonegate: true, posix: true }).source, 's')
}

function matchesName(part: BytePath | Matcher, name: BytePath): boolean {
  return typeof part === 'string' ? part === name : part.test(toText(name))
}

/** The number of leading `names` in the longest match of `parts`, or -1 if there is no match. */
export function deepestMatch(parts: Part[], names: BytePath[], from = 0, at = 0): number {
  const part = parts[from]
  if (part === undefined) return at
  const name = names[at]
  if (name === undefined) return -1
  if (part !== ANY_DEPTH) return matchesName(part, name) ? deepestMatch(parts, names, from + 1, at + 1) : -1
  return Math.max(deepestMatch(parts, names, from + 1, at), deepestMatch(parts, names, from, at + 1))
}

export type Kind = 'dir' | 'link' | 'file'

/** A directory that patterns are matched in. */
export interface Listing {
  kindOf(name: BytePath): Kind | undefined
  names(): Iterable<BytePath>
  enter(name: BytePath): Listing | undefined
  /** A cache of the matches below this directory. Only a listing that never changes has one. */
  found?: WeakMap<Part[], BytePath[][]> | undefined
}

/** The paths below `listing` that match. It never goes through a symlink. */
export function expand(listing: Listing, parts: Part[], from = 0): BytePath[] {
  const part = parts[from]
  if (part === undefined) return ['']
  const known = listing.found?.get(parts) ?? []
  listing.found?.set(parts, known)
  const descend = (name: BytePath, next: number): BytePath[] => {
    if (next === parts.length) return listing.kindOf(name) ? [name] : []
    const inner = listing.kindOf(name) === 'dir' ? listing.enter(name) : undefined
    return inner ? expand(inner, parts, next).map((path) => child(name, path)) : []
  }
  known[from] ??=
    typeof part === 'string'
      ? descend(part, from + 1)
      : part === ANY_DEPTH
        ? [...expand(listing, parts, from + 1), ...[...listing.names()].flatMap((name) => descend(name, from))]
        : [...listing.names()].flatMap((name) => (matchesName(part, name) ? descend(name, from + 1) : []))
  return known[from]
}
