// Stores where each text in `.agent/` came from. A text is identified by its content, so its provenance survives an
// undo, a rename, a fork and an apply.

import { AGENT_FILES, isAt } from '../../model/agent-files.ts'
import { diagnose, tryDecodeText } from '../../model/encoding.ts'
import { NOTE_BYTES } from '../../model/limits.ts'
import type { Task } from '../../model/progress.ts'
import { type Note, parseNote } from '../../state/stamp.ts'
import type { Catalog } from '../../store/index.ts'
import { sha256 } from '../../tree/content.ts'
import type { Entry } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

/** The largest file that is read as a note, with room for its stamp. */
const MOST_READ = 2 * NOTE_BYTES

/** Format 5 did not record where most doubts arose. The migration gives them this id, which no workspace has. */
export const UNKNOWN_WORKSPACE = 0

/** The parts of a workspace that provenance needs. An import has these before its workspace exists. */
export type ProvenanceScope = Pick<Workspace, 'id' | 'store' | 'project' | 'family'>

export interface Provenance {
  by: 'user' | 'agent'
  /** The sessions that wrote any of the text. */
  sessions: string[]
  /** Why the text awaits a person's review. Absent if it is trusted. */
  doubt?: string | undefined
  /**
   * The workspace in which the doubt arose, and whose addresses and paths it may therefore name. Whoever copies a doubt
   * copies this too. It defaults to the workspace that stores the row, and is `UNKNOWN_WORKSPACE` in some old rows.
   */
  doubtedIn?: number | undefined
  /** The one workspace whose briefings may quote the text until it is reviewed. */
  home?: { id: number; name: string } | undefined
  /** The text was written after reading the web, so even in `home` it is served only as a working note. */
  isForWorkingNote?: true | undefined
  acceptedBy?: string | undefined
  /** For a task: the check that a person gave it, and the check that the host's progress.json had for it then. */
  givenCheck?: string | undefined
  checkOnHost?: string | undefined
  /** For a workspace, the tasks that a person gave and a command removed. */
  removedTasks?: Task[] | undefined
}

/** A parsed note, with an id that identifies its text. The id ignores the stamp and the line endings. */
export interface Text extends Note {
  id: string
  /** Whether it is a regular file that is small enough for pawl to read. */
  isNote: boolean
  /** Why the file cannot be decoded, with the line number. It then has no stamp and no body. */
  problem?: string | undefined
}

export function isMemory(path: string): boolean {
  return isAt(path, AGENT_FILES.memory, AGENT_FILES.inbox)
}

const { memory, inbox, goal, plan, context, decisions, errors } = AGENT_FILES
/** The paths in `.agent/` that a briefing may quote. */
export const QUOTED = [memory, inbox, goal, plan, context, decisions, errors]

/** Whether a path is one of the notes that an agent keeps to go on with its work, as opposed to long-term memory. */
export function isWorkingNote(path: string): boolean {
  return isAt(path, plan, context, decisions)
}

export function isQuoted(path: string): boolean {
  return isAt(path, ...QUOTED)
}

/** Returns the lines of a note that have a letter or a digit, trimmed. */
export function linesIn({ other, body }: Text): string[] {
  return [...other, ...body.split('\n')].flatMap((line) => (/[\p{L}\p{N}]/u.test(line) ? line.trim() : []))
}

export function titleId(title: string): string {
  return `title ${sha256(title)}`
}

export function textOf({ store }: ProvenanceScope, entry: Exclude<Entry, { type: 'dir' }>): Text {
  if (entry.type === 'link' || entry.size > MOST_READ)
    return {
      stamp: {},
      other: [],
      body: '',
      isNote: false,
      id: entry.type === 'link' ? `link ${sha256(entry.target)}` : entry.content,
    }
  const bytes = store.read(entry)
  const text = tryDecodeText(bytes)
  if (text === undefined) {
    const { line, problem } = diagnose(bytes)
    return { stamp: {}, other: [], body: '', isNote: true, id: entry.content, problem: `line ${line}: ${problem}` }
  }
  const note = parseNote(text)
  return { ...note, isNote: true, id: noteId(note) }
}

export function noteId({ other, body }: Note): string {
  return sha256(`${other.join('\n')}\0${body.trim()}`)
}

/**
 * Looks up provenance by a text's id. Downloads, task titles, task checks and conversations have provenance too, each
 * under an id that starts with its kind. An id can outlast its workspace, so any name or path in it must be hashed.
 */
export function provenanceOf(workspace: ProvenanceScope, id: string): Provenance | undefined {
  const row = workspace.store.catalog.get<{ body: string }>(
    'SELECT body FROM provenance WHERE root = ? AND text = ?',
    rootOf(workspace),
    id,
  )
  return row && (JSON.parse(row.body) as Provenance)
}

export function keepProvenance(workspace: ProvenanceScope, found: Map<string, Provenance>): void {
  for (const [id, provenance] of found)
    workspace.store.catalog.run(
      'INSERT OR REPLACE INTO provenance VALUES (?, ?, ?, ?)',
      rootOf(workspace),
      id,
      JSON.stringify({
        ...provenance,
        doubtedIn: provenance.doubt ? (provenance.doubtedIn ?? workspace.id) : undefined,
      }),
      workspace.id,
    )
}

/**
 * Returns the key under which provenance and the ledger are stored. It is the project's root, because they outlast its
 * workspaces, as applied memory and side effects do. Workspaces with no project may have nothing to do with each other,
 * so there only forks share a key.
 */
export function rootOf({ project, family }: Pick<ProvenanceScope, 'project' | 'family'>): string {
  return project.source.sharedKey ?? String(family)
}

/** Gives the provenance of a project that has moved to its new root. */
export function moveProvenance(catalog: Catalog, from: string, to: string): void {
  catalog.run('UPDATE OR REPLACE provenance SET root = ? WHERE root = ?', to, from)
}
