// Works out which agent a job starts, if any, and with what command.
import { posix } from 'node:path'
import type { Job } from '../exec/index.ts'
import type { WorkspaceOptions } from '../history/index.ts'
import { KNOWN_AGENTS, type KnownAgent, knownAgentOf } from '../model/agents.ts'
import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { abridge } from '../model/units.ts'
import { type Agent, hasRules, overlayOf } from '../policy/agents.ts'
import type { AgentInfo } from '../protocol/handoff.ts'
import { sha256 } from '../tree/content.ts'
import type { Workspace } from '../workspace/index.ts'

export interface AgentLaunch {
  name: string
  command: string[]
  profile: KnownAgent | undefined
  mcp: Agent['mcp']
}

/** How to launch the job as an agent's session. Undefined for a plain command. */
export function agentLaunchFor(workspace: Workspace, job: Job): AgentLaunch | undefined {
  const name = job.agent ?? knownAgentOf(job.command)
  if (name === undefined) {
    const program =
      posix
        .basename(job.command[0] ?? '')
        .replace(/[^\w-]/g, '')
        .slice(0, 32) || 'agent'
    return job.unattended ? { name: program, command: job.command, profile: undefined, mcp: undefined } : undefined
  }
  const agent = findAgent(workspace, name)
  if (needsFork(workspace, agent))
    throw new PawlError(
      'refused',
      `the agent ${name} has rules of its own, so it runs in a fork that was made for it`,
      {
        hint: prose`${cli`run --agent ${name}`} makes one, and so does \`fork({ agent })\` in the SDK`,
      },
    )
  const command = job.agent === undefined ? job.command : [...agent.run, ...job.command]
  const profile = knownAgentOf(command)
  if (agent.mcp && !profile)
    throw new PawlError(
      'invalid-policy',
      `pawl can limit the MCP servers of ${KNOWN_AGENTS.join(', ')}, and ${name} runs ${command[0]}`,
      {
        hint: 'write its `run` as a list that starts with one of those, or take `mcp` out',
      },
    )
  return { name, command, profile, mcp: agent.mcp }
}

export function listAgents(workspace: Workspace): AgentInfo[] {
  workspace.project.rulebook.reload()
  const names = new Set([...workspace.policy.agents.map(({ name }) => name), ...KNOWN_AGENTS])
  return [...names].map((name) => ({ name, forks: needsFork(workspace, findAgent(workspace, name)) }))
}

/** The options that a fork needs so that the agent can run in it. */
export function workspaceOptionsFor(workspace: Workspace, name: string): Pick<WorkspaceOptions, 'policy' | 'forAgent'> {
  const agent = findAgent(workspace, name)
  return { policy: overlayOf(agent), forAgent: { name, rules: digestOf(agent) } }
}

function findAgent(workspace: Workspace, name: string): Agent {
  const { rulebook } = workspace.project
  rulebook.reload()
  rulebook.checkTrusted()
  const { agents } = workspace.policy
  const defined = agents.find((agent) => agent.name === name)
  if (defined) return defined
  if (knownAgentOf([name]) === name) return { name, run: [name], rules: { files: [], hosts: [], pass: [] } }
  throw new PawlError('not-found', `there is no agent named ${JSON.stringify(name)}`, {
    hint: `there are ${abridge([...new Set([...agents.map((agent) => agent.name), ...KNOWN_AGENTS])], 12)}; define more under \`agents:\` in pawl.yaml`,
  })
}

function needsFork({ config: { forAgent } }: Workspace, agent: Agent): boolean {
  return hasRules(agent) && (forAgent?.name !== agent.name || forAgent.rules !== digestOf(agent))
}

function digestOf(agent: Agent): string {
  return sha256(JSON.stringify(overlayOf(agent)))
}
