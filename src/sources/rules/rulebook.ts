// A project's policy: the user's own file, the trusted pawl.yaml above it, and the rules set by command above that.

import { isDeepStrictEqual } from 'node:util'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import type { Env } from '../../model/programs.ts'
import type { PathRule, Verdict } from '../../model/rules.ts'
import { confined, yieldingToOthers } from '../../policy/confinement.ts'
import { loosenings, tightened } from '../../policy/loosening.ts'
import type { Findings } from '../../policy/paths.ts'
import type { Places } from '../../policy/pattern.ts'
import { DEFAULT_POLICY, POLICY_FILE, type Policy, parsePolicy, type Setting } from '../../policy/policy.ts'
import type { RuleInfo } from '../../protocol/api.ts'
import type { Catalog } from '../../store/index.ts'
import { sha256 } from '../../tree/content.ts'
import type { ProjectSource } from '../source.ts'

export interface StoredRule extends RuleInfo {
  /** The workspace that the rule applies to. If absent, the rule applies to the whole project. */
  workspace?: number | undefined
  /**
   * Marks a temporary rule, which holds while a session runs (`true`) or until the step with this number ends. No fork
   * inherits it.
   */
  lent?: true | number | undefined
}

/** The text of an extra policy, or of the pawl.yaml that a workspace has from a Git URL. The latter comes first. */
type Overlay = string | { fetched: string }

interface Stored extends Findings {
  /** The text of pawl.yaml when it was last trusted. */
  trusted?: string
  rules: StoredRule[]
  /**
   * By workspace, the texts of the extra policies that it and its ancestors were created with. They override the policy
   * files.
   */
  overlays?: Record<number, Overlay[]>
  /** The workspaces whose last overlay is their own, and not an inherited one. */
  withOwnOverlay?: number[] | undefined
  /** The question about the project's secret files, which comes before the first command, has been answered. */
  secretsSettled?: true
}

/** The rules and extra policies that apply to one workspace alone. */
export interface OwnRules {
  rules: StoredRule[]
  overlays: Overlay[]
  /** The last overlay is the workspace's own, which `replaceOverlay` replaces. */
  isLastOwn?: boolean | undefined
}

/** What the giver of an overlay may add to the policy beneath it. */
export interface PolicyRights {
  mayLoosen?: boolean | undefined
  /** It may name the tenant's stored secrets, even without `mayLoosen`. */
  mayUseSecrets?: boolean | undefined
  /** It may set `resources`. */
  mayResize?: boolean | undefined
}

export interface PolicyInForce extends Policy {
  hash: string
}

const OVERLAY = 'policy'
/** Counts the changes to rules in any rulebook, so that one which builds on another knows when to read that again. */
let ruleChanges = 0

export class Rulebook {
  readonly source: ProjectSource
  readonly places: Places
  /** The ways in which pawl.yaml is looser than its last trusted version. */
  untrusted: string[] = []
  text = ''
  private readonly catalog: Catalog
  private stored: Stored
  private specialKnown: number[] | undefined
  private userText = ''
  private isCurrent = false
  private inherited: { rules: StoredRule[]; asOf: number } | undefined
  /** Undefined until the files have been read. */
  private fromFiles: Policy | undefined
  private readonly inForce = new Map<number | undefined, PolicyInForce>()

  constructor(catalog: Catalog, source: ProjectSource) {
    this.catalog = catalog
    this.source = source
    this.places = source.places
    this.stored = this.read(source.key)
  }

  /**
   * The policy from the user's and the project's files, without any loosening that is not trusted yet. The first use
   * reads them, because a new daemon takes over running workspaces before any verb has.
   */
  get policy(): Policy {
    if (!this.fromFiles) this.reloadIfValid()
    this.fromFiles ??= DEFAULT_POLICY
    return this.fromFiles
  }

