// Lists the rules that are in force, and explains which of them applies to a path or a host.

import { realpathSync } from 'node:fs'
import { tolerate, VANISHED } from '../model/errors.ts'
import { type BytePath, isWithin, native, toBytes } from '../model/paths.ts'
import type { Env } from '../model/programs.ts'
import { SWITCHES } from '../model/rules.ts'
import { formatEndpoint } from '../policy/hosts.ts'
import { DEFAULT, ruleAt } from '../policy/paths.ts'
import { escapePattern, parsePattern } from '../policy/pattern.ts'
import type { RuleInfo } from '../protocol/api.ts'
import { isInPlan } from '../sources/index.ts'
import { keyOf, pathOf } from '../tree/layout.ts'
import { judgeOf } from './host-judge.ts'
import { hostOf, type Scope, subjectOf, withRealParents } from './subjects.ts'

/** Lists the rules, with defaults first. A default for paths is listed only if it matches something. */
export function listRules({ project, workspace }: Scope): RuleInfo[] {
  const { rulebook, resolver, layout, host } = project
  const policy = rulebook.policyFor(workspace?.id)
  const { rules, found, redacted } = resolver.resolve(workspace?.id, layout, host)
  const closed = found.filter((path) =>
    [ruleAt(rules, path)].some((rule) => rule?.source === DEFAULT && rule.rule === 'ask' && rule.tier !== 'fallback'),
  )
  const withLogins = (rulebook.findings.loginFiles ?? []).map((key) => pathOf(layout, key))
  const { subject, rule = 'web', source = DEFAULT } = { subject: 'default', ...policy.networkDefault }
  return [
    ...[...new Set(closed)].map(
      (path): RuleInfo => ({ kind: 'path', subject: subjectOf(rulebook.places, path), rule: 'ask', source: DEFAULT }),
    ),
    ...[...redacted, ...withLogins].map(
      (path): RuleInfo => ({
        kind: 'path',
        subject: subjectOf(rulebook.places, path),
        rule: 'redact',
        source: DEFAULT,
      }),
    ),
    ...policy.files.map((setting): RuleInfo => ({ kind: 'path', ...setting })),
    { kind: 'host', subject, rule, source },
    ...policy.hosts.map((setting): RuleInfo => ({ kind: 'host', ...setting })),
    ...SWITCHES.map((kind): RuleInfo => ({ kind, ...policy[kind] })),
  ]
}

/** Finds the rule for a path. Without `followsLinks`, the answer reveals nothing about what the host has there. */
export function explainPath(
  { project, workspace }: Scope,
  given: string,
  followsLinks: boolean,
): RuleInfo & { target: string } {
  const { rulebook, resolver, layout, host } = project
  const { rules, redacted, home } = resolver.resolve(workspace?.id, layout, host)
  const { prefix } = parsePattern(
    /^~(\/|$)/.test(given) ? `~${escapePattern(given.slice(1))}` : escapePattern(given),
    rulebook.places,
  )
  const real = (): BytePath =>
    tolerate([...VANISHED, 'EACCES'], () => realpathSync.native(native(prefix), 'latin1')) ?? withRealParents(prefix)
  const path = followsLinks && project.source.hostAccess ? real() : prefix
  const target = subjectOf(rulebook.places, path)
  if (isWithin(path, toBytes(project.home)))
    return { kind: 'path', target, subject: 'PAWL_HOME', rule: 'hide', source: 'always' }
  if (redacted.includes(path) || rulebook.findings.loginFiles?.includes(keyOf(layout, path)))
    return { kind: 'path', target, subject: target, rule: 'redact', source: DEFAULT }
  if (home && !home.isOpen && !ruleAt(rules, path) && !isInPlan(home, path))
    return { kind: 'path', target, subject: target, rule: 'hide', source: DEFAULT }
  const { subject = target, rule = 'allow', source = DEFAULT } = ruleAt(rules, path) ?? {}
  return { kind: 'path', target, subject, rule, source }
}

export async function explainHost(scope: Scope, given: string, env: Env): Promise<RuleInfo & { target: string }> {
  const { host, port = 443 } = hostOf(given)
  const { beforeLookup, resolve, decide } = judgeOf(scope.project, scope.workspace, { host, port }, { env })
  const { address } = beforeLookup ? {} : await resolve(host)
  const { verdict, judged, source } = decide(address)
  return {
    kind: 'host',
    target: formatEndpoint({ host, port }),
    subject: formatEndpoint(judged),
    rule: verdict,
    source,
  }
}
