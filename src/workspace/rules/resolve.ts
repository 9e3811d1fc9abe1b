// What a set of rules comes to on the host: the paths that they match, and where those lead.
import { readFileSync } from 'node:fs'
import { networkFiles } from '../../engines/native/network-files.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, isWithin, nameOf, native, parentOf } from '../../model/paths.ts'
import { type Gate, isClosed, isRestricted } from '../../model/rules.ts'
import { SHOWN_REDACTED } from '../../policy/defaults.ts'
import { DEFAULT, type Placed, ruleAt } from '../../policy/paths.ts'
import { ANY_DEPTH, expand, literal, type Pattern, type Places, parsePattern, rebased } from '../../policy/pattern.ts'
import { withoutCredentials } from '../../policy/settings-files.ts'
import type { Layout } from '../../tree/layout.ts'
import type { Tree } from '../../tree/tree.ts'
import { type HostLook, mountedAt, treeListing } from './listings.ts'

export interface Resolved {
  /** The rules as they were given, and those that follow from them through the host's symlinks. */
  rules: Placed[]
  /** Real paths on the host at which a rule begins. */
  found: BytePath[]
  /** Those of `found` that are symlinks and lead somewhere. */
  links: Set<BytePath>
  standIns: Gate[]
  /** Those of `standIns` that are a user's settings without their credentials. */
  redacted: BytePath[]
}

export interface Ground {
  places: Places
  layout: Layout
  /** The snapshotted zones. */
  host: Tree
  look: HostLook
}

/** What a pattern matches in the zones of a tree. */
export function matchesIn(tree: Tree, zones: Layout['zones'], { parts }: Pattern): BytePath[] {
  return zones.flatMap(({ key, path }) =>
    expand(mountedAt(path, treeListing(tree.subtree(key))), parts).map((found) => `/${found}`),
  )
}

export function resolveRules(given: Placed[], { places, layout, host, look }: Ground): Resolved {
  const resolved: Resolved = {
    rules: [...given],
    found: [],
    links: new Set(),
    standIns: networkFiles((file) => read(look, file)),
    redacted: [],
  }
  const { rules, found, links } = resolved
  const inZone = (path: BytePath): boolean => layout.zones.some((zone) => isWithin(path, zone.path))
  // A workspace can get a symlink into the project by way of apply, so only a restriction follows one of those.
  const derive = (from: Placed, pattern: Pattern): void => {
    const tier = from.tier === 'written' && isRestricted(from.rule) ? 'floor' : from.tier
    const tooWide =
      from.source === DEFAULT &&
      pattern.rest.length === 0 &&
      [places.home, places.project].some((path) => isWithin(path, pattern.prefix))
    if (!tooWide && (isRestricted(from.rule) || !inZone(from.pattern.prefix))) rules.push({ ...from, tier, pattern })
  }
  const followLink = (link: BytePath): void => {
    const [rule, target] = [ruleAt(rules, link), look.realPath(link)]
    if (target) links.add(link)
    if (!target || !rule || !isRestricted(rule.rule)) return
    derive(rule, literal(target))
    found.push(target)
  }

  const matches = given.flatMap((rule) => {
    const { prefix, rest } = rule.pattern
    const parent = prefix === '/' ? '/' : look.realPath(parentOf(prefix))
    const start =
      parent && (rest.length > 0 || !isRestricted(rule.rule) ? look.realPath(prefix) : child(parent, nameOf(prefix)))
    if (!start) return []
    if (start !== prefix) derive(rule, rebased(rule.pattern, start))
    if (rest.length === 0) return look.kindOf(start) ? start : []
    const onHost = (directory: BytePath, parts = rest): BytePath[] =>
      expand(look.listing(directory), parts).map((path) => child(directory, path))
    if (!rest.includes(ANY_DEPTH) || !inZone(start) || layout.skipped.some((skipped) => isWithin(start, skipped)))
      return onHost(start)
    // The watcher keeps the project's tree up to date, which spares a look at each of its directories.
    const skipped = layout.skipped.flatMap((path) =>
      expand(mountedAt(path, look.listing(path)), rule.pattern.parts).map((each) => `/${each}`),
    )
    return [...matchesIn(host, layout.zones, rule.pattern), ...skipped]
  })
  found.push(...new Set(matches))
  for (const path of new Set(matches)) {
    const isLink = look.kindOf(path) === 'link'
    const directory = isLink ? look.realPath(path) : path
    // A directory named `.env` is a Python environment.
    if (
      directory &&
      parentOf(path) === places.project &&
      nameOf(path).startsWith('.env') &&
      look.kindOf(directory) === 'dir'
    )
      rules.push({ subject: nameOf(path), rule: 'allow', source: DEFAULT, tier: 'exception', pattern: literal(path) })
    if (isLink) followLink(path)
    // Dotfile managers fill a directory such as ~/.ssh with links.
    if (!directory || !isClosed(ruleAt(rules, path)?.rule) || look.kindOf(directory) !== 'dir') continue
    const listing = look.listing(directory)
    for (const name of listing.names()) if (listing.kindOf(name) === 'link') followLink(child(directory, name))
  }

  for (const subject of SHOWN_REDACTED) {
    const { prefix } = parsePattern(subject, places)
    const path = look.realPath(prefix)
    const text = path && !inZone(path) ? read(look, path) : undefined
    if (!path || !text || withoutCredentials(text) === text) continue
    // A rule that names the file decides, and so does any that closes it.
    const rule = ruleAt(rules, path)
    if (isClosed(rule?.rule) || rule?.pattern.prefix === path) continue
    resolved.standIns.push({ path, rule: 'read-only', standIn: withoutCredentials(text) })
    resolved.redacted.push(path)
  }
  return resolved
}

/** For a workspace with no project, whose paths are not the host's. The defaults have nothing to guard there. */
export function resolveWithoutHost(given: Placed[], { layout, look }: Ground): Resolved {
  const rules = given.filter(({ source, tier }) => source !== DEFAULT || tier === 'written')
  return {
    rules,
    found: rules.flatMap(({ pattern: { prefix, rest } }) =>
      rest.length > 0 || isWithin(prefix, layout.project) ? [] : prefix,
    ),
    links: new Set(),
    standIns: networkFiles((file) => read(look, file)),
    redacted: [],
  }
}

function read(look: HostLook, file: BytePath): BytePath | undefined {
  look.dependOn(file)
  return tolerate([...VANISHED, 'EACCES', 'EISDIR'], () => readFileSync(native(file), 'latin1'))
}
