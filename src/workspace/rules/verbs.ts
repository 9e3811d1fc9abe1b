// Setting, listing and explaining rules, and trusting pawl.yaml.

import { realpathSync } from 'node:fs'
import { posix } from 'node:path'
import type { Env } from '../../egress/proxy.ts'
import { realDirectory } from '../../engines/native/world.ts'
import { PawlError, tolerate, VANISHED } from '../../model/errors.ts'
import {
  type BytePath,
  below,
  child,
  isWithin,
  nameOf,
  native,
  parentOf,
  readable,
  toBytes,
  toText,
} from '../../model/paths.ts'
import { isClosed, type PathRule, VERDICTS, type Verdict } from '../../model/rules.ts'
import { type RuleEdit, withRule } from '../../policy/editing.ts'
import { couldLoosenHost, formatEndpoint, isLooserVerdict, parseHost } from '../../policy/hosts.ts'
import { couldLoosen, DEFAULT, placeRules, ruleAt } from '../../policy/paths.ts'
import { escapePattern, type Places, parsePattern, patternProblem } from '../../policy/pattern.ts'
import { POLICY_FILE, type Policy, parsePolicy } from '../../policy/policy.ts'
import type { Notice, RuleInfo } from '../../protocol/api.ts'
import { replaceFile } from '../host/own-files.ts'
import type { Project } from '../host/project.ts'
import type { Registry } from '../registry.ts'
import type { Caller, Workspace } from '../workspace.ts'
import { judgeHost } from './connections.ts'
import { enforce } from './enforce.ts'
import { isUngateable } from './gates.ts'
import type { StoredRule } from './rulebook.ts'

export interface Scope {
  project: Project
  workspace: Workspace | undefined
}

/** An undefined `rule` removes the one that was set for the subject. */
export async function setRule(
  registry: Registry,
  scope: Scope,
  caller: Caller,
  given: RuleEdit,
  save = false,
): Promise<{ rule: RuleEdit; notices: Notice[] }> {
  const { rulebook } = scope.project
  rulebook.reloadIfValid()
  const edit = { ...given, subject: tidySubject(scope, given) }
  if (caller.inside !== undefined) checkTightens(scope, edit, save)
  const others = rulebook.rules.filter((rule) => !isSameRule(rulebook.places, rule, edit, scope.workspace))
  if (save) saveRule(scope, edit)
  else if (!edit.rule && others.length === rulebook.rules.length) {
    const inForce = listRules(scope).findLast((rule) => isSameRule(rulebook.places, rule, edit, undefined))
    throw new PawlError(
      'not-found',
      `no rule for ${edit.subject} was set by command for ${scope.workspace ? 'this workspace' : 'the project'}`,
      {
        hint: inForce?.source.startsWith(POLICY_FILE)
          ? `it is at ${inForce.source}; remove it there with --save`
          : 'list the rules with `pawl rule ls`; `pawl rule allow` overrides a default',
      },
    )
  }
  rulebook.update({ rules: save ? others : [...others, ...stored(scope, caller, edit)] })
  return { rule: edit, notices: await enforceEverywhere(registry, scope.project) }
}

/** Stores a rule, and leaves putting it in force to the caller. */
export function addRule(scope: Scope, caller: Caller, edit: RuleEdit): void {
  const { rulebook } = scope.project
  rulebook.update({
    rules: [
      ...rulebook.rules.filter((rule) => !isSameRule(rulebook.places, rule, edit, scope.workspace)),
      ...stored(scope, caller, edit),
    ],
  })
}

export async function enforceEverywhere(registry: Registry, project: Project): Promise<Notice[]> {
  const notices: Notice[] = []
  for (const workspace of registry.all(project)) {
    const failed = (error: Error): Notice[] =>
      workspace.removed ? [] : [{ message: `the rules of ${workspace.name} are not up to date: ${error.message}` }]
    notices.push(...(await workspace.inTurn(() => enforce(workspace)).catch(failed)))
  }
  registry.questions.reconsider()
  return notices
}

