// The words of rules, which the policy decides by and the supervisor enforces.
import { type BytePath, parentOf } from './paths.ts'

export const PATH_RULES = ['allow', 'read-only', 'ask', 'ask-write', 'deny', 'hide', 'share'] as const
export const VERDICTS = ['allow', 'ask', 'deny'] as const
/** Rules that are about one thing and name no path or host: signing with the SSH agent, and pushing with the project's logins. */
export const SWITCHES = ['sshAgent', 'push'] as const
export const RULE_KINDS = ['path', 'host', ...SWITCHES] as const
export const ANSWERS = ['once', 'always', 'deny', 'never'] as const

export type PathRule = (typeof PATH_RULES)[number]
export type Switch = (typeof SWITCHES)[number]
export type RuleKind = (typeof RULE_KINDS)[number]
export type Verdict = (typeof VERDICTS)[number]
export type Answer = (typeof ANSWERS)[number]

/** A real path at which the rule differs from that of the directory above. */
export interface Gate {
  path: BytePath
  rule: PathRule
  /** Shown in place of the file, for settings that hold a credential. */
  standIn?: BytePath | undefined
  /** It asks only because it is in the home directory. There can be many such, so no name in it is shown until needed. */
  isFolder?: true | undefined
}

/** Whether the content is out of the workspace's sight. */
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