  /** The ids of the workspaces that have rules or overlays of their own. */
  get special(): number[] {
    const { rules, overlays = {} } = this.stored
    this.specialKnown ??= [
      ...new Set([...rules.flatMap(({ workspace }) => workspace ?? []), ...Object.keys(overlays).map(Number)]),
    ]
    return this.specialKnown
  }

  /** Refuses an overlay that is invalid, or that adds more to the policy of the workspace `beneath` than `rights` allow. */
  checkOverlay(text: string, beneath: number | undefined, rights: PolicyRights): void {
    const before = this.policyFor(beneath)
    const after = layOver(before, text)
    if (!rights.mayResize && !isDeepStrictEqual(before.resources, after.resources))
      throw new PawlError('forbidden', 'only an admin can give a policy that sets `resources`')
    refuseLoosenings(this.beyondRights(before, after, rights))
  }

  /**
   * As `checkOverlay`, for one that replaces a workspace's own. It may keep what is in force, and with `mayRetract` it
   * may allow whatever the inherited policy does. Returns the policy that it would give.
   */
  checkReplacement(workspace: number, text: string, rights: PolicyRights & { mayRetract: boolean }): Policy {
    const inherited = this.compose(workspace, this.inheritedBy(workspace))
    const after = layOver(inherited, text)
    const looser = this.beyondRights(this.policyFor(workspace), after, rights)
    const beyondInherited = this.beyondRights(inherited, after, rights)
    refuseLoosenings(rights.mayRetract ? looser.filter((way) => beyondInherited.includes(way)) : looser)
    return after
  }

  replaceOverlay(workspace: number, text: string): void {
    this.update({
      overlays: { ...this.stored.overlays, [workspace]: [...this.inheritedBy(workspace), text] },
      withOwnOverlay: [...new Set([...(this.stored.withOwnOverlay ?? []), workspace])],
    })
  }

  private inheritedBy(workspace: number): Overlay[] {
    const { overlays, isLastOwn } = this.ownedBy(workspace)
    return isLastOwn ? overlays.slice(0, -1) : overlays
  }

  private beyondRights(before: Policy, after: Policy, { mayLoosen, mayUseSecrets }: PolicyRights): string[] {
    return mayLoosen ? [] : loosenings(before, mayUseSecrets ? { ...after, storedSecrets: [] } : after, this.places)
  }

  /** Copies the rules and overlays of the workspace `parent` to new workspaces, and adds `overlay` on top. */
  inherit(workspaces: number[], parent: number | undefined, overlay: string | undefined): void {
    const own = parent === undefined ? [] : this.rules.filter((rule) => rule.workspace === parent && !rule.lent)
    const texts = [...(this.stored.overlays?.[parent ?? 0] ?? []), ...(overlay ? [overlay] : [])]
    if (own.length + texts.length === 0) return
    this.update({
      rules: [...this.rules, ...workspaces.flatMap((workspace) => own.map((rule) => ({ ...rule, workspace })))],
      overlays: { ...this.stored.overlays, ...Object.fromEntries(workspaces.map((id) => [id, texts])) },
      withOwnOverlay: [...(this.stored.withOwnOverlay ?? []), ...(overlay ? workspaces : [])],
    })
  }

  /** The policy that a fetched pawl.yaml gives, and what is ignored of it. It throws if the text is invalid. */
  readFetched(text: string): ReturnType<typeof confined> {
    return confined(parsePolicy(text), this.places)
  }

  /** Gives a workspace the pawl.yaml that it has fetched. Returns false if it had that version already. */
  setFetched(workspace: number, fetched: string): boolean {
    const { overlays } = this.ownedBy(workspace)
    const [first] = overlays
    if ((typeof first === 'object' ? first.fetched : '') === fetched) return false
    const own = overlays.filter((each) => typeof each === 'string')
    this.update({ overlays: { ...this.stored.overlays, [workspace]: [{ fetched }, ...own] } })
    return true
  }

