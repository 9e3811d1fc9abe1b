// Deals with the paths in the host's home directory that a workspace is not shown.
import { lstatSync } from 'node:fs'
import { posix } from 'node:path'
import { tolerate, VANISHED } from '../model/errors.ts'
import { cli, joinHints, prose } from '../model/hints.ts'
import { type BytePath, below, isWithin, native, parentOf, toBytes } from '../model/paths.ts'
import type { Gate } from '../model/rules.ts'
import { abridge } from '../model/units.ts'
import { worded } from '../model/wording.ts'
import { ruleAt } from '../policy/paths.ts'
import type { Notice } from '../protocol/api.ts'
import type { EffectRow } from '../protocol/effects.ts'
import { isInPlan, SHARED } from '../sources/index.ts'
import { keyOf } from '../tree/layout.ts'
import type { Workspace } from '../workspace/index.ts'
import { homeOf, resolvedFor } from './gates.ts'
import { subjectOf } from './subjects.ts'

const HOME_PATH = /(?:~|\$HOME|\$\{HOME\}|\.\.)?\/[^\s"'`;&|<>()]+/g
const MOST_HINTS = 3

/** Returns a function that says whether a host path is absent from the workspace as it is mounted now. */
export function absenceIn(workspace: Workspace): (path: BytePath) => boolean {
  const { layout, workingCopy, workingState } = workspace
  const { builtHome, hidden = [] } = workingState.disk?.world ?? {}
  const plan = builtHome ? (workingCopy?.inForce.home ?? homeOf(workspace)) : undefined
  const isProjects = (path: BytePath): boolean => layout.zones.some((zone) => isWithin(path, zone.path))
  return (path) =>
    !isProjects(path) &&
    (plan && isWithin(path, plan.path) ? !isInPlan(plan, path) : hidden.some((each) => isWithin(path, each)))
}

/**
 * Returns gates that hide the paths which should have become absent since the workspace started. An open home directory
 * is the host's own, less what was absent at the start, so gates must hide these until the next start.
 */
export function gatesForAbsent(workspace: Workspace): Gate[] {
  const { builtHome, hidden = [] } = workspace.workingState.disk?.world ?? {}
  const late = builtHome ? [] : (homeOf(workspace)?.absent ?? []).filter((path) => !hidden.includes(path))
  return late.map((path) => ({ path, rule: 'hide' }))
}

/**
 * Explains that a failed step looked for paths which the workspace is not shown. A mere lookup is not traced, so the
 * paths on its command line count too.
 */
export function absenceNotices(workspace: Workspace, command: string[], effects: EffectRow[]): Notice[] {
  const home = homeOf(workspace)
  if (!home) return []
  const { places } = workspace.project.rulebook
  const named = (toBytes(command.join(' ')).match(HOME_PATH) ?? []).map((path) =>
    path.startsWith('..') ? posix.resolve(workspace.layout.project, path) : path.replace(/^[^/]+/, () => home.path),
  )
  const missed = effects.flatMap(({ path, outcome }) => (outcome === 'missing' ? path : []))
  const denied = effects.flatMap(({ path, outcome }) => (outcome === 'denied' ? path : []))
  const isAbsent = absenceIn(workspace)
  const isShared = (path: BytePath): boolean => SHARED.includes(below(path, home.path))
  const tops = [...new Set([...named, ...missed])].flatMap((path) => {
    if (!isWithin(path, home.path) || isWithin(path, toBytes(workspace.store.home))) return []
    const rule = ruleAt(resolvedFor(workspace).rules, path)
    // A lookup in a folder with the rule `ask` just finds nothing, so no denial would tell the user of it.
    const isInFolder = rule?.tier === 'fallback' && rule.rule === 'ask'
    if (isInFolder && named.includes(path) && !denied.some((each) => isWithin(each, rule.pattern.prefix)))
      return rule.subject
    if (!isAbsent(path) || workspace.state.head.at(keyOf(workspace.layout, path))) return []
    // The user's own `hide` needs no explaining, and a shell looks for its history at each start.
    if ((rule?.rule === 'hide' && !named.includes(path)) || rule?.tier === 'written') return []
    if (!tolerate([...VANISHED, 'EACCES', 'ENAMETOOLONG'], () => lstatSync(native(path)))) return []
    let top = path
    while (isAbsent(parentOf(top)) && !isShared(parentOf(top))) top = parentOf(top)
    return isShared(top) ? [] : subjectOf(places, top)
  })
  const subjects = [...new Set(tops)]
  if (subjects.length === 0) return []
  const commands = subjects.slice(0, MOST_HINTS).map((subject) => cli`rule allow ~/${subject.slice(2)}`)
  return [
    worded({
      code: 'hidden-files',
      message: `the step looked for ${abridge(subjects)}, which you have but a workspace is not shown`,
      hint: prose`if that is why it failed, show it with ${joinHints(commands, ' or ')}`,
    }),
  ]
}
