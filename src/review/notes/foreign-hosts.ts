// Which of a step's connections count as the web. Package registries and the agent's own model do not.

import { originOf } from '../../access/index.ts'
import { registryEndpoints } from '../../egress/index.ts'
import { toText } from '../../model/paths.ts'
import { hostMatch, parseHost } from '../../policy/hosts.ts'
import { type EffectTable, subjectsOf } from '../../protocol/effects.ts'
import type { Tag } from '../../protocol/supervisor.ts'
import type { Workspace } from '../../workspace/index.ts'

/** Returns the web hosts that a step connected to in `table`, each as `HOST:PORT`, and the names whose records it read. */
export function foreignHosts(workspace: Workspace, tag: Tag, table: EffectTable): string[] {
  const { agentState, log, project } = workspace
  const reached = subjectsOf(table, 'connect', 'ok').filter((subject) => /^[^/]+:\d+$/.test(subject))
  reached.push(...subjectsOf(table, 'records'))
  if (reached.length === 0) return []
  const session = agentState.sessions?.[log.started(tag)?.session ?? '']
  // A built-in agent's own step only talks to its provider and sends telemetry. Its hooks report what it fetches.
  if (session?.profile && session.step === tag) return []
  const origin = originOf(workspace, workspace.workingCopy, tag)
  origin.registries ??= registryEndpoints(origin.env, toText(project.rulebook.places.home), project.hostDirectory)
  const provider = session && !session.profile ? session.provider : []
  return [...new Set(reached)].filter((subject) => {
    const { host = '', port = 0 } = parseHost(subject) ?? {}
    const isRegistry = origin.registries?.some((each) => each.host === host && each.port === port)
    return !isRegistry && !provider.some((pattern) => hostMatch(pattern, { host, port }) >= 0)
  })
}