  /** Returns a workspace's own rules and overlays, without its temporary (`lent`) rules. */
  ownedBy(workspace: number): OwnRules {
    const rules = this.rules.filter((rule) => rule.workspace === workspace && !rule.lent)
    const { overlays, withOwnOverlay } = this.stored
    return { rules, overlays: overlays?.[workspace] ?? [], isLastOwn: withOwnOverlay?.includes(workspace) }
  }

  /** Restores a workspace's rules when its removal is undone. */
  putBack(workspace: number, { rules, overlays, isLastOwn }: OwnRules): void {
    this.forget(workspace)
    if (rules.length + overlays.length === 0) return
    this.update({
      rules: [...this.rules, ...rules],
      overlays: { ...this.stored.overlays, [workspace]: overlays },
      withOwnOverlay: [...(this.stored.withOwnOverlay ?? []), ...(isLastOwn ? [workspace] : [])],
    })
  }

  /** Deletes the stored rules, for a project that is about to be dropped. */
  erase(): void {
    this.catalog.run('DELETE FROM rulebooks WHERE root = ?', this.source.key)
  }

  forget(workspace: number): void {
    if (!this.special.includes(workspace)) return
    const { [workspace]: _, ...overlays } = this.stored.overlays ?? {}
    this.update({
      rules: this.rules.filter((rule) => rule.workspace !== workspace),
      overlays,
      withOwnOverlay: this.stored.withOwnOverlay?.filter((id) => id !== workspace),
    })
  }

  get rules(): readonly StoredRule[] {
    return this.stored.rules
  }

  get findings(): Findings {
    return this.stored
  }

  /**
   * Records the paths that the host's variables name. Call before a command starts, so that the tools there are shown
   * and the credentials closed.
   */
  noteVariables(env: Env): void {
    const { named: known = [] } = this.stored
    const named = this.source.hostAccess?.withPlacesOf(known, env) ?? known
    if (named !== known) this.update({ named })
  }

  get secretsSettled(): boolean {
    return this.stored.secretsSettled === true
  }

  /** Reads the files again. After a mistake in one, the last good policy stays in force. */
  reload(): void {
    const { source } = this
    if (!source.readPolicy) return
    const { file: userFile = '', text: userText = '' } = source.hostAccess?.readUserPolicy() ?? {}
    const parseUsers = (): Policy => parsePolicy(userText, DEFAULT_POLICY, userFile)
    // What was trusted holds even if the project's file cannot be read.
    if (!this.isCurrent) this.use(parsePolicy(this.stored.trusted ?? '', parseUsers()))
    const text = source.readPolicy()
    if (this.isCurrent && userText === this.userText && text === this.text) return
    const user = parseUsers()
    const trusted = parsePolicy(this.stored.trusted ?? '', user)
    const written = parsePolicy(text, user)
    this.untrusted = loosenings(trusted, written, this.places)
    this.use(this.untrusted.length > 0 ? tightened(trusted, written, this.places) : written)
    Object.assign(this, { userText, text, isCurrent: true })
  }

  /** As `reload`, for a verb that runs nothing and must work whatever the files say. */
  reloadIfValid(): void {
    try {
      this.reload()
    } catch (error) {
      if (!(error instanceof PawlError && error.code === 'invalid-policy')) throw error
    }
  }

  checkTrusted(): void {
    if (this.untrusted.length === 0) return
    throw new PawlError(
      'untrusted',
      `${POLICY_FILE} allows more than you have trusted, so nothing runs:\n  ${this.untrusted.join('\n  ')}`,
      {
        hint: prose`read it, and then accept it with ${cli`trust`}`,
      },
    )
  }

  /** Returns the policy in force for a workspace, or for the project. It is the same object until something changes. */
  policyFor(workspace: number | undefined): PolicyInForce {
    // This drops the cached policies if the inherited rules have changed.
    this.inheritedRules()
    const known = this.inForce.get(workspace)
    if (known) return known
    const policy = this.compose(workspace, this.stored.overlays?.[workspace ?? 0] ?? [])
    const made = {
      ...policy,
      hash: sha256(JSON.stringify(policy, (key, value) => (key === 'source' ? undefined : value))),
    }
    this.inForce.set(workspace, made)
    return made
  }

