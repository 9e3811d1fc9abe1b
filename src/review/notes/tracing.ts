// Works out the provenance of a note as it is written, from what its writer had done by then.

import type { State } from '../../graph/index.ts'
import { AGENT_FILES, isAt } from '../../model/agent-files.ts'
import type { Task } from '../../model/progress.ts'
import type { Tag, Touch } from '../../protocol/supervisor.ts'
import { agentKey, inAgentDirectory } from '../../tree/agent-files.ts'
import { pathOf } from '../../tree/layout.ts'
import { type Key, same, type Tree } from '../../tree/tree.ts'
import { touchFinder, type Workspace } from '../../workspace/index.ts'
import { isCopied } from './copies.ts'
import { downloadReadBy, type Fetch } from './downloads.ts'
import { type Batch, fetchedBy } from './fetches.ts'
import { agentsChecks, removalsIn, tasksOf } from './given-tasks.ts'
import {
  isQuoted,
  isWorkingNote,
  linesIn,
  type Provenance,
  provenanceOf,
  type Text,
  textOf,
  titleId,
} from './provenance.ts'
import { changedNotes, judgeOrigin } from './verdicts.ts'

/** What is known of whoever writes a note. */
export interface Writer {
  by: Provenance['by']
  sessions: string[]
  /** Why this writer's notes must await a person's review. */
  doubt?: string | undefined
  doubtedIn?: Provenance['doubtedIn']
  unattended?: boolean | undefined
  /** Whether a note holds text from outside, and not only the writer's own words. */
  hasCopied?(key: Key, text: Text): boolean
}

export interface Writes extends State {
  after: Tree
  touches: Touch[]
  effects: Batch[]
  fetches: Map<Tag, string>
  downloads: Map<string, Provenance>
}

/** Returns the provenance of the notes and downloads that processes wrote between `writes.head` and `writes.after`. */
export function traceNotes(workspace: Workspace, writes: Writes): Map<string, Provenance> {
  let touchAt: ReturnType<typeof touchFinder> | undefined
  const writers = new Map<string, Writer>()
  const notes = provenanceBetween(workspace, writes, writes.after, (key) => {
    touchAt ??= touchFinder(writes.touches)
    const tags = touchAt(pathOf(workspace.layout, key))?.tags ?? []
    const writer = writers.get(tags.join()) ?? writerOf(workspace, tags, writes)
    writers.set(tags.join(), writer)
    return writer
  })
  return new Map([...writes.downloads, ...notes])
}

export function writerOf(workspace: Workspace, tags: Tag[], writes: Partial<Writes> = {}): Writer {
  const starts = tags.flatMap((tag) => workspace.log.started(tag) ?? [])
  if (starts.length === 0) return { by: 'agent', sessions: [], doubt: 'no step is known to have written it' }
  const [fetch] = tags.flatMap((tag): Fetch | Fetch[] => {
    const from = fetchedBy(workspace, tag, writes.fetches)
    return from ? { from } : (downloadReadBy(workspace, tag, writes) ?? [])
  })
  const { from, doubtedIn } = fetch ?? {}
  const isUnheard = starts.some(({ session = '' }) => {
    const { profile, conversations } = workspace.agentState.sessions?.[session] ?? {}
    return profile && conversations?.length === 0
  })
  return {
    by: 'agent',
    sessions: starts.flatMap(({ session }) => session ?? []),
    doubt: from ? afterFetch(from) : isUnheard ? 'its agent ran no hooks, so what that had read is unknown' : undefined,
    doubtedIn,
    unattended: starts.some(({ unattended }) => unattended),
    hasCopied: (key, text) => tags.some((tag) => isCopied(workspace, tag, key, text, writes)),
  }
}

export function afterFetch(from: string): string {
  return `it was written after reading ${from}`
}

