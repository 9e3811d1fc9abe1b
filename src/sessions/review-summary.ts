// Builds the review summary of a workspace: its goal, its changes, its checks and its approvals.

import { type Description, describe, Sources } from '../evidence/index.ts'
import { AgentView, approvalsOf, stateId } from '../history/index.ts'
import { AGENT_FILES } from '../model/agent-files.ts'
import type { Change } from '../protocol/api.ts'
import type { CheckInfo } from '../protocol/handoff.ts'
import type { Preview } from '../protocol/live.ts'
import type { ReviewSummary } from '../protocol/record.ts'
import { graft } from '../tree/draft.ts'
import { markIgnored } from '../tree/ignore.ts'
import { OUTSIDE } from '../tree/layout.ts'
import type { Tree } from '../tree/tree.ts'
import { beforeOwnWork, type Caller, type Locked, type Registry } from '../workspace/index.ts'
import { quoted } from './briefing/briefing.ts'
import { listChecks } from './checks.ts'

interface SummaryRequest {
  caller: Caller
  /** The project before the changes that are to be listed. */
  start: Tree | undefined
  previews: Preview[]
}

export async function reviewSummaryOf(
  registry: Registry,
  workspace: Locked,
  request: SummaryRequest,
): Promise<ReviewSummary> {
  const { caller, previews } = request
  const view = await AgentView.of(workspace)
  const { store, layout, log, state, info, redactor, scratch } = workspace
  const since = (tree: Tree): Description => describe(store, layout, tree, scratch.leaveOut(tree, state.head))
  const pending = since(state.base)
  const start = graft(request.start ?? beforeOwnWork(workspace), state.base, [OUTSIDE])
  const all = start.digest === state.base.digest ? pending : since(start)
  const listed = new Set(all === pending ? [] : pending.changes.map(({ path }) => path))
  // A pending change is listed as pending, even if it reverts a change that was applied.
  const applied = all === pending ? [] : all.changes.filter(({ path }) => !listed.has(path))
  const isOutside = ({ path }: Change): boolean => path.startsWith('/')
  const both = [...pending.changes, ...applied.map((change) => ({ ...change, applied: true as const }))]
  const changes = markIgnored(store, layout, [state.base, state.head], both).filter((change) => !isOutside(change))
  const past = new Sources(store.catalog, workspace.project.id).pastOf([workspace.id, log.lastStep])
  const [imported] = [...past.keys()].flatMap((id) => registry.evidence(id)?.log.provenance ?? [])
  const shownCommand = ({ name, command, step }: CheckInfo): string[] => {
    const result = log.checks().get(name)
    return redactor.words((step !== undefined && result?.redacted) || command)
  }
  return {
    workspace: info.name,
    project: info.project,
    engine: info.engine,
    at: new Date().toISOString(),
    step: log.lastStep,
    state: stateId(workspace),
    goal: redactor.text(quoted(view, AGENT_FILES.goal)),
    changes,
    ignored: changes.filter(({ ignoredRoot }) => ignoredRoot).length,
    git: all.git,
    outside: pending.changes.filter(isOutside),
    checks: listChecks(view, caller).map((check) => ({ ...check, command: shownCommand(check) })),
    approvals: approvalsOf(workspace),
    previews,
    policy: workspace.policy.hash,
    imported,
    log: log.chain.head,
    sources: [...past].map(([id, step]) => ({ id, name: registry.evidence(id)?.name ?? `#${id}`, step })),
  }
}
