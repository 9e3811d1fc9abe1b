// Where each text in `.agent/` came from. It goes by the text, so it outlasts an undo, a rename, a fork and an apply.

import { AGENT_FILES, isAt } from '../../model/agent-files.ts'
import { diagnose, tryDecodeText } from '../../model/encoding.ts'
import { NOTE_BYTES } from '../../model/limits.ts'
import type { Task } from '../../model/progress.ts'
import { type Note, parseNote } from '../../state/stamp.ts'
import { sha256 } from '../../tree/content.ts'
import type { Entry } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

/** With its stamp. */
const MOST_READ = 2 * NOTE_BYTES

/** As much of a workspace as it takes, which is there before the workspace is. */
export type Keeper = Pick<Workspace, 'store' | 'project' | 'family'>

export interface Provenance {
  by: 'user' | 'agent'
  /** Those that had a hand in it. */
  sessions: string[]
  /** Why it waits for a person. */
  doubt?: string | undefined
  /** The workspace in which it is served meanwhile. */
  home?: { id: number; name: string } | undefined
  /** It was written after reading the web, so even there it is served only as a working note. */
  isForWorkingNote?: true | undefined
  acceptedBy?: string | undefined
  /** For a task, the check that a person gave it, and the one that the host's file had for it then. */
  givenCheck?: string | undefined
  checkOnHost?: string | undefined
  /** For a workspace, the tasks that a person gave and a command removed. */
  removedTasks?: Task[] | undefined
}

/** A file, with the id of its text. Its stamp and its line ends are no part of that. */
export interface Text extends Note {
  id: string
  /** It is a plain file of a size that pawl reads. */
  isNote: boolean
  /** Why its bytes are no text, with the line. It then has no stamp and no body. */
  problem?: string | undefined
}

export function isMemory(path: string): boolean {
  return isAt(path, AGENT_FILES.memory, AGENT_FILES.inbox)
}

const { memory, inbox, goal, plan, context, decisions, errors } = AGENT_FILES
/** What a briefing may quote. */
export const QUOTED = [memory, inbox, goal, plan, context, decisions, errors]

/** What an agent writes down to go on with its work, as against long-term memory. */
export function isWorkingNote(path: string): boolean {
  return isAt(path, plan, context, decisions)
}

export function isQuoted(path: string): boolean {
  return isAt(path, ...QUOTED)
}

/** Those of its lines that say something. */
export function linesIn({ other, body }: Text): string[] {
  return [...other, ...body.split('\n')].flatMap((line) => (/[\p{L}\p{N}]/u.test(line) ? line.trim() : []))
}

export function titleId(title: string): string {
  return `title ${sha256(title)}`
}

export function textOf({ store }: Keeper, entry: Exclude<Entry, { type: 'dir' }>): Text {
  if (entry.type === 'link' || entry.size > MOST_READ)
    return {
      stamp: {},
      other: [],
      body: '',
      isNote: false,
      id: entry.type === 'link' ? `link ${entry.target}` : entry.content,
    }
  const bytes = store.read(entry)
  const text = tryDecodeText(bytes)
  if (text === undefined) {
    const { line, problem } = diagnose(bytes)
    return { stamp: {}, other: [], body: '', isNote: true, id: entry.content, problem: `line ${line}: ${problem}` }
  }
  const note = parseNote(text)
  return { ...note, isNote: true, id: sha256(`${note.other.join('\n')}\0${note.body.trim()}`) }
}

/** A download, a task's title and check, and a conversation have one too, each under an id that starts with its kind. */
export function provenanceOf(workspace: Keeper, id: string): Provenance | undefined {
  const row = workspace.store.catalog.get<{ body: string }>(
    'SELECT body FROM provenance WHERE root = ? AND text = ?',
    rootOf(workspace),
    id,
  )
  return row && (JSON.parse(row.body) as Provenance)
}

export function keepProvenance(workspace: Keeper, found: Map<string, Provenance>): void {
  for (const [id, provenance] of found)
    workspace.store.catalog.run(
      'INSERT OR REPLACE INTO provenance VALUES (?, ?, ?)',
      rootOf(workspace),
      id,
      JSON.stringify(provenance),
    )
}

/**
 * Under what provenance and the ledger are stored. They outlast a project's workspaces, as applied memory and side
 * effects do. Workspaces with no project may be strangers to each other, so there only forks share them.
 */
export function rootOf({ project, family }: Pick<Keeper, 'project' | 'family'>): string {
  return project.isHosted ? project.root : String(family)
}
