// Works out the provenance of a note as it is written, from what its writer had done by then.
import { bytesOf } from '../../evidence/describe.ts'
import { effectTables, StepReader } from '../../evidence/steps.ts'
import { AGENT_FILES, isAt } from '../../model/agent-files.ts'
import { subjectsOf } from '../../protocol/effects.ts'
import type { Tag, Touch } from '../../protocol/supervisor.ts'
import { pathOf } from '../../tree/layout.ts'
import type { Key, Tree } from '../../tree/tree.ts'
import { touchFinder } from '../attribution.ts'
import type { State, Workspace } from '../workspace.ts'
import { type Batch, fetchedBy } from './fetches.ts'
import { isMemory, isQuoted, type Provenance, provenanceOf, type Text, textOf } from './provenance.ts'
import { changedNotes, judgeNote } from './verdicts.ts'

const DOWNLOADS_TRACED = 100
/** Every program reads these, and they say nothing of what it wrote. */
const INSTALLED = /(^|\/)(node_modules|site-packages|vendor|\.cache|\.npm|\.cargo|\.local|bin|lib)\//

/** What is known of whoever writes a note. */
export interface Writer {
  by: Provenance['by']
  sessions: string[]
  /** Why what it writes waits in quarantine. */
  doubt?: string | undefined
  unattended?: boolean | undefined
}

export interface Writes extends State {
  after: Tree
  touches: Touch[]
  effects: Batch[]
  fetches: Map<Tag, string>
}

/** For what processes wrote between `head` and `after`. */
export function traceNotes(workspace: Workspace, writes: Writes): Map<string, Provenance> {
  let touchAt: ReturnType<typeof touchFinder> | undefined
  const writers = new Map<string, Writer>()
  return provenanceBetween(workspace, writes, writes.after, (key) => {
    touchAt ??= touchFinder(writes.touches)
    const tags = touchAt(pathOf(workspace.layout, key))?.tags ?? []
    const writer = writers.get(tags.join()) ?? writerOf(workspace, tags, writes)
    writers.set(tags.join(), writer)
    return writer
  })
}

export function writerOf(workspace: Workspace, tags: Tag[], { effects = [], fetches }: Partial<Writes> = {}): Writer {
  const starts = tags.flatMap((tag) => workspace.log.started(tag) ?? [])
  if (starts.length === 0) return { by: 'agent', sessions: [], doubt: 'no step is known to have written it' }
  const [from] = tags.flatMap(
    (tag) => fetchedBy(workspace, tag, fetches) ?? downloadReadBy(workspace, tag, effects) ?? [],
  )
  const isUnheard = starts.some(({ session = '' }) => {
    const { profile, conversations } = workspace.settings.sessions?.[session] ?? {}
    return profile && conversations?.length === 0
  })
  return {
    by: 'agent',
    sessions: starts.flatMap(({ session }) => session ?? []),
    doubt: from ? afterFetch(from) : isUnheard ? 'its agent ran no hooks, so what that had read is unknown' : undefined,
    unattended: starts.some(({ unattended }) => unattended),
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
  const found = new Map<string, Provenance>()
  for (const { key, path, entry } of changedNotes(before.head, after).filter((note) => isQuoted(note.path))) {
    const text = textOf(workspace, entry)
    const { by, sessions, unattended, doubt: suspicion } = writerAt(key)
    const known = provenanceOf(workspace, text.id) ?? found.get(text.id)
    const isIngested = text.stamp.source === 'ingested' || isAt(path, AGENT_FILES.inbox)
    // A copy is no better than its original, unless a person vouches for it.
    if (known && !(by === 'user' && !isIngested && !known.acceptedBy)) {
      if (sessions.some((session) => !known.sessions.includes(session)))
        found.set(text.id, { ...known, sessions: [...new Set([...known.sessions, ...sessions])] })
      continue
    }
    const kept = keptFrom(workspace, before, key, path, text)
    const doubt = isIngested ? 'it was ingested' : (suspicion ?? (kept?.home ? undefined : kept?.doubt))
    const home = doubt
      ? undefined
      : (kept?.home ?? (unattended ? { id: workspace.id, name: workspace.name } : undefined))
    found.set(text.id, {
      by: kept?.isSame && !doubt ? kept.by : by,
      sessions: [...new Set([...(kept?.sessions ?? []), ...sessions])],
      doubt: doubt ?? (home && 'it was written with nobody watching'),
      home,
    })
  }
  return found
}

/** The standing of the version before, if any line of that is still there. */
function keptFrom(
  workspace: Workspace,
  { base, head }: State,
  key: Key,
  path: string,
  text: Text,
): (Provenance & { isSame: boolean }) | undefined {
  const entry = head.at(key)
  if (!entry || entry.type === 'dir') return undefined
  const { status, reason, isHosts, text: old } = judgeNote(workspace, key, entry, base)
  const lines = new Set(old.body.split('\n').map((line) => line.trim()))
  const isSame = old.id === text.id
  if (!isSame && !text.body.split('\n').some((line) => /\w/.test(line) && lines.has(line.trim()))) return undefined
  const known = provenanceOf(workspace, old.id)
  // The user's own goal and plan need no stamp.
  const isSound = status === 'served' || (isHosts && !isMemory(path))
  return {
    ...{
      isSame,
      by: known?.by ?? 'user',
      doubt: isSound ? undefined : reason,
      home: isSound ? undefined : known?.home,
    },
    sessions: [...(known?.sessions ?? []), ...(isSound && old.stamp.session ? [old.stamp.session] : [])],
  }
}

/** A file that the step read, and that an earlier one wrote while it was connected. */
function downloadReadBy(workspace: Workspace, tag: Tag, fresh: Batch[]): string | undefined {
  const { log, store } = workspace
  const downloads = log.latest('fetched', DOWNLOADS_TRACED).filter(({ direct }) => direct)
  if (downloads.length === 0) return undefined
  const tables = [
    ...effectTables(store, log.ofStep(tag)),
    ...fresh.flatMap((batch) => (batch.tag === tag ? batch.table : [])),
  ]
  const moved = tables.flatMap((table) => subjectsOf(table, 'rename', 'ok')).map((both) => both.split('\0')[0] ?? '')
  const read = new Set(
    [...tables.flatMap((table) => subjectsOf(table, 'read', 'ok')), ...moved].filter((path) => !INSTALLED.test(path)),
  )
  const reader = new StepReader(workspace)
  for (const { step, from } of downloads) {
    const file = reader.step(step)?.changes.find(({ path, pathBase64 }) => read.has(bytesOf(path, pathBase64)))
    if (file) return `${file.path}, from ${from}`
  }
  return undefined
}
