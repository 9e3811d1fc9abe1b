// Defines the settings of pawl.yaml, and parses the file.

import { posix } from 'node:path'
import { isSeq } from 'yaml'
import { isName } from '../model/names.ts'
import { type BytePath, toBytes } from '../model/paths.ts'
import type { NetworkSettings, PolicySettings, SecretSettings } from '../model/policy/settings.ts'
import { PATH_RULES, type PathRule, type Switch, VERDICTS, type Verdict } from '../model/rules.ts'
import { s3Place } from '../model/s3.ts'
import { GiB, parseNumber, parseSize } from '../model/units.ts'
import { type Agent, type AgentRules, agentReaders, type RuleSettings } from './agents.ts'
import { type Field, PolicyDocument, type Readers, word } from './document.ts'
import { formatEndpoint, parseHost } from './hosts.ts'
import { patternProblem } from './pattern.ts'
import { scratchProblem } from './scratch.ts'
import { workspaceReaders } from './workspace-settings.ts'

export const POLICY_FILE = 'pawl.yaml'
export const NETWORK_DEFAULTS = ['allow', 'web', 'ask', 'deny'] as const

export interface Setting<Rule> {
  /** A path or a host, as it was written. */
  subject: string
  rule: Rule
  /** Where the rule came from: `FILE:LINE`, or who set it. */
  source: string
}

export interface Secret {
  name: string
  hosts: string[]
  /** The caller's variable that holds the value, or the command that prints it. */
  env?: string
  command?: string
  revoke?: string
}

/** A variable that stands for one of the tenant's stored secrets. */
export interface SecretReference {
  name: string
  stored: string
}

export interface Service {
  name: string
  /** The shell command that starts the service. */
  run: string
  port?: number
}

export interface Policy {
  record: 'all' | 'writes'
  /** Directories left out of the snapshot, relative to the project. */
  skip: BytePath[]
  /** Patterns for further paths outside the project that are scratch. */
  scratch: string[]
  /** How long unnamed checkpoints are kept, and how many bytes they may hold. */
  keep: { days: number; size: number }
  /** In these lists, later settings win ties. */
  files: Setting<PathRule>[]
  hosts: Setting<Verdict>[]
  networkDefault?: Setting<(typeof NETWORK_DEFAULTS)[number]>
  sshAgent: Setting<Verdict>
  gpgAgent: Setting<Verdict>
  /** The rule for pushing and publishing with a login from the project's Git config or `.npmrc`. */
  push: Setting<Verdict>
  questions: { timeoutSeconds: number; notify?: string }
  /** Variables that a command gets although they look like secrets. */
  pass: string[]
  secrets: Secret[]
  storedSecrets?: SecretReference[] | undefined
  /** Shell commands that prepare a workspace. */
  setup: string[]
  services: Service[]
  /** Named checks. `run` is a shell command. */
  checks: { name: string; run: string }[]
  agents: Agent[]
  /** How long a workspace may be idle before it pauses by itself. Null means never. */
  idleTimeoutSeconds: number | null
  resources: { cpus?: number; memory?: number }
  /** Where artifacts are kept: a directory, or an `s3://` URL. */
  artifacts?: string | undefined
  /** The engine for new workspaces. */
  engine: 'native' | 'vm'
  /** The VM's image: either its name, or the packages to add to Debian. */
  image: { name?: string; packages?: string[] }
}

export const DEFAULT_POLICY: Policy = {
  record: 'all',
  skip: [],
  scratch: [],
  keep: { days: 14, size: 10 * GiB },
  files: [],
  hosts: [],
  sshAgent: { subject: 'sshAgent', rule: 'ask', source: 'default' },
  gpgAgent: { subject: 'gpgAgent', rule: 'ask', source: 'default' },
  push: { subject: 'push', rule: 'ask', source: 'default' },
  questions: { timeoutSeconds: 60 },
  pass: [],
  secrets: [],
  setup: [],
  services: [],
  checks: [],
  agents: [],
  idleTimeoutSeconds: 600,
  resources: {},
  engine: 'native',
  image: {},
}

