// What the host has in the home directory, and a workspace has not.
import { lstatSync } from 'node:fs'
import { posix } from 'node:path'
import { tolerate, VANISHED } from '../model/errors.ts'
import { type BytePath, below, isWithin, native, parentOf, toBytes } from '../model/paths.ts'
import type { Gate } from '../model/rules.ts'
import { abridge, shellWord } from '../model/units.ts'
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

/** Gives the test of whether the workspace, as it is mounted now, lacks what the host has at a path. */
export function absenceIn(workspace: Workspace): (path: BytePath) => boolean {
  const { layout, machine, settings } = workspace
  const { builtHome, hidden = [] } = settings.disk?.world ?? {}
  const plan = builtHome ? (machine?.home ?? homeOf(workspace)) : undefined
  const isProjects = (path: BytePath): boolean => layout.zones.some((zone) => isWithin(path, zone.path))
  return (path) =>
    !isProjects(path) &&
    (plan && isWithin(path, plan.path) ? !isInPlan(plan, path) : hidden.some((each) => isWithin(path, each)))
}

/** An open home directory is the host's own, less what was absent at the start. Gates hide the rest until the next. */
export function gatesForAbsent(workspace: Workspace): Gate[] {
  const { builtHome, hidden = [] } = workspace.settings.disk?.world ?? {}
  const late = builtHome ? [] : (homeOf(workspace)?.absent ?? []).filter((path) => !hidden.includes(path))
  return late.map((path) => ({ path, rule: 'hide' }))
}

/** For a step that failed. A mere look is not traced, so the paths in its command count too. */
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
    // A mere look into a folder that asks finds nothing, and is no denial.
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
  const commands = subjects
    .slice(0, MOST_HINTS)
    .map((subject) => `\`pawl rule allow ~/${shellWord(subject.slice(2))}\``)
  return [
    {
      message: `the step looked for ${abridge(subjects)}, which you have but a workspace is not shown`,
      hint: `if that is why it failed, show it with ${commands.join(' or ')}`,
    },
  ]
}