export async function trust(registry: Registry, project: Project): Promise<{ accepted: string[]; notices: Notice[] }> {
  const { rulebook } = project
  rulebook.reload()
  const accepted = rulebook.untrusted
  rulebook.update({ trusted: rulebook.text })
  rulebook.reload()
  return { accepted, notices: await enforceEverywhere(registry, project) }
}

/** Defaults come first, and of those for paths only the ones that match something. */
export function listRules({ project, workspace }: Scope): RuleInfo[] {
  const { rulebook, resolver, layout, host } = project
  const policy = rulebook.policyFor(workspace?.id)
  const { rules, found, standIns } = resolver.resolve(workspace?.id, layout, host)
  const closed = found.filter((path) =>
    [ruleAt(rules, path)].some((rule) => rule?.source === DEFAULT && isClosed(rule.rule)),
  )
  const redacted = standIns.filter(({ path }) => !path.startsWith('/etc/'))
  const { subject, rule = 'web', source = DEFAULT } = { subject: 'default', ...policy.networkDefault }
  return [
    ...[...new Set(closed)].map(
      (path): RuleInfo => ({ kind: 'path', subject: subjectOf(rulebook.places, path), rule: 'ask', source: DEFAULT }),
    ),
    ...redacted.map(
      ({ path }): RuleInfo => ({
        kind: 'path',
        subject: subjectOf(rulebook.places, path),
        rule: 'redact',
        source: DEFAULT,
      }),
    ),
    ...policy.files.map((setting): RuleInfo => ({ kind: 'path', ...setting })),
    { kind: 'host', subject, rule, source },
    ...policy.hosts.map((setting): RuleInfo => ({ kind: 'host', ...setting })),
    { kind: 'sshAgent', ...policy.sshAgent },
  ]
}

export function explainPath({ project, workspace }: Scope, given: string): RuleInfo & { target: string } {
  const { rulebook, resolver, layout, host } = project
  const { rules, standIns } = resolver.resolve(workspace?.id, layout, host)
  const { prefix } = parsePattern(
    /^~(\/|$)/.test(given) ? `~${escapePattern(given.slice(1))}` : escapePattern(given),
    rulebook.places,
  )
  const path =
    tolerate([...VANISHED, 'EACCES'], () => realpathSync.native(native(prefix), 'latin1')) ?? withRealParents(prefix)
  const target = subjectOf(rulebook.places, path)
  if (isWithin(path, toBytes(project.home)))
    return { kind: 'path', target, subject: 'PAWL_HOME', rule: 'hide', source: 'always' }
  if (standIns.some((gate) => gate.path === path))
    return { kind: 'path', target, subject: target, rule: 'redact', source: DEFAULT }
  const { subject = target, rule = 'allow', source = DEFAULT } = ruleAt(rules, path) ?? {}
  return { kind: 'path', target, subject, rule, source }
}

export async function explainHost(scope: Scope, given: string, env: Env): Promise<RuleInfo & { target: string }> {
  const { host, port = 443 } = hostOf(given)
  const { verdict, judged, source } = (
    await judgeHost(scope.project, scope.workspace?.id, { host, port }, { env })
  ).decide()
  return {
    kind: 'host',
    target: formatEndpoint({ host, port }),
    subject: formatEndpoint(judged),
    rule: verdict,
    source,
  }
}

/** The way to write a path in a rule. */
export function subjectOf({ project, home }: Places, path: BytePath): string {
  if (isWithin(path, project)) return escapePattern(toText(below(path, project))) || '.'
  return isWithin(path, home) && home !== '/'
    ? posix.join('~', escapePattern(toText(below(path, home))))
    : escapePattern(toText(path))
}

function stored({ workspace }: Scope, { actor }: Caller, { kind, subject, rule }: RuleEdit): StoredRule[] {
  return rule
    ? [
        {
          kind,
          subject,
          rule,
          workspace: workspace?.id,
          source: `set by ${actor}${workspace ? ` for ${workspace.name}` : ''}`,
        },
      ]
    : []
}

