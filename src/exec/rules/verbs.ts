// Setting rules, and trusting pawl.yaml.

import { listRules, type Scope, tidySubject } from '../../access/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { isAtLeast } from '../../model/roles.ts'
import { type PathRule, SWITCHES, type Verdict } from '../../model/rules.ts'
import { type RuleEdit, withRule } from '../../policy/editing.ts'
import { couldLoosenHost, isLooserVerdict } from '../../policy/hosts.ts'
import { couldLoosen, DEFAULT, placeRules } from '../../policy/paths.ts'
import { type Places, parsePattern } from '../../policy/pattern.ts'
import { POLICY_FILE, type Policy, parsePolicy } from '../../policy/policy.ts'
import type { Notice } from '../../protocol/api.ts'
import { enforce } from '../../runtime/index.ts'
import { needsProject, type Project, type StoredRule } from '../../sources/index.ts'
import type { Caller, Registry, Workspace } from '../../workspace/index.ts'

/** Sets a rule and puts it in force. An undefined `given.rule` removes the rule. `save` writes to pawl.yaml. */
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
  if (!isAtLeast(caller.role, 'admin') || caller.isScoped) checkTightens(scope, edit, save)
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
          : prose`list the rules with ${cli`rule ls`}; ${cli`rule allow`} overrides a default`,
      },
    )
  }
  rulebook.update({ rules: save ? others : [...others, ...stored(scope, caller, edit)] })
  return {
    rule: edit,
    notices: await enforceEverywhere(registry, scope.project, caller.isScoped ? scope.workspace : undefined),
  }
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

/** Puts the present rules in force in all of a project's workspaces. With `only`, returns just that one's notices. */
export async function enforceEverywhere(registry: Registry, project: Project, only?: Workspace): Promise<Notice[]> {
  const notices: Notice[] = []
  for (const workspace of registry.all(project)) {
    const failed = (error: Error): Notice[] =>
      workspace.removed
        ? []
        : [
            {
              code: 'rule-not-enforced',
              message: `the rules of ${workspace.name} are not up to date: ${error.message}`,
            },
          ]
    const own = await workspace.withLock('changes', (locked) => enforce(locked)).catch(failed)
    if ((only ?? workspace) === workspace) notices.push(...own)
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
    : kind !== 'host' || rule.subject === subject
}

function checkTightens({ project, workspace }: Scope, { kind, subject, rule }: RuleEdit, save: boolean): void {
  const { places } = project.rulebook
  const policy = project.rulebook.policyFor(workspace?.id)
  const loosens = (): boolean => {
    if (kind !== 'path' && kind !== 'host') return isLooserVerdict(rule as Verdict, policy[kind].rule)
    if (kind === 'host') return couldLoosenHost(policy, { subject, rule: rule as Verdict, source: '' })
    const rules = [
      ...placeRules(policy.files, places),
      ...project.resolver.resolve(workspace?.id, project.layout, project.host).rules,
    ]
    return couldLoosen(rules, { pattern: parsePattern(subject, places), rule: rule as PathRule }, places)
  }
  if (rule && !save && !loosens()) return
  throw new PawlError('forbidden', `only an admin can ${save ? 'save' : rule ? 'loosen' : 'remove'} a rule`, {
    hint: 'ask the user to run this, outside the workspace',
  })
}

function saveRule({ project, workspace }: Scope, edit: RuleEdit): void {
  const { rulebook } = project
  const { writer } = project.source
  if (!writer) throw needsProject('save a rule')
  if (workspace)
    throw new PawlError('invalid', `${POLICY_FILE} holds for the whole project, so --save cannot go with a workspace`)
  rulebook.reload()
  // Saving trusts the whole file, so it must not have other changes that were never trusted.
  rulebook.checkTrusted()
  const text = withRule(rulebook.text, edit, rulebook.places)
  const count = (policy: Policy): number =>
    policy.files.length + policy.hosts.length + SWITCHES.filter((name) => policy[name].source !== DEFAULT).length
  if (count(parsePolicy(text)) === count(parsePolicy(rulebook.text)) && !edit.rule)
    throw new PawlError('not-found', `${POLICY_FILE} has no rule for ${edit.subject}`, {
      hint: prose`list the rules with ${cli`rule ls`}`,
    })
  writer.savePolicy(text)
  rulebook.update({ trusted: text })
  rulebook.reload()
}
