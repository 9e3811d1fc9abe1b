// The names and types of rules, shared by the policy, which decides, and the supervisor, which enforces.
import { type BytePath, parentOf } from './paths.ts'

export const PATH_RULES = ['allow', 'read-only', 'ask', 'ask-write', 'deny', 'hide', 'share'] as const
export const VERDICTS = ['allow', 'ask', 'deny'] as const
/**
 * The rules that name no path or host. `sshAgent` and `gpgAgent` cover signing with those agents, and `push` covers
 * pushing with the project's logins.
 */
export const SWITCHES = ['sshAgent', 'gpgAgent', 'push'] as const
export const RULE_KINDS = ['path', 'host', ...SWITCHES] as const
export const ANSWERS = ['once', 'always', 'deny', 'never'] as const

/** The host's agents that sign for a workspace, by the name that they have in effects and questions. */
export const SIGNERS = {
  'ssh-agent': { rule: 'sshAgent', title: 'SSH agent' },
  'gpg-agent': { rule: 'gpgAgent', title: 'GPG agent' },
} as const

export type Signer = keyof typeof SIGNERS
export type PathRule = (typeof PATH_RULES)[number]
export type Switch = (typeof SWITCHES)[number]
export type RuleKind = (typeof RULE_KINDS)[number]
export type Verdict = (typeof VERDICTS)[number]
export type Answer = (typeof ANSWERS)[number]

export function isSigner(name: string | undefined): name is Signer {
  return name !== undefined && Object.hasOwn(SIGNERS, name)
}

/** A path, free of symlinks, whose rule differs from its parent directory's. A mount there enforces the rule. */
export interface Gate {
  path: BytePath
  rule: PathRule
  /** A file to show in place of the real one. It is used for settings files that hold a credential. */
  standIn?: BytePath | undefined
  /**
   * Set for a folder that has the rule `ask` only because it is in the home directory. There can be many of these, so
   * the names inside one are not shown until they are needed.
   */
  isFolder?: true | undefined
}

/** Whether the rule keeps commands from reading the content, at least until a person agrees. */
export function isClosed(rule: PathRule | undefined): boolean {
  return rule === 'ask' || rule === 'deny' || rule === 'hide'
}

export function isRestricted(rule: PathRule | undefined): boolean {
  return rule !== undefined && rule !== 'allow' && rule !== 'share'
}

/** The nearest gate at or above a path. */
export function gateAbove<T extends Gate>(gates: ReadonlyMap<BytePath, T>, path: BytePath): T | undefined {
  for (let at = path; at.length > 1; at = parentOf(at)) if (gates.has(at)) return gates.get(at)
  return undefined
}