function isSameRule(
  places: Places,
  rule: StoredRule,
  { kind, subject }: RuleEdit,
  workspace: Workspace | undefined,
): boolean {
  if (rule.kind !== kind || rule.workspace !== workspace?.id) return false
  return kind === 'path'
    ? parsePattern(rule.subject, places).id === parsePattern(subject, places).id
    : kind === 'sshAgent' || rule.subject === subject
}

function hostOf(text: string): NonNullable<ReturnType<typeof parseHost>> {
  const parsed = parseHost(text)
  if (parsed) return parsed
  throw new PawlError('invalid', `${JSON.stringify(text)} is no host`, {
    hint: 'write NAME, *.NAME or NAME:PORT, without a scheme or a path',
  })
}

function tidySubject({ project }: Scope, { kind, subject, rule }: RuleEdit): string {
  if (kind !== 'path' && rule && !VERDICTS.includes(rule as Verdict))
    throw new PawlError('invalid', `\`${rule}\` is a rule for paths`, { hint: `use one of ${VERDICTS.join(', ')}` })
  if (kind !== 'path') return kind === 'host' ? formatEndpoint(hostOf(subject)) : 'sshAgent'
  const problem = patternProblem(subject)
  if (problem) throw new PawlError('invalid', problem)
  const { places } = project.rulebook
  const { prefix, rest, id } = parsePattern(subject, places)
  const path = rest.length > 0 ? withRealParents(child(prefix, 'x')).slice(0, -2) || '/' : withRealParents(prefix)
  const pawlHome = toBytes(project.home)
  if (
    rule &&
    ((rest.length === 0 && isUngateable(path)) ||
      isWithin(path, pawlHome) ||
      (rule === 'share' && isWithin(pawlHome, path)))
  ) {
    const why = isUngateable(path)
      ? 'a workspace has its own, or cannot do without it'
      : 'PAWL_HOME always stays closed'
    throw new PawlError('invalid', `${readable(path)} cannot have the rule ${rule}: ${why}`, {
      hint: 'name something below or beside it',
    })
  }
  return posix.join(subjectOf(places, path), ...id.split('\0').slice(1).map(toText))
}

function withRealParents(path: BytePath): BytePath {
  return path === '/' ? path : child(realDirectory(parentOf(path)) ?? withRealParents(parentOf(path)), nameOf(path))
}

function checkTightens({ project, workspace }: Scope, { kind, subject, rule }: RuleEdit, save: boolean): void {
  const { places } = project.rulebook
  const policy = project.rulebook.policyFor(workspace?.id)
  const loosens = (): boolean => {
    if (kind === 'sshAgent') return isLooserVerdict(rule as Verdict, policy.sshAgent.rule)
    if (kind === 'host') return couldLoosenHost(policy, { subject, rule: rule as Verdict, source: '' })
    const rules = [
      ...placeRules(policy.files, places),
      ...project.resolver.resolve(workspace?.id, project.layout, project.host).rules,
    ]
    return couldLoosen(rules, { pattern: parsePattern(subject, places), rule: rule as PathRule })
  }
  if (rule && !save && !loosens()) return
  throw new PawlError('forbidden', `an agent cannot ${save ? 'save' : rule ? 'loosen' : 'remove'} a rule`, {
    hint: 'ask the user to run this, outside the workspace',
  })
}

function saveRule({ project, workspace }: Scope, edit: RuleEdit): void {
  const { rulebook } = project
  if (workspace)
    throw new PawlError('invalid', `${POLICY_FILE} holds for the whole project, so --save cannot go with a workspace`)
  rulebook.reload()
  // Saving must not slip in whatever else the file has that was never trusted.
  rulebook.checkTrusted()
  const text = withRule(rulebook.text, edit, rulebook.places)
  const count = ({ files, hosts, sshAgent }: Policy): number =>
    files.length + hosts.length + Number(sshAgent.source !== DEFAULT)
  if (count(parsePolicy(text)) === count(parsePolicy(rulebook.text)) && !edit.rule)
    throw new PawlError('not-found', `${POLICY_FILE} has no rule for ${edit.subject}`, {
      hint: 'list the rules with `pawl rule ls`',
    })
  replaceFile(child(project.root, POLICY_FILE), text)
  rulebook.update({ trusted: text })
  rulebook.reload()
}
