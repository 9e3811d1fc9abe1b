// Turns the classes of the home directory, and the rules, into the entries from which a supervisor builds it.
import { readMounts } from '../../../linux/mounts/table.ts'
import { type BytePath, child, isWithin, nameOf, parentOf } from '../../../model/paths.ts'
import { isClosed } from '../../../model/rules.ts'
import { isPublicPart, type Placed, ruleAt } from '../../../policy/paths.ts'
import type { HomeEntry, HomePlan } from '../../../protocol/home-directory.ts'
import type { HostListings } from '../listings.ts'
import type { HomeClasses } from './classes.ts'

/** In a directory that is shown entry by entry, those beyond this many are absent. */
const MOST_NAMES = 1000

export interface Home extends HomePlan {
  isOpen: boolean
  /** The host's entries in the `bare` directories that the workspace does not get. */
  absent: BytePath[]
}

interface EntriesContext {
  home: BytePath
  zones: BytePath[]
  pawlHome: BytePath
  hostListings: HostListings
  rules: Placed[]
  /** Real paths at which a rule begins. */
  found: BytePath[]
}

export function planHome(
  { shown, isOpen }: HomeClasses,
  { home, zones, pawlHome, hostListings, rules, found }: EntriesContext,
): Home {
  const isInHome = (path: BytePath): boolean =>
    path !== home && isWithin(path, home) && !zones.some((zone) => isWithin(path, zone))
  const [opened, closed, hidden] = [new Set(shown.paths), new Set<BytePath>(), new Set([pawlHome])]
  for (const path of found.filter(isInHome)) {
    const { rule, tier } = ruleAt(rules, path) ?? {}
    if (rule === 'hide') hidden.add(path)
    else if (isClosed(rule)) closed.add(path)
    // A rule that reaches the path through a symlink can only restrict it, so only a direct rule opens it.
    else if (tier === 'written' || isPublicPart(rules, path)) opened.add(path)
  }
  // The symlinks on the way to a place with a rule must be there too.
  for (const { pattern, rule } of rules) if (rule !== 'hide' && isInHome(pattern.prefix)) shown.reach(pattern.prefix)

  const mounts = readMounts().flatMap(({ path }) => (isInHome(path) ? path : []))
  const toOpened = waysTo([...opened, ...zones], home)
  // An overlay shows all of its directory, and cannot have a mount below it.
  const toObstacle = waysTo([...hidden, ...zones, ...mounts], home)
  const toAny = waysTo([...opened, ...closed, ...shown.links, ...zones], home)
  const plan: Home = { path: home, isOpen, entries: [], absent: [] }

  const visit = (path: BytePath, around: 'opened' | 'closed' | undefined): void => {
    const kind = hostListings.kindOf(path)
    const own = hidden.has(path) ? undefined : closed.has(path) ? 'closed' : opened.has(path) ? 'opened' : around
    const add = (entry: HomeEntry['kind']): void => {
      plan.entries.push({ path, kind: entry, text: entry === 'shown' ? shown.settings.get(path)?.clean : undefined })
    }
    if (zones.includes(path)) add('bare')
    else if (kind === 'link') {
      // A symlink whose name has no leading dot is safe to show: its target is classified separately.
      const isWanted = own || shown.links.has(path) || !shown.isDotted(path)
      if (isWanted && !hidden.has(path)) add('shown')
      else plan.absent.push(path)
    } else if (!own && !toAny.has(path)) plan.absent.push(path)
    else if (kind === 'dir' && (!own || toObstacle.has(path))) {
      add('bare')
      list(path, own)
    } else if (own === 'closed' && !toOpened.has(path)) add('closed')
    else {
      if (kind === 'file') hostListings.dependOn(path)
      add('shown')
    }
  }
  const list = (directory: BytePath, around: 'opened' | 'closed' | undefined): void => {
    const names = new Set(toAny.get(directory))
    let left = MOST_NAMES
    for (const name of hostListings.listing(directory).names()) if (left-- > 0) names.add(name)
    for (const name of names) if (hostListings.kindOf(child(directory, name))) visit(child(directory, name), around)
  }
  list(home, isOpen ? 'opened' : ruleAt(rules, home)?.rule === 'ask' ? 'closed' : undefined)
  return plan
}

/** Whether a workspace with these entries sees what the host has at a path. */
export function isInPlan({ path: home, entries }: HomePlan, path: BytePath): boolean {
  if (path === home || !isWithin(path, home)) return true
  return entries.some((entry) => (entry.kind === 'bare' ? entry.path === path : isWithin(path, entry.path)))
}

/** For each directory above one of `paths`, up to the home directory, the names in it that lead to one. */
function waysTo(paths: BytePath[], home: BytePath): Map<BytePath, Set<BytePath>> {
  const ways = new Map<BytePath, Set<BytePath>>()
  for (const path of paths) {
    for (let at = path; at !== home && isWithin(at, home); at = parentOf(at))
      ways.set(parentOf(at), (ways.get(parentOf(at)) ?? new Set()).add(nameOf(at)))
  }
  return ways
}
