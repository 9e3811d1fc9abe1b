// Which rule holds at a path.
import { type BytePath, below, isWithin, segments } from '../model/paths.ts'
import { isRestricted, type PathRule } from '../model/rules.ts'
import { CLOSED_BY_DEFAULT, OPEN_BY_DEFAULT } from './defaults.ts'
import { ANY_DEPTH, deepestMatch, literal, type Pattern, type Places, parsePattern } from './pattern.ts'
import type { Setting } from './policy.ts'

export const DEFAULT = 'default'

export interface Placed extends Setting<PathRule> {
  pattern: Pattern
  /**
   * `written` rules compete by how specific they are. A `floor`, which is a default or comes through a symlink, can
   * only tighten them. An `exception` lifts default floors.
   */
  tier: 'written' | 'floor' | 'exception'
}

/** How far each rule restricts reading, and writing: 1 asks and 2 refuses. */
const LEVELS: Record<PathRule, [read: number, write: number]> = {
  share: [0, -1],
  allow: [0, 0],
  'ask-write': [0, 1],
  'read-only': [0, 2],
  ask: [1, 1],
  deny: [2, 2],
  hide: [2, 2],
}

export function isLooser(rule: PathRule, than: PathRule): boolean {
  return LEVELS[rule][0] < LEVELS[than][0] || LEVELS[rule][1] < LEVELS[than][1]
}

/** Later settings win ties. */
export function placeRules(settings: Setting<PathRule>[], places: Places, zones: BytePath[] = []): Placed[] {
  const place = (tier: Placed['tier'], setting: Setting<PathRule>): Placed => ({
    ...setting,
    tier,
    pattern: parsePattern(setting.subject, places),
  })
  return [
    // A rule for a directory above the project does not close the project.
    ...zones.map(
      (zone): Placed => ({ subject: '.', rule: 'allow', source: DEFAULT, tier: 'written', pattern: literal(zone) }),
    ),
    ...CLOSED_BY_DEFAULT.map((subject) => place('floor', { subject, rule: 'ask', source: DEFAULT })),
    ...OPEN_BY_DEFAULT.map((subject) => place('exception', { subject, rule: 'allow', source: DEFAULT })),
    ...settings.map((setting) => place('written', setting)),
  ]
}

/** The rule that decides, or undefined where there is none. */
export function ruleAt(rules: Placed[], path: BytePath): Placed | undefined {
  let written: Match | undefined
  let excepted = -1
  const floors: Match[] = []
  for (const rule of rules) {
    const depth = depthOf(rule.pattern, path)
    if (depth < 0) continue
    if (rule.tier === 'floor') floors.push({ rule, depth })
    else if (rule.tier === 'exception') excepted = Math.max(excepted, depth)
    else if (!written || (depth - written.depth || Number(rule.pattern.weight >= written.rule.pattern.weight)) > 0)
      written = { rule, depth }
  }
  let winner = written?.rule
  for (const { rule, depth } of floors) {
    if (rule.source === DEFAULT && excepted >= depth) continue
    // Only a rule that names the place, or that is there to open it, sets a floor aside.
    const aimed = written && (written.rule.pattern.rest.length === 0 || !isRestricted(written.rule.rule))
    if (written && aimed && written.depth >= depth && written.rule.source !== DEFAULT) continue
    if (!winner || isStricter(rule.rule, winner.rule)) winner = rule
  }
  return winner
}

interface Match {
  rule: Placed
  depth: number
}

function isStricter(rule: PathRule, than: PathRule): boolean {
  return (LEVELS[rule][0] - LEVELS[than][0] || LEVELS[rule][1] - LEVELS[than][1]) > 0
}

function depthOf({ prefix, rest }: Pattern, path: BytePath): number {
  if (!isWithin(path, prefix)) return -1
  const depth = rest.length === 0 ? 0 : deepestMatch(rest, segments(below(path, prefix)))
  return depth < 0 ? -1 : segments(prefix).length + depth
}

/** Whether adding a written rule could open anything that `rules` restrict. When in doubt, it could. */
export function couldLoosen(rules: Placed[], { pattern, rule }: Pick<Placed, 'pattern' | 'rule'>): boolean {
  if (rules.findLast((other) => other.tier === 'written' && other.pattern.id === pattern.id)?.rule === rule)
    return false
  if (!isRestricted(rule)) return true
  if (pattern.rest.length === 0) return isLooser(rule, ruleAt(rules, pattern.prefix)?.rule ?? 'allow')
  return rules.some(
    (other) =>
      other.tier === 'written' &&
      isLooser(rule, other.rule) &&
      (isWithin(pattern.prefix, other.pattern.prefix) || isWithin(other.pattern.prefix, pattern.prefix)),
  )
}

/** As `ruleAt` for the paths in one directory, and quick enough to ask about every file. */
export function ruleFinder(rules: Placed[], directory: BytePath): (path: BytePath) => PathRule | undefined {
  const near = rules.filter(({ pattern }) => isWithin(pattern.prefix, directory) || isWithin(directory, pattern.prefix))
  const reach = Math.max(
    0,
    ...near.map(({ pattern }) => (pattern.rest.includes(ANY_DEPTH) ? Number.POSITIVE_INFINITY : pattern.parts.length)),
  )
  let last: { top: BytePath; rule: PathRule | undefined } | undefined
  return (path) => {
    if (last && isWithin(path, last.top)) return last.rule
    const [names, rule] = [segments(path), ruleAt(near, path)?.rule]
    // No pattern looks further down than this.
    last = names.length >= reach ? { top: `/${names.slice(0, reach).join('/')}`, rule } : undefined
    return rule
  }
}
