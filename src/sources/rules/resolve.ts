// Resolves rules against the host: finds the paths that they match, and follows the symlinks among those.

import { readFileSync } from 'node:fs'
import { bareEtcFiles, networkFiles } from '../../engines/index.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { isCustomer } from '../../model/names.ts'
import {
  type BytePath,
  child,
  isWithin,
  nameOf,
  native,
  parentOf,
  segments,
  toBytes,
  toText,
} from '../../model/paths.ts'
import { type Gate, isClosed, isRestricted } from '../../model/rules.ts'
import { ENV_EXAMPLES } from '../../policy/defaults.ts'
import { DEFAULT, type Placed, placeDefaults, ruleAt } from '../../policy/paths.ts'
import {
  ANY_DEPTH,
  anySpelling,
  escapePattern,
  expand,
  literal,
  type Part,
  type Pattern,
  type Places,
  rebased,
} from '../../policy/pattern.ts'
import { PROXY_SETTING } from '../../policy/settings-files.ts'
import type { Layout } from '../../tree/layout.ts'
import type { Tree } from '../../tree/tree.ts'
import { classifyHome, type ShownLists } from './home/classes.ts'
import { type Home, planHome } from './home/entries.ts'
import type { Reference } from './home/references.ts'
import { type HostListings, mountedAt, treeListing } from './listings.ts'
import { rulesForOtherMounts } from './other-mounts.ts'
import type { SecretSearch } from './secret-search.ts'
import { sshIncludes } from './ssh-includes.ts'

export interface Resolved {
  /** The rules as they were given, and those that follow from them through the host's symlinks. */
  rules: Placed[]
  /** Real paths on the host at which a rule begins. */
  found: BytePath[]
  /** Those of `found` that are symlinks and lead somewhere. */
  links: Set<BytePath>
  /** Gates that show a substitute text in place of the host's file. */
  standIns: Gate[]
  /** Those of `standIns` that are a user's settings without their credentials. */
  redacted: BytePath[]
  /** Absent where the workspace has no home directory of the host's. */
  home?: Home | undefined
}

/** Everything about the host and the project that resolving the rules needs. */
export interface ResolveContext {
  tenant: string
  places: Places
  layout: Layout
  /** The snapshotted zones. */
  host: Tree
  hostListings: HostListings
  search: Pick<SecretSearch, 'find'>
  lists: ShownLists
  references: Reference[]
  applied: [path: BytePath, stamp: string][]
  pawlHome: BytePath
  /** The file with the key for stored secrets, if it is outside PAWL_HOME. */
  secretsKey: string | undefined
  /** The directories that hold backups of PAWL_HOME. */
  backups: string[]
}

/** What a pattern matches in the zones of a tree. */
export function matchesIn(tree: Tree, zones: Layout['zones'], { parts }: Pick<Pattern, 'parts'>): BytePath[] {
  return zones.flatMap(({ key, path }) =>
    expand(mountedAt(path, treeListing(tree.subtree(key))), parts).map((found) => `/${found}`),
  )
}

export function resolveRules(given: Placed[], context: ResolveContext): Resolved {
  const { places, layout, hostListings, pawlHome } = context
  const resolved: Resolved = {
    rules: [],
    found: [],
    links: new Set(),
    standIns: [...networkFiles((file) => read(hostListings, file)), ...sshIncludes(hostListings, places.home)],
    redacted: [],
  }
  const { rules, found } = resolved
  const zones = layout.zones.map(({ path }) => path)
  addRules(
    resolved,
    [
      ...rulesForOtherMounts({ home: places.home, zones, pawlHome }),
      ...rulesForBackups(context),
      ...given,
      ...ruleForKey(context),
    ],
    context,
  )
  const classes = classifyHome(rules, { ...context, zones })
  rules.push(...classes.rules)
  found.push(...classes.rules.map(({ pattern }) => pattern.prefix))
  const tops = [...layout.skipped.filter((path) => !isWithin(path, pawlHome)), ...classes.projects]
  const unscanned = context.search.find(tops, [...zones, pawlHome])
  addRules(
    resolved,
    placeDefaults(
      unscanned.secrets.map((path) => escapePattern(toText(path))),
      'ask',
      places,
    ),
    context,
  )
  for (const path of unscanned.settings) classes.shown.redactOnly(path)

  for (const [path, settings] of classes.shown.settings) {
    // Do not redact a file that a user's rule names exactly, or that any rule closes: the rule decides.
    const rule = ruleAt(rules, path)
    if (rule?.source !== DEFAULT && rule?.pattern.prefix === path) classes.shown.settings.delete(path)
    else if (settings.clean !== settings.text && !isClosed(rule?.rule)) {
      resolved.standIns.push({ path, rule: 'read-only', standIn: settings.clean })
      resolved.redacted.push(path)
    }
  }
  if (places.home !== '/' && hostListings.kindNow(places.home) === 'dir')
    resolved.home = planHome(classes, { home: places.home, zones, pawlHome, hostListings, rules, found })
  return resolved
}

function ruleForKey({ secretsKey, pawlHome }: ResolveContext): Placed[] {
  return !secretsKey || isWithin(toBytes(secretsKey), pawlHome) ? [] : [denial(secretsKey)]
}

/** Leaves out a directory that has since become PAWL_HOME, or the place of the project. */
function rulesForBackups({ backups, pawlHome, layout }: ResolveContext): Placed[] {
  const inUse = [pawlHome, ...layout.zones.map(({ path }) => path)]
  return backups.filter((backup) => !inUse.some((path) => isWithin(path, toBytes(backup)))).map(denial)
}

