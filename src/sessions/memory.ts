// What memory there is, and a person's word on what waits.
import { shown } from '../evidence/describe.ts'
import { AGENT_FILES, agentPath, isAt } from '../model/agent-files.ts'
import { PawlError } from '../model/errors.ts'
import type { Moved } from '../protocol/api.ts'
import type { MemoryInfo } from '../protocol/handoff.ts'
import { restamp, summaryOf, supersededAmong, takesStamp } from '../state/stamp.ts'
import { same } from '../tree/tree.ts'
import { type AgentView, type Rewriting, rewrite } from '../workspace/agent-directory.ts'
import { isMemory, type Provenance, provenanceOf } from '../workspace/memory/provenance.ts'
import { judgeNote, type Verdict } from '../workspace/memory/verdicts.ts'
import type { Caller, Workspace } from '../workspace/workspace.ts'

type Judged = ReturnType<AgentView['files']>[number] & Verdict

const { memory, inbox } = AGENT_FILES

export function listMemory(view: AgentView): MemoryInfo[] {
  const files = judged(view, [memory, inbox])
  // What is not believed cannot replace what is.
  const isReplaced = supersededAmong(
    files.flatMap(({ path, status, text }) => (status === 'withheld' ? [] : { path, note: text })),
  )
  return files.map(({ key, path, status, reason, text }) => ({
    path: shown(view.workspace.layout, key),
    status: status !== 'withheld' && (text.stamp.status === 'superseded' || isReplaced(path)) ? 'superseded' : status,
    reason,
    summary: summaryOf(text),
  }))
}

/** With no `paths`, all that waits. Call in the workspace's turn. */
export async function review(
  workspace: Workspace,
  caller: Caller,
  verdict: 'accept' | 'reject',
  paths: string[],
): Promise<Moved & { paths: string[] }> {
  let chosen: Judged[] = []
  const moved = await rewrite(workspace, caller, ['memory', verdict, ...paths], (view) => {
    chosen =
      paths.length > 0
        ? paths.flatMap((path) => named(view, path))
        : judged(view, [memory, inbox]).filter(({ status }) => status !== 'served')
    return verdict === 'accept' ? accepting(view, chosen, caller.actor) : rejecting(view, chosen)
  })
  return { ...moved, paths: chosen.map(({ key }) => shown(workspace.layout, key)) }
}

function judged(view: AgentView, places: string[]): Judged[] {
  return places
    .flatMap((place) => view.files(place))
    .map((file) => ({ ...file, ...judgeNote(view.workspace, file.key, file.entry, view.users) }))
}

/** A directory stands for what waits in it. */
function named(view: AgentView, given: string): Judged[] {
  const path = agentPath(given.replace(/\/$/, ''))
  const place = [path, `${memory}/${path}`, `${inbox}/${path}`].find((each) => view.files(each).length > 0)
  if (place === undefined || (!isMemory(place) && !isAt(place, ...Object.values(AGENT_FILES))))
    throw new PawlError('not-found', `there is no memory at ${given}`, {
      hint: `list it with \`pawl memory ls${view.workspace.flag}\``,
    })
  return judged(view, [place]).filter((file) => file.key === view.key(place) || file.status !== 'served')
}

function accepting(view: AgentView, chosen: Judged[], by: string): Rewriting {
  const provenance = new Map<string, Provenance>()
  const files = chosen.flatMap(({ key, path, text }): Rewriting['files'] => {
    provenance.set(text.id, { by: 'agent', sessions: [], ...provenanceOf(view.workspace, text.id), acceptedBy: by })
    if (!text.isNote) return []
    const bytes = view.bytes(path)
    const data = takesStamp(path) && !bytes?.includes(0) ? restamp(view.text(path) ?? '', { accepted: by }) : bytes
    if (!isAt(path, inbox)) return [[key, data]]
    const place = memory + path.slice(inbox.length)
    if (view.tree.at(view.key(place)))
      throw new PawlError('conflict', `cannot accept ${path}: there is a ${place} already. Nothing was changed.`)
    return [
      [view.key(place), data],
      [key, undefined],
    ]
  })
  return { files, provenance }
}

/** The version that the user has comes back, if that is one that may be served. */
function rejecting({ workspace }: AgentView, chosen: Judged[]): Rewriting {
  const { base } = workspace.state
  const files = chosen.map(({ key, entry }): Rewriting['files'][number] => {
    const old = base.at(key)
    const isSound =
      old?.type === 'file' && !same(old, entry) && judgeNote(workspace, key, old, base).status === 'served'
    return [key, isSound ? workspace.store.read(old) : undefined]
  })
  return { files, provenance: new Map() }
}
