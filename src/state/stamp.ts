// Reads and writes a note's stamp, which is pawl's fields in its front matter. The front matter is parsed line by line,
// so that another tool's fields pass through even if they are not valid YAML.

import { AGENT_FILES, isAt } from '../model/agent-files.ts'
import { inStyleOf, oneLine, tidyText } from '../model/text.ts'
import { withoutTokens } from '../model/tokens.ts'
import type { SOURCES } from '../protocol/handoff.ts'

export type Source = (typeof SOURCES)[number]

const FIELDS = ['status', 'source', 'session', 'version', 'supersedes', 'accepted'] as const

/**
 * pawl's fields in a note's front matter, with `status` and `source` in lower case. A stamp is only the writer's claim,
 * and proves nothing.
 */
export type Stamp = { [field in (typeof FIELDS)[number]]?: string | undefined }

export interface Note {
  stamp: Stamp
  /** The lines of the front matter that are not part of the stamp. */
  other: string[]
  body: string
}

const FRONT_MATTER = /^\s*---[ \t]*\n((?:.*\n)*?)(?:---|\.\.\.)[ \t]*(?:\n|$)/
const FIELD = /^["']?(\w+)["']?[ \t]*:(.*)$/

/**
 * Whether a file is prose, and so gets a stamp. Front matter would break other files, such as a script or a list of
 * requirements.
 */
export function takesStamp(path: string): boolean {
  const isProse = /(\.txt|(^|\/)[^./]+)$/i.test(path) && isAt(path, AGENT_FILES.memory, AGENT_FILES.inbox)
  return isProse || /\.(md|markdown)$/i.test(path)
}

export function parseNote(given: string): Note {
  const text = tidyText(given)
  const [matter = '', inner = ''] = FRONT_MATTER.exec(text) ?? []
  const lines = inner.split('\n').slice(0, -1)
  // Two `---` lines with no field between them are horizontal rules, and not front matter.
  if (!lines.some((line) => FIELD.test(line))) return { stamp: {}, other: [], body: text }
  const note: Note = { stamp: {}, other: [], body: text.slice(matter.length) }
  for (const line of lines) {
    const [, name = '', written = ''] = FIELD.exec(line) ?? []
    const field = FIELDS.find((each) => each === name.toLowerCase())
    const value = written
      .replace(/\s#.*/, '')
      .trim()
      .replace(/^(["'])(.*)\1$/, '$2')
    if (!field) note.other.push(line)
    else if (field !== 'source' && field !== 'status') note.stamp[field] = value || undefined
    else if (!['ingested', 'superseded'].includes(note.stamp[field] ?? ''))
      note.stamp[field] = value.toLowerCase() || undefined
  }
  return note
}

export function formatNote({ stamp, other, body }: Note): string {
  const own = FIELDS.flatMap((field) => (stamp[field] ? `${field}: ${oneLine(stamp[field], 1000)}` : []))
  return `---\n${[...own, ...other].join('\n')}\n---\n${body}`
}

export function restamp(text: string, changes: Stamp): string {
  const note = parseNote(text)
  return inStyleOf(text, formatNote({ ...note, stamp: { ...note.stamp, ...changes } }))
}

export interface Writing {
  source: Source
  session?: string | undefined
  supersedes?: string | undefined
  /** Add to the end of what is there. */
  append?: boolean | undefined
}

/**
 * Returns a file's new content when `text` is written over `previous`. A stamp within `text` can mark the note as
 * superseded or ingested, but cannot make it more trusted. Secret tokens are removed from a note, because notes are
 * committed and given to later agents. Files that take no stamp are kept as given.
 */
export function compose(path: string, text: string, previous: string | undefined, writing: Writing): string {
  const joined = (earlier: string, later: string): string =>
    (writing.append ? earlier.replace(/[^\n]$/, '$&\n') : '') + later
  if (!takesStamp(path)) return joined(previous ?? '', text)
  const [old, given] = [parseNote(previous ?? ''), parseNote(withoutTokens(text))]
  const stamps = writing.append ? [given.stamp, old.stamp] : [given.stamp]
  const stamp = {
    status: stamps.some(({ status }) => status === 'superseded') ? 'superseded' : 'draft',
    source: stamps.some(({ source }) => source === 'ingested') ? 'ingested' : writing.source,
    session: writing.session,
    version: String((Number.parseInt(old.stamp.version ?? '', 10) || Number(previous !== undefined)) + 1),
    supersedes: writing.supersedes ?? stamps.find(({ supersedes }) => supersedes)?.supersedes,
  }
  const other = writing.append && given.other.length === 0 ? old.other : given.other
  return inStyleOf(previous, formatNote({ stamp, other, body: joined(old.body, given.body) }))
}

export function summaryOf({ other, body }: Note): string {
  const described = other.find((line) => /^(description|title):/i.test(line))?.replace(/^\w+:/, '')
  return oneLine(described ?? /^[#\s]*(.*)/.exec(body)?.[1] ?? '', 120)
}

/** Returns a function that says whether a path in `.agent/` has been superseded by another of these notes. */
export function supersededAmong(notes: { path: string; note: Note }[]): (path: string) => boolean {
  const tidy = (path: string): string => path.toLowerCase().replace(/^(\.\/)?(\.agent\/)?(memory\/)?/, '')
  const replaced = notes.flatMap(({ path, note: { stamp } }) =>
    stamp.supersedes && tidy(stamp.supersedes) !== tidy(path) ? tidy(stamp.supersedes) : [],
  )
  return (path) => replaced.includes(tidy(path))
}
