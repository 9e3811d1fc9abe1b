// Lists an agent's memory notes, and lets a person accept or reject those that wait for review.

import { shown } from '../evidence/index.ts'
import { type AgentView, type Rewriting, rewrite } from '../history/index.ts'
import { AGENT_FILES, agentPath, isAt } from '../model/agent-files.ts'
import { PawlError } from '../model/errors.ts'
import { cliIn, NOTHING_CHANGED, prose } from '../model/hints.ts'
import type { Moved } from '../protocol/api.ts'
import type { MemoryInfo } from '../protocol/handoff.ts'
import {
  isMemory,
  isMisencoded,
  isQuoted,
  judgeNote,
  type Provenance,
  provenanceOf,
  QUOTED,
  type Verdict,
} from '../review/index.ts'
import { restamp, summaryOf, supersededAmong, takesStamp } from '../state/stamp.ts'
import { same } from '../tree/tree.ts'
import type { Caller, Locked } from '../workspace/index.ts'

type Judged = ReturnType<AgentView['files']>[number] & Verdict

const { memory, inbox } = AGENT_FILES

/** Lists the memory notes. Only the note at the path `whole` comes with its text. */
export function listMemory(view: AgentView, whole?: string): MemoryInfo[] {
  // A note that is not memory, such as the plan, is listed only while it waits for review.
  const files = judged(view, QUOTED).filter(({ path, status }) => isMemory(path) || status !== 'served')
  // A withheld note is not trusted, so it cannot supersede another.
  const isReplaced = supersededAmong(
    files.flatMap(({ path, status, text }) => (status === 'withheld' ? [] : { path, note: text })),
  )
  return files.map(({ key, path, status, reason, text }) => ({
    path: shown(view.workspace.layout, key),
    status: status !== 'withheld' && (text.stamp.status === 'superseded' || isReplaced(path)) ? 'superseded' : status,
    reason,
    summary: summaryOf(text),
    id: text.id,
    text: text.isNote && !text.problem && whole === shown(view.workspace.layout, key) ? view.text(path) : undefined,
  }))
}

/** Accepts or rejects the notes at `paths` or, if that is empty, all the notes that wait for review. */
export async function review(
  workspace: Locked,
  caller: Caller,
  verdict: 'accept' | 'reject',
  paths: string[],
  seen?: string[],
): Promise<Moved & { paths: string[] }> {
  let chosen: Judged[] = []
  const moved = await rewrite(workspace, caller, ['memory', verdict, ...paths], (view) => {
    // Notes that were not named are skipped if rejecting would delete the user's own file, or if they cannot be read
    // and so would block accepting the others.
    const isMeant = ({ key, path, entry, status, text }: Judged): boolean =>
      status !== 'served' && (verdict === 'accept' ? !isMisencoded(path, text) : !same(entry, view.users.at(key)))
    chosen =
      paths.length > 0 ? paths.flatMap((path) => named(view, path, isMeant)) : judged(view, QUOTED).filter(isMeant)
    const other = seen && chosen.find(({ text }) => !seen.includes(text.id))
    if (other)
      throw new PawlError('conflict', `cannot ${verdict} ${other.path}: it has changed since you looked`, {
        hint: 'read it again',
      })
    return verdict === 'accept' ? accepting(view, chosen, caller.actor) : rejecting(view, chosen)
  })
  return { ...moved, paths: chosen.map(({ key }) => shown(workspace.layout, key)) }
}

function judged(view: AgentView, places: string[]): Judged[] {
  return places
    .flatMap((place) => view.files(place))
    .map((file) => ({ ...file, ...judgeNote(view.workspace, file.key, file.entry, view.users) }))
}

/** The notes that a given path names. A directory stands for the notes in it that wait for review. */
function named(view: AgentView, given: string, isMeant: (file: Judged) => boolean): Judged[] {
  const path = agentPath(given.replace(/\/$/, ''))
  const place = [path, `${memory}/${path}`, `${inbox}/${path}`].find((each) => view.files(each).length > 0)
  if (place === undefined || !isQuoted(place))
    throw new PawlError('not-found', `there is no memory at ${given}`, {
      hint: prose`list it with ${cliIn(view.workspace.subject)`memory ls`}`,
    })
  return judged(view, [place]).filter((file) => file.key === view.key(place) || isMeant(file))
}

function accepting(view: AgentView, chosen: Judged[], by: string): Rewriting {
  const provenance = new Map<string, Provenance>()
  const files = chosen.flatMap(({ key, path, text }): Rewriting['files'] => {
    provenance.set(text.id, { by: 'agent', sessions: [], ...provenanceOf(view.workspace, text.id), acceptedBy: by })
    if (!text.isNote) return []
    const isStamped = isMemory(path) && takesStamp(path)
    // `view.text` refuses a note that is not UTF-8, and names the line: accepting could not make it readable.
    const written = isStamped || isMisencoded(path, text) ? view.text(path) : undefined
    const data = written === undefined ? view.bytes(path) : restamp(written, { accepted: by })
    if (!isAt(path, inbox)) return [[key, data]]
    const place = memory + path.slice(inbox.length)
    if (view.tree.at(view.key(place)))
      throw new PawlError('conflict', prose`cannot accept ${path}: there is a ${place} already.${NOTHING_CHANGED}`)
    return [
      [view.key(place), data],
      [key, undefined],
    ]
  })
  return { files, provenance }
}

/** Restores the base's version of each note. A note is deleted if the base has none, or has the rejected text. */
function rejecting({ workspace }: AgentView, chosen: Judged[]): Rewriting {
  const { base } = workspace.state
  const files = chosen.map(({ key, entry }): Rewriting['files'][number] => {
    const old = base.at(key)
    return [key, old?.type === 'file' && !same(old, entry) ? workspace.store.read(old) : undefined]
  })
  return { files, provenance: new Map() }
}
