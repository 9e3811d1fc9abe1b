// Decides which part of a policy goes to other tenants. It lists what may go, so that a new setting stays behind.
import { isIP } from 'node:net'
import { isRestricted, SWITCHES, type Verdict } from '../model/rules.ts'
import { type AgentRules, overlayOf } from '../policy/agents.ts'
import {
  couldLoosenHost,
  decideHost,
  formatEndpoint,
  isLooserVerdict,
  LOCALHOST,
  parseHost,
  WEB_PORTS,
} from '../policy/hosts.ts'
import { couldLoosen, placeRules } from '../policy/paths.ts'
import type { Places } from '../policy/pattern.ts'
import { DEFAULT_POLICY, NETWORK_DEFAULTS, type Policy, parsePolicy, type Setting } from '../policy/policy.ts'
import type { OwnRules } from '../sources/index.ts'

/**
 * Returns what other tenants get of a workspace's `own` rules, which gave it `policy`. A repository's pawl.yaml goes as
 * it is, because it is confined wherever it is read.
 */
export function rulesToShare(own: OwnRules, policy: Policy, places: Places): OwnRules {
  const fetched = own.overlays.filter((each) => typeof each !== 'string')
  if (own.rules.length === 0 && fetched.length === own.overlays.length) return own
  return { rules: [], overlays: [...fetched, JSON.stringify(sharedPolicy(policy, DEFAULT_POLICY, places))] }
}

/** Narrows the result of `rulesToShare` for a tenant whose policy may be stricter than the default one. */
export function rulesForTenant({ overlays }: OwnRules, beneath: Policy, places: Places): OwnRules {
  const narrowed = (text: string): string => JSON.stringify(sharedPolicy(parsePolicy(text), beneath, places))
  return { rules: [], overlays: overlays.map((each) => (typeof each === 'string' ? narrowed(each) : each)) }
}

/**
 * Returns, in the shape of pawl.yaml, the commands of `policy` and those of its rules that allow no more than `beneath`
 * does. Secrets, passed variables, commands that run on the host, and places for artifacts are left out.
 */
function sharedPolicy(policy: Policy, beneath: Policy, places: Places): object {
  const rulesOf = (rules: AgentRules): object => overlayOf({ rules: noLooser(rules, beneath, places) })
  const byName = <T extends { name: string }>(list: T[], value: (each: T) => unknown): object =>
    Object.fromEntries(list.map((each) => [each.name, value(each)]))
  const stricter = SWITCHES.filter((name) => isLooserVerdict(beneath[name].rule, policy[name].rule))
  const { setup, record, idleTimeoutSeconds: idle } = policy
  const usual = beneath.idleTimeoutSeconds ?? Number.POSITIVE_INFINITY
  return {
    ...rulesOf(policy),
    ...Object.fromEntries(stricter.map((name) => [name, policy[name].rule])),
    setup: setup.length > 0 ? setup : undefined,
    services: byName(policy.services, ({ run, port }) => ({ run, port })),
    checks: byName(policy.checks, ({ run }) => run),
    agents: byName(policy.agents, ({ run, rules, mcp }) => ({ run, ...rulesOf(rules), mcp: mcp && serversOf(mcp) })),
    record: record === DEFAULT_POLICY.record ? undefined : record,
    idleTimeoutSeconds: idle !== null && idle < usual ? idle : undefined,
  }
}

function noLooser({ files, hosts, networkDefault }: AgentRules, beneath: Policy, places: Places): AgentRules {
  const before = placeRules(beneath.files, places)
  const strictness = (setting: Policy['networkDefault']): number => NETWORK_DEFAULTS.indexOf(setting?.rule ?? 'web')
  const isStricter = strictness(networkDefault) > strictness(beneath.networkDefault)
  const narrowed = (each: Setting<Verdict>): Setting<Verdict>[] => {
    if (each.rule !== 'allow') return couldLoosenHost(beneath, each) ? [] : [each]
    return isStricter ? onPublicWeb(each, beneath) : []
  }
  return {
    files: lastOfEach(placeRules(files, places).filter(({ tier }) => tier === 'written')).filter(
      (each) => isRestricted(each.rule) && !couldLoosen(before, each, places),
    ),
    hosts: lastOfEach(lastOfEach(hosts).flatMap(narrowed)),
    pass: [],
    ...(isStricter && { networkDefault }),
  }
}

/** Narrows a rule that allows a host to those of its web ports that `beneath` allows too. */
function onPublicWeb(rule: Setting<Verdict>, beneath: Policy): Setting<Verdict>[] {
  const { host = LOCALHOST, port: only } = parseHost(rule.subject) ?? {}
  if (host === LOCALHOST || isIP(host)) return []
  return WEB_PORTS.filter((port) => (only ?? port) === port)
    .filter((port) => decideHost(beneath, { host: host.replace('*', 'any'), port }, undefined, []).verdict === 'allow')
    .map((port) => ({ ...rule, subject: formatEndpoint({ host, port }) }))
}

function lastOfEach<T extends { subject: string }>(rules: T[]): T[] {
  return rules.filter((rule) => rules.findLast(({ subject }) => subject === rule.subject) === rule)
}

/** An MCP server's URL is often its credential, so only the servers that are commands go. */
function serversOf(mcp: NonNullable<Policy['agents'][number]['mcp']>): object {
  return Object.fromEntries(
    Object.entries(mcp).flatMap(([name, each]) => ('url' in each ? [] : [[name, each.command]])),
  )
}
