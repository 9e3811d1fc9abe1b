// An agent's chat history goes straight to the host while its session lasts, so that no undo reaches it.

import { mkdirSync, realpathSync, writeFileSync } from 'node:fs'
import { posix } from 'node:path'
import { tolerate, VANISHED } from '../model/errors.ts'
import { type BytePath, child, isWithin, nameOf, native, parentOf, toBytes } from '../model/paths.ts'
import { isRestricted } from '../model/rules.ts'
import { DEFAULT } from '../policy/paths.ts'
import { ruleFor } from '../workspace/rules/gates.ts'
import type { StoredRule } from '../workspace/rules/rulebook.ts'
import { subjectOf } from '../workspace/rules/subjects.ts'
import type { SessionRecord } from '../workspace/settings.ts'
import type { Workspace } from '../workspace/workspace.ts'
import type { Places } from './profiles/profile.ts'

const UNUSABLE = [...VANISHED, 'EACCES', 'EPERM', 'EROFS', 'EEXIST']

/** With the symlinks resolved in as much of it as exists. A slash at its end stays. */
export function realPathOf(given: string): BytePath {
  const resolve = (path: BytePath): BytePath =>
    tolerate(UNUSABLE, () => realpathSync.native(native(path), 'latin1')) ??
    child(resolve(parentOf(path) || '/'), nameOf(path))
  return resolve(toBytes(posix.resolve('/', given))) + (given.endsWith('/') ? '/' : '')
}

/** pawl opens nothing for an agent that the user has closed, and nothing in the project. */
export function mayLend(workspace: Workspace, path: BytePath): boolean {
  const isOwn = [...workspace.layout.zones.map((zone) => zone.path), toBytes(workspace.store.home)].some(
    (own) => isWithin(path, own) || isWithin(own, path),
  )
  const { rule, source } = ruleFor(workspace, path) ?? {}
  // A login asks by default, outside its agent's sessions.
  return (
    !isOwn && (!isRestricted(rule) || (source === DEFAULT && !isRestricted(ruleFor(workspace, parentOf(path))?.rule)))
  )
}

/** Makes the places on the host where they are missing, and gives the rules for them and for its login. */
export function prepareHistory(
  workspace: Workspace,
  { history, guarded, logins, own, sharedLogin }: Places,
): SessionRecord['lent'] {
  const make = (given: string): BytePath[] => {
    const path = realPathOf(given).replace(/\/$/, '')
    if (!mayLend(workspace, path)) return []
    const made = tolerate(UNUSABLE, () => {
      mkdirSync(native(given.endsWith('/') ? path : parentOf(path)), { recursive: true, mode: 0o700 })
      if (!given.endsWith('/')) writeFileSync(native(path), '', { flag: 'a', mode: 0o600 })
      return path
    })
    return made ? [made] : []
  }
  const opened = (paths: string[]): BytePath[] => paths.map(realPathOf).filter((path) => mayLend(workspace, path))
  return [
    ...opened(own).map((path) => ({ path: path.replace(/\/$/, ''), rule: 'allow' as const })),
    ...opened(logins.flatMap(({ path, fields }) => (fields ? [] : path))).map((path) => ({
      path,
      rule: 'allow' as const,
    })),
    ...opened(sharedLogin ? [sharedLogin] : []).map((path) => ({ path, rule: 'share' as const })),
    ...history.flatMap(make).map((path) => ({ path, rule: 'share' as const })),
    ...guarded.flatMap(make).map((path) => ({ path, rule: 'allow' as const })),
  ]
}

/** Makes the lent rules those of these sessions. True if that changed them. */
export function lendRules(
  { id, project: { rulebook } }: Workspace,
  sessions: Pick<SessionRecord, 'agent' | 'lent'>[],
): boolean {
  const wanted = sessions.flatMap(({ agent, lent }) =>
    lent.map(({ path, rule }): StoredRule => {
      const source = `the login and history of ${agent}, while it runs`
      return { kind: 'path', subject: subjectOf(rulebook.places, path), rule, source, workspace: id, lent: true }
    }),
  )
  const isOwn = (rule: StoredRule): boolean => rule.workspace === id && rule.lent === true
  if (JSON.stringify(rulebook.rules.filter(isOwn)) === JSON.stringify(wanted)) return false
  // First, so that the user's own rules win ties.
  rulebook.update({ rules: [...wanted, ...rulebook.rules.filter((rule) => !isOwn(rule))] })
  return true
}
