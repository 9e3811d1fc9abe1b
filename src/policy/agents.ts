// Reads `agents:` and `checks:` in pawl.yaml, and applies an agent's rules to a policy.

import { isMap, isSeq } from 'yaml'
import { isName } from '../model/names.ts'
import type { AgentSettings, PolicySettings } from '../model/policy/settings.ts'
import { VERDICTS } from '../model/rules.ts'
import { isBlank, type PolicyDocument, type Readers, word } from './document.ts'
import type { Policy } from './policy.ts'
import { command } from './workspace-settings.ts'

export type AgentRules = Pick<Policy, 'files' | 'hosts' | 'networkDefault' | 'pass'>

/** The settings that an agent can also have for itself. */
export type RuleSettings = Pick<PolicySettings, 'files' | 'network' | 'env'>

export type McpServer = { command: string[] } | { url: string }

export interface Agent {
  name: string
  /** The command that starts the agent. By default it is the agent's name. */
  run: string[]
  rules: AgentRules
  /** The definitions of the only MCP servers that the agent may use. If absent, it uses those in its own settings. */
  mcp?: Record<string, McpServer>
}

const EXAMPLE = 'reviewer: { run: [claude, -p, Review the last commit], files: { .: read-only }, mcp: {} }'
const NAMING = 'has letters, digits, dashes and underscores'

/** The readers for `checks:` and `agents:`. `ruleReaders` reads an agent's `files`, `network` and `env`. */
export function agentReaders(
  yaml: PolicyDocument,
  policy: Policy,
  ruleReaders: (rules: AgentRules) => Readers<RuleSettings>,
): Readers<Pick<PolicySettings, 'checks' | 'agents'>> {
  const replacing = <T extends { name: string }>(earlier: T[], own: T[]): T[] => [
    ...earlier.filter(({ name }) => !own.some((each) => each.name === name)),
    ...own,
  ]
  return {
    checks: (node) => {
      const own = yaml.entries(node, 'test: npm test').map(({ name, key, value }) => {
        if (!isName(name)) yaml.refuse(key, `the name of a check ${NAMING}`)
        return { name, run: isBlank(value) ? yaml.refuse(key, 'a check needs a command') : command(yaml, value) }
      })
      policy.checks = replacing(policy.checks, own)
    },
    agents: (node) => {
      const own = yaml.entries(node, EXAMPLE).map(({ name, key, value }) => {
        if (!isName(name) || name.length > 48) yaml.refuse(key, `the name of an agent ${NAMING}, and at most 48`)
        const agent: Agent = { name, run: [name], rules: { files: [], hosts: [], pass: [] } }
        const run = (given: unknown): unknown => (agent.run = words(yaml, given))
        const mcp = (given: unknown): unknown => (agent.mcp = readServers(yaml, given))
        yaml.read<AgentSettings>(value, EXAMPLE, { run, mcp, ...ruleReaders(agent.rules) }, ['mcp'])
        return agent
      })
      policy.agents = replacing(policy.agents, own)
    },
  }
}

export function hasRules({ rules: { files, hosts, pass, networkDefault } }: Agent): boolean {
  return files.length + hosts.length + pass.length > 0 || networkDefault !== undefined
}

/** The policy for the fork that an agent runs in: `policy` with that agent's own rules added. */
export function withRulesOf(policy: Policy, name: string): Policy {
  const {
    files = [],
    hosts = [],
    pass = [],
    networkDefault,
  } = policy.agents.find((agent) => agent.name === name)?.rules ?? {}
  return {
    ...policy,
    agents: [],
    pass: [...policy.pass, ...pass],
    files: [...policy.files, ...files],
    hosts: [...policy.hosts, ...hosts],
    ...(networkDefault && { networkDefault }),
  }
}

/** An agent's rules as an object in the shape of pawl.yaml. */
export function overlayOf({ rules: { files, hosts, pass, networkDefault } }: Pick<Agent, 'rules'>): object {
  const lists = VERDICTS.map((verdict) => [
    verdict,
    hosts.flatMap(({ subject, rule }) => (rule === verdict ? subject : [])),
  ])
  return {
    files: Object.fromEntries(files.map(({ subject, rule }) => [subject, rule])),
    network: { default: networkDefault?.rule, ...Object.fromEntries(lists) },
    env: { pass },
  }
}

function readServers(yaml: PolicyDocument, node: unknown): Record<string, McpServer> {
  const example = 'docs: [npx, docs-server]'
  const servers = (isSeq(node) && node.items.length === 0 ? [] : yaml.entries(node, example)).map(
    ({ name, key, value }) => {
      if (!/^[A-Za-z0-9][\w-]*$/.test(name)) yaml.refuse(key, `the name of a server ${NAMING}`)
      if (isMap(value) || isBlank(value)) yaml.refuse(key, `a server is a URL or a command, as in \`${example}\``)
      return [name, /^https?:\/\//.test(word(value)) ? { url: word(value) } : { command: words(yaml, value) }]
    },
  )
  return Object.fromEntries(servers)
}

/**
 * Reads a command as a list of words. A line with no shell syntax is split, so that pawl can see which program it runs.
 * Any other line runs through `sh -c`.
 */
function words(yaml: PolicyDocument, node: unknown): string[] {
  if (isSeq(node))
    return node.items.length > 0 ? node.items.map((item) => yaml.text(item)) : yaml.refuse(node, 'expected a command')
  const line = command(yaml, node)
  return /^[\w@%+:,./-]+( +[\w@%+=:,./-]+)*$/.test(line) ? line.split(/ +/) : ['sh', '-c', `${line} "$@"`, 'sh']
}
