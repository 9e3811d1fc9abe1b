// Decides which file rule applies at a path.
import { type BytePath, below, isWithin, segments, toText } from '../model/paths.ts'
import { isClosed, isRestricted, type PathRule } from '../model/rules.ts'
import { ENV_EXAMPLES, ENV_FILES, PUBLIC_PARTS } from './defaults.ts'
import { ANY_DEPTH, deepestMatch, escapePattern, literal, type Pattern, type Places, parsePattern } from './pattern.ts'
import { defaultLists, type NamedPlace } from './places.ts'
import type { Setting } from './policy.ts'

export const DEFAULT = 'default'

/** A rule whose subject has been resolved to an absolute pattern. */
export interface Placed extends Setting<PathRule> {
  pattern: Pattern
  /**
   * How the rule competes with others. Among `written` rules, the most specific wins. A `floor`, which is a default or
   * comes through a symlink, can only tighten the result. An `exception` lifts default floors. A `fallback` applies
   * where no written rule does.
   */
  tier: 'written' | 'floor' | 'exception' | 'fallback'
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

/** What pawl has learned about one project, which adds to the default rules. */
export interface Findings {
  /** The paths that commands' environment variables have named, such as the directories in PATH. */
  named?: NamedPlace[]
  /** The project's secret files, relative to its root. Absent until the project has been scanned for them. */
  secrets?: BytePath[]
  /** The keys of the project's files that are shown with placeholders in place of their logins. */
  loginFiles?: BytePath[]
  /**
   * What `pawl apply` has written to the host. It came from a workspace, so it is treated differently from the user's
   * own files.
   */
  delivered?: {
    /** Files that would count as secrets, each with the id of the content that was applied. */
    secrets: [path: BytePath, content: string][]
    /** The files that were new in the home directory, each with the size and time that it was given. */
    inHome: [path: BytePath, stamp: string][]
    /** The paths of the local dependencies that applied manifests added. */
    dependencies: BytePath[]
  }
}

/** Resolves the default rules and `settings` into patterns for `ruleAt`. Later settings win ties. */
export function placeRules(
  settings: Setting<PathRule>[],
  places: Places,
  zones: BytePath[] = [],
  { named = [], secrets = [] }: Findings = {},
): Placed[] {
  const lists = defaultLists(named)
  // Skip a default that would cover the whole home directory or project, as when GNUPGHOME names the home directory.
  const isNarrow = ({ pattern: { prefix, rest } }: Placed): boolean =>
    rest.length > 0 || ![places.home, places.project].some((path) => isWithin(path, prefix))
  return [
    // A rule for a directory above the project does not close the project.
    ...zones.map(
      (zone): Placed => ({ subject: '.', rule: 'allow', source: DEFAULT, tier: 'written', pattern: literal(zone) }),
    ),
    ...placeDefaults(lists.credentials, 'ask', places).filter(isNarrow),
    ...placeDefaults(lists.private, 'hide', places).filter(isNarrow),
    ...placeDefaults(PUBLIC_PARTS, 'allow', places),
    ...placeDefaults(ENV_FILES, 'ask', places),
    ...placeDefaults(ENV_EXAMPLES, 'allow', places),
    ...placeDefaults(
      secrets.map((path) => escapePattern(toText(path))),
      'ask',
      places,
    ),
    ...settings.map(
      (setting): Placed => ({ ...setting, tier: 'written', pattern: parsePattern(setting.subject, places) }),
    ),
  ]
}

export function placeDefaults(subjects: string[], rule: PathRule, places: Places): Placed[] {
  const tier = rule === 'allow' ? 'exception' : 'floor'
  return subjects.map((subject) => ({ subject, rule, source: DEFAULT, tier, pattern: parsePattern(subject, places) }))
}

/** The rule that decides, or undefined where there is none. */
export function ruleAt(rules: Placed[], path: BytePath): Placed | undefined {
  let written: Match | undefined
  let fallback: Match | undefined
  let excepted = -1
  const floors: Match[] = []
  for (const rule of rules) {
    const depth = depthOf(rule.pattern, path)
    if (depth < 0) continue
    if (rule.tier === 'floor') floors.push({ rule, depth })
    else if (rule.tier === 'exception') excepted = Math.max(excepted, depth)
    else if (rule.tier === 'fallback') fallback = fallback && fallback.depth > depth ? fallback : { rule, depth }
    else if (!written || (depth - written.depth || Number(rule.pattern.weight >= written.rule.pattern.weight)) > 0)
      written = { rule, depth }
  }
  let winner = (written ?? fallback)?.rule
  for (const { rule, depth } of floors) {
    if (rule.source === DEFAULT && excepted >= depth) continue
    // A written rule overrides a floor only if it has no wildcard, or if its purpose is to open the path.
    const aimed = written && (written.rule.pattern.rest.length === 0 || !isRestricted(written.rule.rule))
    if (written && aimed && written.depth >= depth && written.rule.source !== DEFAULT) continue
    if (!winner || isStricter(rule.rule, winner.rule)) winner = rule
  }
  return winner
}

/** Whether a path is the part of a credential store that is no secret, such as ~/.ssh/config. */
export function isPublicPart(rules: Placed[], path: BytePath): boolean {
  return rules.some(
    (rule) => rule.tier === 'exception' && PUBLIC_PARTS.includes(rule.subject) && depthOf(rule.pattern, path) >= 0,
  )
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

/** Whether adding a written rule could open anything that `rules` restrict. Returns true when in doubt. */
export function couldLoosen(
  rules: Placed[],
  { pattern, rule }: Pick<Placed, 'pattern' | 'rule'>,
  places: Places,
): boolean {
  if (rules.findLast((other) => other.tier === 'written' && other.pattern.id === pattern.id)?.rule === rule)
    return false
  if (!isRestricted(rule) || (!isClosed(rule) && couldShowHome(rules, pattern, places))) return true
  if (pattern.rest.length === 0) return isLooser(rule, ruleAt(rules, pattern.prefix)?.rule ?? 'allow')
  return rules.some(
    (other) =>
      other.tier === 'written' &&
      isLooser(rule, other.rule) &&
      (isWithin(pattern.prefix, other.pattern.prefix) || isWithin(other.pattern.prefix, pattern.prefix)),
  )
}

/** Whether a rule that allows reading could reveal a part of the home directory that the user has not shown yet. */
function couldShowHome(rules: Placed[], { prefix }: Pattern, { home, project }: Places): boolean {
  if (isWithin(prefix, project) || !(isWithin(prefix, home) || isWithin(home, prefix))) return false
  const present = ruleAt(rules, prefix)
  return present?.tier !== 'written' || isClosed(present.rule)
}

/** Returns a faster `ruleAt` for the paths below one directory, quick enough to call for every file. */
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
    // No pattern reaches deeper than `reach` names, so everything below this path has the same rule.
    last = names.length >= reach ? { top: `/${names.slice(0, reach).join('/')}`, rule } : undefined
    return rule
  }
}
