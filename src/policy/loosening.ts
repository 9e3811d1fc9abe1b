// Finds the ways in which a new policy allows more than the one that the user trusted.

import { isRestricted, SWITCHES, type Switch } from '../model/rules.ts'
import { withRulesOf } from './agents.ts'
import { couldLoosenHost, isLooserVerdict } from './hosts.ts'
import { couldLoosen, isLooser, placeRules } from './paths.ts'
import type { Places } from './pattern.ts'
import { NETWORK_DEFAULTS, type Policy } from './policy.ts'

/** Describes each way in which `next` is looser than `trusted`, or runs different commands on the host. */
export function loosenings(trusted: Policy, next: Policy, places: Places): string[] {
  const found: string[] = []
  const [before, after] = [trusted, next].map(({ files }) =>
    placeRules(files, places).filter(({ tier }) => tier === 'written'),
  )
  const all = placeRules(trusted.files, places)
  for (const rule of after ?? []) {
    const stands = after?.findLast(({ pattern }) => pattern.id === rule.pattern.id) === rule
    if (stands && couldLoosen(all, rule, places)) found.push(`${rule.subject}: ${rule.rule} (${rule.source})`)
  }
  for (const { subject, rule, pattern } of before ?? []) {
    const now = after?.findLast((other) => other.pattern.id === pattern.id)
    const stands = before?.findLast((other) => other.pattern.id === pattern.id)?.rule === rule
    if (stands && isRestricted(rule) && (!now || isLooser(now.rule, rule)))
      found.push(`${subject} is no longer ${rule}`)
  }

  for (const rule of next.hosts) {
    const stands = next.hosts.findLast(({ subject }) => subject === rule.subject) === rule
    if (stands && couldLoosenHost(trusted, rule)) found.push(`${rule.subject}: ${rule.rule} (${rule.source})`)
  }
  for (const { subject, rule } of trusted.hosts) {
    if (rule !== 'allow' && !next.hosts.some((other) => other.subject === subject))
      found.push(`${subject} is no longer ${rule}`)
  }
  if (strictness(next) < strictness(trusted))
    found.push(`the network's default is ${next.networkDefault?.rule ?? 'web'}`)
  for (const name of SWITCHES)
    if (isLooserVerdict(next[name].rule, trusted[name].rule)) found.push(`${name}: ${next[name].rule}`)

  for (const path of next.scratch)
    if (!trusted.scratch.includes(path)) found.push(`it treats ${path} as scratch, so changes there are not shown`)
  for (const name of next.pass) if (!trusted.pass.includes(name)) found.push(`it passes the variable ${name}`)
  for (const { name, hosts, env, command, revoke } of next.secrets) {
    const old = trusted.secrets.find((secret) => secret.name === name)
    const same = old && old.env === env && old.command === command && old.revoke === revoke
    if (same && hosts.every((host) => old.hosts.includes(host))) continue
    const from = env ? `$${env}` : `what \`${command}\` prints on the host`
    found.push(`it sends ${from} to ${hosts.join(', ')}${revoke ? `, and runs \`${revoke}\` on the host` : ''}`)
  }
  for (const { stored } of next.storedSecrets ?? [])
    if (!trusted.storedSecrets?.some((old) => old.stored === stored)) found.push(`it uses the stored secret ${stored}`)
  const { notify } = next.questions
  if (notify && notify !== trusted.questions.notify) found.push(`it runs \`${notify}\` on the host`)
  if (next.artifacts && next.artifacts !== trusted.artifacts) found.push(`it keeps artifacts in ${next.artifacts}`)
  if (trusted.engine === 'vm' && next.engine !== 'vm') found.push("new workspaces share the host's kernel again")
  for (const name of next.image.packages ?? [])
    if (!trusted.image.packages?.includes(name))
      found.push(`it runs the scripts of Debian's ${name} on the host, to build an image`)
  const general = new Set(found)
  for (const { name } of next.agents) {
    const own = loosenings(withRulesOf(trusted, name), withRulesOf(next, name), places)
    found.push(...own.filter((way) => !general.has(way)).map((way) => `for the agent ${name}, ${way}`))
  }
  return found
}

/**
 * The policy to use until the user trusts `next`: `trusted`, plus the rules and defaults of `next` that only tighten
 * it. `record`, `skip`, `keep` and a switch to the VM engine also take effect at once.
 */
export function tightened(trusted: Policy, next: Policy, places: Places): Policy {
  const before = placeRules(trusted.files, places)
  const files = placeRules(next.files, places).filter(
    (rule) => rule.tier === 'written' && !couldLoosen(before, rule, places),
  )
  const stricter = (name: Switch): Policy['push'] =>
    isLooserVerdict(next[name].rule, trusted[name].rule) ? trusted[name] : next[name]
  return {
    ...trusted,
    engine: next.engine === 'vm' ? next.engine : trusted.engine,
    networkDefault: (strictness(next) < strictness(trusted) ? trusted : next).networkDefault,
    sshAgent: stricter('sshAgent'),
    gpgAgent: stricter('gpgAgent'),
    push: stricter('push'),
    record: next.record,
    skip: next.skip,
    keep: next.keep,
    files: [...trusted.files, ...files.map(({ subject, rule, source }) => ({ subject, rule, source }))],
    hosts: [...trusted.hosts, ...next.hosts.filter((rule) => !couldLoosenHost(trusted, rule))],
  }
}

function strictness({ networkDefault }: Policy): number {
  return NETWORK_DEFAULTS.indexOf(networkDefault?.rule ?? 'web')
}