const LONGEST_WAIT_SECONDS = 86_400
const SECRET_EXAMPLE = 'GITHUB_TOKEN: { env: GITHUB_TOKEN, hosts: [api.github.com] }'

/** Parses the text of a policy file, and returns `beneath` with those settings applied on top. */
export function parsePolicy(text: string, beneath = DEFAULT_POLICY, file = POLICY_FILE): Policy {
  const yaml: PolicyDocument = new PolicyDocument(file, text)
  const policy = structuredClone(beneath)
  const { keep, questions } = policy
  const readSwitch = (name: Switch) => (value: unknown) =>
    (policy[name] = { subject: name, rule: yaml.choice(value, VERDICTS), source: yaml.where(value) })
  yaml.read<PolicySettings>(
    yaml.document.contents,
    'skip: [datasets]',
    {
      version: (value) => word(value) === '1' || yaml.refuse(value, `this pawl reads version 1, not ${word(value)}`),
      record: (value) => (policy.record = yaml.choice(value, ['all', 'writes'] as const)),
      skip: (value) => {
        const problem = '`skip` lists directories inside the project, without wildcards, and not .git'
        policy.skip.push(...yaml.list(value).map((item) => skippable(word(item)) ?? yaml.refuse(item, problem)))
      },
      scratch: (value) => {
        for (const item of yaml.list(value)) {
          const problem = scratchProblem(yaml.text(item))
          if (problem) yaml.refuse(item, problem)
          policy.scratch.push(word(item))
        }
      },
      keep: (value) =>
        yaml.read<PolicySettings['keep']>(value, 'keep: { days: 14, size: 10GiB }', {
          days: (days) => (keep.days = parseNumber(word(days)) ?? yaml.refuse(days, '`days` is a number, 0 or more')),
          size: (size) => (keep.size = parseSize(word(size)) ?? yaml.refuse(size, '`size` is like 500MiB or 10GiB')),
        }),
      ...ruleReaders(yaml, policy),
      sshAgent: readSwitch('sshAgent'),
      gpgAgent: readSwitch('gpgAgent'),
      push: readSwitch('push'),
      questions: (value) =>
        yaml.read<PolicySettings['questions']>(value, 'questions: { timeoutSeconds: 60 }', {
          timeoutSeconds: (node) => {
            const seconds = parseNumber(word(node))
            if (!seconds || seconds > LONGEST_WAIT_SECONDS)
              yaml.refuse(node, `\`timeoutSeconds\` is above 0 and at most ${LONGEST_WAIT_SECONDS}`)
            questions.timeoutSeconds = seconds
          },
          notify: (node) => (questions.notify = yaml.text(node)),
        }),
      secrets: (value) => readSecrets(yaml, value, policy),
      artifacts: (value) => (policy.artifacts = readPlace(yaml, value)),
      ...workspaceReaders(yaml, policy),
      ...agentReaders(yaml, policy, (rules) => ruleReaders(yaml, rules)),
    },
    ['idleTimeoutSeconds'],
  )
  return policy
}

function ruleReaders(yaml: PolicyDocument, rules: AgentRules): Readers<RuleSettings> {
  return {
    files: (value) => rules.files.push(...readFiles(yaml, value)),
    network: (value) => readNetwork(yaml, value, rules),
    env: (value) =>
      yaml.read<RuleSettings['env']>(value, 'env: { pass: [MY_TOKEN] }', {
        pass: (names) => rules.pass.push(...yaml.list(names).map((name) => variable(yaml, name, /^\w+\*?$/))),
      }),
  }
}

function readFiles(yaml: PolicyDocument, node: unknown): Setting<PathRule>[] {
  const tidy = (name: string): string => posix.normalize(name).replace(/(.)\/$/, '$1')
  return yaml.entries(node, 'migrations: read-only', tidy).map(({ name, key, value }) => {
    const problem = patternProblem(name)
    if (problem) yaml.refuse(key, problem)
    return { subject: tidy(name), rule: yaml.choice(value, PATH_RULES, key), source: yaml.where(key) }
  })
}