export function provenanceBetween(
  workspace: Workspace,
  before: State,
  after: Tree,
  writerAt: (key: Key) => Writer,
): Map<string, Provenance> {
  const found = new Map(traceTasks(workspace, before, after, writerAt))
  for (const { key, path, entry } of changedNotes(before.head, after)) {
    if (!isQuoted(path)) continue
    const text = textOf(workspace, entry)
    const writer = writerAt(key)
    const { by, sessions } = writer
    const known = provenanceOf(workspace, text.id) ?? found.get(text.id)
    const isIngested = text.stamp.source === 'ingested' || isAt(path, AGENT_FILES.inbox)
    // A copy keeps the provenance of its original, unless a person vouches for it by writing it.
    if (known && !(by === 'user' && !isIngested && !known.acceptedBy)) {
      if (sessions.some((session) => !known.sessions.includes(session)))
        found.set(text.id, { ...known, sessions: [...new Set([...known.sessions, ...sessions])] })
      continue
    }
    const kept = keptFrom(workspace, before, key, text)
    const review = isIngested ? { doubt: 'it was ingested' } : reviewFor(workspace, writer, key, text, kept)
    found.set(text.id, {
      by: kept?.isSame && (!review.doubt || review.home) ? kept.by : by,
      sessions: [...new Set([...(kept?.sessions ?? []), ...sessions])],
      ...review,
    })
  }
  return found
}

function traceTasks(
  workspace: Workspace,
  { base, head }: State,
  after: Tree,
  writerAt: (key: Key) => Writer,
): [string, Provenance][] {
  const [from, to] = [agentKey(head, AGENT_FILES.progress), agentKey(after, AGENT_FILES.progress)]
  if (same(head.at(from), after.at(to))) return []
  const [old, now] = [tasksOf(workspace, head.at(from)), tasksOf(workspace, after.at(to))]
  return [
    ...doubtedTitles(old, now, writerAt(to)),
    ...agentsChecks(workspace, base, old, now),
    ...removalsIn(workspace, base, old, now),
  ]
}

type Review = Pick<Provenance, 'doubt' | 'doubtedIn' | 'home' | 'isForWorkingNote'>

/** Decides why a note awaits review, and where it is served meanwhile. `kept` has the same for its earlier lines. */
function reviewFor({ id, name }: Workspace, writer: Writer, key: Key, text: Text, kept: Review = {}): Review {
  const home = kept.home ?? { id, name }
  const { doubt, doubtedIn } = writer.doubt ? writer : kept
  if (kept.doubt && !kept.home) return { doubt, doubtedIn }
  if (writer.doubt) {
    const isOwnWords = isWorkingNote(inAgentDirectory(key) ?? '') && writer.hasCopied?.(key, text) === false
    return isOwnWords ? { doubt, doubtedIn, home, isForWorkingNote: true } : { doubt, doubtedIn }
  }
  if (kept.home) return { doubt, doubtedIn, home, isForWorkingNote: kept.isForWorkingNote }
  return writer.unattended ? { doubt: 'it was written with nobody watching', home } : {}
}

/**
 * Returns the provenance that a note inherits from its previous version, if any line of that version is still there.
 */
function keptFrom(
  workspace: Workspace,
  { base, head }: State,
  key: Key,
  text: Text,
): (Provenance & { isSame: boolean }) | undefined {
  const entry = head.at(key)
  if (!entry || entry.type === 'dir') return undefined
  const { status, reason, text: old } = judgeOrigin(workspace, key, entry, base)
  const lines = new Set(linesIn(old))
  const isSame = old.id === text.id
  // Undecodable text may share lines too. Otherwise a detour through another encoding would clear the doubt.
  const mayShareLines = old.problem || text.problem || linesIn(text).some((line) => lines.has(line))
  if (!isSame && !mayShareLines) return undefined
  const known = provenanceOf(workspace, old.id)
  const isSound = status === 'served'
  return {
    isSame,
    by: known?.by ?? 'user',
    doubt: isSound ? undefined : reason,
    doubtedIn: isSound ? undefined : known?.doubtedIn,
    home: isSound ? undefined : known?.home,
    isForWorkingNote: isSound ? undefined : known?.isForWorkingNote,
    sessions: [...(known?.sessions ?? []), ...(isSound && old.stamp.session ? [old.stamp.session] : [])],
  }
}

/**
 * Marks the new task titles of a doubted writer. A briefing must name its tasks, so it labels these instead of
 * withholding them.
 */
function doubtedTitles(old: Task[], now: Task[], { by, doubt, doubtedIn }: Writer): [string, Provenance][] {
  const known = new Set(old.map(({ title }) => title))
  return now.flatMap(({ title }): [string, Provenance][] =>
    doubt && title && !known.has(title) ? [[titleId(title), { by, sessions: [], doubt, doubtedIn }]] : [],
  )
}