function denial(path: string): Placed {
  return {
    subject: escapePattern(path),
    rule: 'deny',
    source: DEFAULT,
    tier: 'written',
    pattern: literal(toBytes(path)),
  }
}

/** Adds rules, with the places that they match and the rules that follow from them through symlinks. */
function addRules(resolved: Resolved, given: Placed[], { places, layout, host, hostListings }: ResolveContext): void {
  resolved.rules.push(...given)
  const { rules, found, links } = resolved
  const inZone = (path: BytePath): boolean => layout.zones.some((zone) => isWithin(path, zone.path))
  // A workspace can plant a symlink in the project through an apply, so only restricting rules follow symlinks there.
  const derive = (from: Placed, pattern: Pattern): void => {
    const tier = from.tier === 'written' && isRestricted(from.rule) ? 'floor' : from.tier
    const tooWide =
      from.source === DEFAULT &&
      pattern.rest.length === 0 &&
      [places.home, places.project].some((path) => isWithin(path, pattern.prefix))
    if (!tooWide && (isRestricted(from.rule) || !inZone(from.pattern.prefix))) rules.push({ ...from, tier, pattern })
  }
  const followLink = (link: BytePath): void => {
    const [rule, target] = [ruleAt(rules, link), hostListings.realPath(link)]
    if (target) links.add(link)
    if (!target || !rule || !isRestricted(rule.rule)) return
    derive(rule, literal(target))
    found.push(target)
  }

  const matchesOf = (start: BytePath, parts: Part[]): BytePath[] => {
    const rest = parts.slice(segments(start).length)
    if (!rest.includes(ANY_DEPTH) || !inZone(start) || layout.skipped.some((skipped) => isWithin(start, skipped)))
      return expand(hostListings.listing(start), rest).map((path) => child(start, path))
    // Match against the project's tree, which the watcher keeps current, to avoid listing each of its directories.
    const skipped = layout.skipped.flatMap((path) =>
      expand(mountedAt(path, hostListings.listing(path)), parts).map((each) => `/${each}`),
    )
    return [...matchesIn(host, layout.zones, { parts }), ...skipped]
  }
  const exactly = (rule: Placed): BytePath[] => {
    const { prefix, rest } = rule.pattern
    const parent = prefix === '/' ? '/' : hostListings.realPath(parentOf(prefix))
    const start =
      parent &&
      (rest.length > 0 || !isRestricted(rule.rule) ? hostListings.realPath(prefix) : child(parent, nameOf(prefix)))
    if (!start) return []
    const pattern = start === prefix ? rule.pattern : rebased(rule.pattern, start)
    if (start !== prefix) derive(rule, pattern)
    if (rest.length === 0) return hostListings.kindOf(start) ? [start] : []
    return matchesOf(start, pattern.parts)
  }
  // A rule whose name differs only in case or Unicode form, as when typed on a Mac, must still close the file it means.
  const inOtherSpelling = (rule: Placed): BytePath[] => {
    let start = rule.pattern.prefix
    while (start !== '/' && hostListings.realPath(start) !== start) start = parentOf(start)
    const paths = matchesOf(start, anySpelling(rule.pattern.parts, segments(start).length))
    for (const path of paths) derive(rule, literal(path))
    return paths
  }
  const matches = given.flatMap((rule) => {
    // The default for `.env.example` and the like only lifts another default. Such a file may be a symlink that a
    // repository chose, so it is not followed.
    if (rule.source === DEFAULT && ENV_EXAMPLES.includes(rule.subject)) return []
    const paths = exactly(rule)
    return paths.length === 0 && rule.source !== DEFAULT && isRestricted(rule.rule) ? inOtherSpelling(rule) : paths
  })
  found.push(...new Set(matches))
  for (const path of new Set(matches)) {
    const isLink = hostListings.kindOf(path) === 'link'
    const directory = isLink ? hostListings.realPath(path) : path
    // A directory named `.env` is a Python environment.
    if (directory && nameOf(path).startsWith('.env') && hostListings.kindOf(directory) === 'dir')
      rules.push({ subject: nameOf(path), rule: 'allow', source: DEFAULT, tier: 'exception', pattern: literal(path) })
    if (isLink) followLink(path)
    // Dotfile managers fill a directory such as ~/.ssh with links.
    if (!directory || !isClosed(ruleAt(rules, path)?.rule) || hostListings.kindOf(directory) !== 'dir') continue
    const listing = hostListings.listing(directory)
    for (const name of listing.names()) if (listing.kindOf(name) === 'link') followLink(child(directory, name))
  }
}

/**
 * Resolves the rules for a workspace with no project. Its paths are not the host's, so the defaults that guard the
 * host's files are dropped.
 */
export function resolveWithoutHost(given: Placed[], { tenant, layout, hostListings }: ResolveContext): Resolved {
  const rules = given.filter(({ source, tier }) => source !== DEFAULT || tier === 'written')
  // A customer cannot reach the host's proxies, so its package managers must not try them.
  const shown = (text: BytePath | undefined): BytePath | undefined =>
    isCustomer(tenant) ? text?.replace(PROXY_SETTING, '') : text
  return {
    rules,
    found: rules.flatMap(({ pattern: { prefix, rest } }) =>
      rest.length > 0 || isWithin(prefix, layout.project) ? [] : prefix,
    ),
    links: new Set(),
    standIns: bareEtcFiles(layout.project, (file) => shown(read(hostListings, file))),
    redacted: [],
  }
}

function read(hostListings: HostListings, file: BytePath): BytePath | undefined {
  hostListings.dependOn(file)
  return tolerate([...VANISHED, 'EACCES', 'EISDIR'], () => readFileSync(native(file), 'latin1'))
}