function readNetwork(yaml: PolicyDocument, node: unknown, policy: AgentRules): void {
  const own: Setting<Verdict>[] = []
  const list = (rule: Verdict) => (value: unknown) => {
    for (const item of yaml.list(value)) {
      const subject = host(yaml, item)
      const other = own.find((each) => each.subject === subject && each.rule !== rule)
      if (other) yaml.refuse(item, `${subject} is also under \`${other.rule}\`; keep one of the two`)
      own.push({ subject, rule, source: yaml.where(item) })
    }
  }
  yaml.read<NetworkSettings>(node, 'network: { allow: [example.com] }', {
    default: (value) =>
      (policy.networkDefault = {
        subject: 'default',
        rule: yaml.choice(value, NETWORK_DEFAULTS),
        source: yaml.where(value),
      }),
    allow: list('allow'),
    ask: list('ask'),
    deny: list('deny'),
  })
  policy.hosts.push(...own)
}

/** Reads secrets, each of which replaces any earlier one for its variable. A list names stored secrets. */
function readSecrets(yaml: PolicyDocument, node: unknown, policy: Policy): void {
  const secrets = isSeq(node)
    ? yaml.list(node).map((item) => ({ name: variable(yaml, item), stored: word(item) }))
    : yaml.entries(node, SECRET_EXAMPLE).map((field) => readSecret(yaml, field))
  const all = [...policy.secrets, ...(policy.storedSecrets ?? []), ...secrets]
  const latest = [...new Map(all.map((secret) => [secret.name, secret])).values()]
  policy.secrets = latest.filter((secret) => 'hosts' in secret)
  const stored = latest.filter((secret) => 'stored' in secret)
  policy.storedSecrets = stored.length > 0 ? stored : undefined
}

function readSecret(yaml: PolicyDocument, { key, value }: Field): Secret | SecretReference {
  const secret: Secret = { name: variable(yaml, key), hosts: [] }
  let stored: string | undefined
  yaml.read<SecretSettings>(value, SECRET_EXAMPLE, {
    env: (name) => (secret.env = variable(yaml, name)),
    command: (command) => (secret.command = yaml.text(command)),
    revoke: (command) => (secret.revoke = yaml.text(command)),
    hosts: (hosts) => (secret.hosts = yaml.list(hosts).map((item) => host(yaml, item))),
    stored: (name) => (stored = isName(word(name)) ? word(name) : yaml.refuse(name, 'expected the name of a secret')),
  })
  if (stored && (secret.env || secret.command || secret.revoke || secret.hosts.length > 0))
    yaml.refuse(key, 'a `stored` secret takes no other setting, because it has the hosts that it was stored with')
  if (stored) return { name: secret.name, stored }
  if (!secret.env === !secret.command)
    yaml.refuse(key, `a secret takes either \`env\` or \`command\`, as in \`${SECRET_EXAMPLE}\`, or \`stored: NAME\``)
  if (secret.hosts.length === 0 || secret.hosts.some((each) => /^\*(:|$)/.test(each)))
    yaml.refuse(key, `a secret needs the names of the \`hosts\` that may get it, as in \`${SECRET_EXAMPLE}\``)
  return secret
}

function readPlace(yaml: PolicyDocument, node: unknown): string {
  const place = word(node)
  return s3Place(place) || /^~?\/[^\0]/.test(place)
    ? place
    : yaml.refuse(node, '`artifacts` is like s3://BUCKET/PATH, or a directory that starts with / or ~/')
}

function host(yaml: PolicyDocument, node: unknown): string {
  const parsed = parseHost(word(node))
  return parsed
    ? formatEndpoint(parsed)
    : yaml.refuse(node, `\`${word(node)}\` is no host; write NAME, *.NAME or NAME:PORT, without a scheme or a path`)
}

function variable(yaml: PolicyDocument, node: unknown, form = /^[A-Za-z_]\w*$/): string {
  return form.test(word(node)) ? word(node) : yaml.refuse(node, 'expected the name of a variable, without `$`')
}

function skippable(path: string): BytePath | undefined {
  const tidy = posix.normalize(path).replace(/\/$/, '')
  return /^(\.?$|\/|~|\.\.(\/|$))|[*?]|(^|\/)\.git(\/|$)/.test(tidy) ? undefined : toBytes(tidy)
}
