// Confines the pawl.yaml of a fetched repository, which nobody on this machine has read or trusted.
import type { AgentRules } from './agents.ts'
import { formatEndpoint, hostMatch, LOCALHOST, parseHost, WEB_PORTS } from './hosts.ts'
import { loosenings, tightened } from './loosening.ts'
import { couldLoosen, placeRules } from './paths.ts'
import { type Places, parsePattern } from './pattern.ts'
import { DEFAULT_POLICY, POLICY_FILE, type Policy } from './policy.ts'

const ADDRESS = /^[\d.]+$|:/

/**
 * Returns what holds of `written`, and describes the rest. It keeps what happens inside the workspace and every rule
 * that is stricter than the default. A setting that is not named here is left out.
 */
export function confined(written: Policy, places: Places): { policy: Policy; ignored: string[] } {
  const { setup, services, checks, scratch, resources, idleTimeoutSeconds, image } = written
  const rulesOf = (rules: AgentRules): AgentRules => {
    const { files, hosts, networkDefault } = tightened(DEFAULT_POLICY, { ...DEFAULT_POLICY, ...rules }, places)
    const isLoose = rules.networkDefault?.rule === 'allow'
    return {
      files,
      hosts: [...onTheWeb(rules.hosts), ...hosts],
      pass: [],
      ...(networkDefault && !isLoose && { networkDefault }),
    }
  }
  const policy: Policy = {
    ...tightened(DEFAULT_POLICY, written, places),
    ...rulesOf(written),
    skip: [],
    keep: DEFAULT_POLICY.keep,
    setup,
    services,
    checks,
    scratch,
    resources,
    idleTimeoutSeconds,
    image: image.name === undefined ? {} : { name: image.name },
    agents: written.agents.map((agent) => ({ ...agent, rules: rulesOf(agent.rules) })),
  }
  const isKept = ({ subject }: { subject: string }): boolean =>
    onTheWeb([{ subject, rule: 'allow', source: '' }]).length > 0
  const hosts = written.hosts.filter((each) => each.rule !== 'allow' || !isKept(each))
  return {
    policy,
    ignored: loosenings(
      { ...policy, hosts: policy.hosts.filter(({ rule }) => rule !== 'allow') },
      { ...written, hosts },
      places,
    ),
  }
}

/**
 * Drops the repository's exceptions to rules that are not its own. The most specific rule wins, so its
 * `allow: [example.com]` would otherwise undo a tenant's `default: deny`, and its `data/key: read-only` a `data: deny`.
 */
export function yieldingToOthers(policy: Policy, places: Places): Policy {
  const isOwn = ({ source }: { source: string }): boolean => source.startsWith(`${POLICY_FILE}:`)
  const closing = policy.hosts.filter((each) => !isOwn(each) && each.rule !== 'allow')
  const { networkDefault: usual } = policy
  const isClosed = usual && !isOwn(usual) && ['ask', 'deny'].includes(usual.rule)
  const isException = (rule: Policy['hosts'][number]): boolean => {
    const { host = '', port } = parseHost(rule.subject) ?? {}
    const closes = ({ subject }: { subject: string }): boolean =>
      hostMatch(subject, { host, port: port ?? parseHost(subject)?.port ?? 0 }) >= 0
    return isOwn(rule) && rule.rule !== 'deny' && (isClosed || closing.some(closes))
  }
  const others = policy.files.filter((each) => !isOwn(each))
  const placed = placeRules(others, places)
  const opens = ({ subject, rule }: Policy['files'][number]): boolean =>
    couldLoosen(placed, { pattern: parsePattern(subject, places), rule }, places)
  const yielding = <Rules extends AgentRules>(rules: Rules): Rules => {
    const { networkDefault: own } = rules
    const hosts = rules.hosts.filter((rule) => !isException(rule))
    const files = rules.files.filter((rule) => !(isOwn(rule) && opens(rule)))
    return {
      ...rules,
      hosts,
      files,
      ...(isClosed && own && isOwn(own) && own.rule !== 'deny' && { networkDefault: usual }),
    }
  }
  return { ...yielding(policy), agents: policy.agents.map((agent) => ({ ...agent, rules: yielding(agent.rules) })) }
}

/**
 * Narrows `allow` rules to what is open by default: the web's ports of a name. Such a rule opens no private address, and
 * matters where the same file denies everything else.
 */
function onTheWeb(rules: AgentRules['hosts']): AgentRules['hosts'] {
  return rules.flatMap((rule) => {
    const { host = LOCALHOST, port } = parseHost(rule.subject) ?? {}
    if (rule.rule !== 'allow' || host === LOCALHOST || ADDRESS.test(host)) return []
    const ports = WEB_PORTS.filter((each) => (port ?? each) === each)
    return ports.map((each) => ({ ...rule, subject: formatEndpoint({ host, port: each }) }))
  })
}