  private compose(workspace: number | undefined, overlays: Overlay[]): Policy {
    const inherited = this.inheritedRules()
    const own = [undefined, ...(workspace === undefined ? [] : [workspace])].flatMap((scope) =>
      [...inherited, ...this.rules].filter((rule) => rule.workspace === scope),
    )
    const of = <Rule>(wanted: StoredRule['kind']): Setting<Rule>[] =>
      own
        .filter(({ kind }) => kind === wanted)
        .map(({ subject, rule, source }) => ({ subject, rule: rule as Rule, source }))
    const written = overlays.reduce<Policy>(
      (beneath, each) =>
        typeof each === 'string' ? parsePolicy(each, beneath, OVERLAY) : this.readFetched(each.fetched).policy,
      this.policy,
    )
    const { files, hosts, sshAgent, gpgAgent, push } = written
    const layered = {
      ...written,
      files: [...files, ...of<PathRule>('path')],
      hosts: [...hosts, ...of<Verdict>('host')],
      sshAgent: of<Verdict>('sshAgent').at(-1) ?? sshAgent,
      gpgAgent: of<Verdict>('gpgAgent').at(-1) ?? gpgAgent,
      push: of<Verdict>('push').at(-1) ?? push,
    }
    return this.source.remote ? yieldingToOthers(layered, this.places) : layered
  }

  update(changes: Partial<Stored>): void {
    const stored = { ...this.stored, ...changes }
    this.catalog.transaction(() =>
      this.catalog.run('INSERT OR REPLACE INTO rulebooks VALUES (?, ?)', this.source.key, JSON.stringify(stored)),
    )
    this.stored = stored
    if (changes.rules) ruleChanges++
    this.specialKnown = undefined
    this.isCurrent &&= changes.trusted === undefined
    this.inForce.clear()
  }

  delete(): void {
    this.catalog.run('DELETE FROM rulebooks WHERE root = ?', this.source.key)
  }

  private read(root: string): Stored {
    const row = this.catalog.get<{ body: string }>('SELECT body FROM rulebooks WHERE root = ?', root)
    return row ? (JSON.parse(row.body) as Stored) : { rules: [] }
  }

  /** The network rules of the rulebook that the source builds on. If they have changed, the cached policies are dropped. */
  private inheritedRules(): StoredRule[] {
    const { networkRulesOf: root } = this.source
    if (root === undefined) return []
    if (this.inherited?.asOf !== ruleChanges) {
      const rules = this.read(root).rules.filter(({ kind, workspace }) => kind === 'host' && workspace === undefined)
      if (JSON.stringify(rules) !== JSON.stringify(this.inherited?.rules)) this.inForce.clear()
      this.inherited = { rules, asOf: ruleChanges }
    }
    return this.inherited.rules
  }

  private use(policy: Policy): void {
    this.fromFiles = policy
    this.inForce.clear()
  }
}

function layOver(before: Policy, text: string): Policy {
  const after = parsePolicy(text, before, OVERLAY)
  if (JSON.stringify([after.skip, after.keep]) !== JSON.stringify([before.skip, before.keep]))
    throw new PawlError('invalid-policy', '`skip` and `keep` hold for a whole project, so they go in its pawl.yaml')
  return after
}

function refuseLoosenings(ways: string[]): void {
  if (ways.length > 0)
    throw new PawlError('forbidden', `only an admin can give a policy that allows more:\n  ${ways.join('\n  ')}`)
}

/** Gives the rules of a project that has moved to its new root. */
export function moveRulebook(catalog: Catalog, from: string, to: string): void {
  catalog.run('UPDATE OR REPLACE rulebooks SET root = ? WHERE root = ?', to, from)
}
