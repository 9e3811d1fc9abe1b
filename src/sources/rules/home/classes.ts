// Sorts the home directory into what a workspace is shown and what it must ask for. A dot entry that is neither is
// absent from the workspace.
import { posix } from 'node:path'
import { type BytePath, below, child, isWithin, parentOf, toBytes, toText } from '../../../model/paths.ts'
import { packagePath } from '../../../model/programs.ts'
import { isClosed } from '../../../model/rules.ts'
import { INHERITED_SETTINGS } from '../../../policy/defaults.ts'
import { DEFAULT, type Placed, ruleAt } from '../../../policy/paths.ts'
import { escapePattern, literal, type Pattern, type Places, parsePattern, rebased } from '../../../policy/pattern.ts'
import { defaultLists, type NamedPlace } from '../../../policy/places.ts'
import type { HostListings } from '../listings.ts'
import type { Reference } from './references.ts'
import { Shown } from './shown.ts'

/** Each folder with an `ask` rule costs a mount. Beyond this many, the rest are absent. */
const MOST_ASKING = 300
const inherited = INHERITED_SETTINGS.map((name) => parsePattern(name, { home: '/', project: '/' }))

/** The default lists of what is shown. They are parsed again only when the host's variables or the policy change. */
export interface ShownLists {
  agents: Pattern[]
  programs: BytePath[]
  tools: Pattern[]
  settings: Pattern[]
}

export interface HomeClasses {
  shown: Shown
  /** The whole home directory is shown, because a rule opens it or because it lies within the project. */
  isOpen: boolean
  /**
   * Fallback rules: `ask` for each folder that needs a question, and `allow` for the shown paths inside such a folder.
   */
  rules: Placed[]
  /** Other projects that are shown. Their secret files must be closed as this one's are. */
  projects: BytePath[]
}

export function shownLists(named: NamedPlace[], places: Places): ShownLists {
  const { agents, tools, settings } = defaultLists(named)
  return {
    agents: agents.map((text) => parsePattern(text, places)),
    programs: named.flatMap(([variable, path]) => (variable === 'PATH' ? toBytes(path) : [])),
    tools: tools.map((text) => parsePattern(text, places)),
    settings: settings.map((text) => parsePattern(text, places)),
  }
}

interface ClassifyContext {
  places: Places
  zones: BytePath[]
  hostListings: HostListings
  lists: ShownLists
  /** The paths outside the project that its symlinks and manifests refer to. */
  references: Reference[]
  /** The files that workspaces made in the home directory and that were applied, each with its size and time. */
  applied: [path: BytePath, stamp: string][]
}

/** Classifies the home directory. `given` are the rules so far: the user's, and the defaults for credentials. */
export function classifyHome(given: Placed[], context: ClassifyContext): HomeClasses {
  const { places, hostListings, zones } = context
  const { home, project } = places
  const above = directoriesAbove([project, ...zones], home)
  const shown = findShown(context, above)
  const written = given.filter(({ source, tier }) => source !== DEFAULT && tier === 'written')
  const opens = (path: BytePath): boolean => [ruleAt(written, path)].some((rule) => rule && !isClosed(rule.rule))
  const isOpen = isWithin(home, project) || opens(home)

  // Each folder beside the project, or beside a listed tool such as ~/go/bin, gets a question of its own.
  const listed = context.lists.tools.flatMap(({ prefix }) => (shown.paths.has(prefix) ? prefix : []))
  // The same holds beside an agent's directory that a symlink or a variable has moved. Otherwise the directory would
  // lie inside a closed folder, and the agent could not save its chats.
  const agents = context.lists.agents.flatMap(({ prefix }) => shown.reach(prefix) ?? [])
  const parents = directoriesAbove([project, ...zones, ...listed, ...agents], home).filter(
    (path) => !shown.isDotted(path),
  )
  const folders = parents
    .filter((parent) => !shown.has(parent))
    .flatMap((parent) => foldersIn(hostListings, parent))
    .filter((path) => ![...parents, ...zones, ...agents].includes(path) && !shown.paths.has(path))
    .slice(0, MOST_ASKING)
  const asking = isOpen ? [] : folders.filter((path) => !ruleAt(written, path))
  const inAsking = [...shown.paths].filter((path) => asking.some((folder) => isWithin(path, folder)))
  const fallback = (rule: Placed['rule'], path: BytePath): Placed => ({
    subject: `~/${escapePattern(toText(below(path, home)))}`,
    rule,
    source: DEFAULT,
    tier: 'fallback',
    pattern: literal(path),
  })
  const opened = written.flatMap(({ rule, pattern }) =>
    isClosed(rule) || pattern.rest.length > 0 ? [] : pattern.prefix,
  )
  const projects = [
    ...shown.paths,
    ...opened,
    ...[...above, ...folders].filter((path) => isOpen || opens(path)),
  ].filter(
    (path) =>
      isWithin(path, home) &&
      !shown.isDotted(path) &&
      !listed.includes(path) &&
      hostListings.kindOf(path) === 'dir' &&
      !zones.some((zone) => isWithin(path, zone)),
  )
  return {
    shown,
    isOpen,
    rules: [...asking.map((path) => fallback('ask', path)), ...inAsking.map((path) => fallback('allow', path))],
    projects: [...new Set(projects)],
  }
}

function findShown(
  { places, zones, hostListings, lists, references, applied }: ClassifyContext,
  above: BytePath[],
): Shown {
  const shown = new Shown(hostListings, places.home, zones)
  for (const path of lists.tools.flatMap((pattern) => shown.matching(pattern))) shown.tool(path)
  for (const directory of lists.programs) shown.programs(directory)
  // The `pawl` inside runs on this Node.
  for (const program of [process.execPath, packagePath('bin/pawl.cjs')]) shown.program(toBytes(program))
  for (const path of lists.settings.flatMap((pattern) => shown.matching(pattern))) shown.setting(path)
  for (const { kind, path } of references) {
    if (kind === 'link') shown.linked(posix.resolve(places.project, path))
    else shown.dependency(posix.resolve(places.project, path))
  }
  // A package may belong to a monorepo, whose settings lie in a directory above it.
  const further = directoriesAbove(shown.packages, places.home).filter((directory) => !above.includes(directory))
  showInherited(shown, [...above, ...further])
  // Show the files that were applied, but only until the host changes them. Then they are the user's like any other.
  for (const [path, stamp] of applied)
    if (hostListings.sizeAndTimeOf(path) === stamp && shown.reach(path) === path) shown.tool(path)
  return shown
}

function showInherited(shown: Shown, directories: BytePath[]): void {
  for (const directory of directories) {
    const patterns = inherited.map((pattern) => rebased(pattern, child(directory, pattern.prefix.slice(1))))
    for (const path of patterns.flatMap((pattern) => shown.matching(pattern))) shown.setting(path)
    shown.tool(child(directory, 'node_modules'))
  }
}

/** The home directory, and each directory in it that is above one of `paths`. */
function directoriesAbove(paths: BytePath[], home: BytePath): BytePath[] {
  const found = new Set([home])
  for (const path of paths)
    for (let at = parentOf(path); isWithin(at, home) && !found.has(at); at = parentOf(at)) found.add(at)
  return [...found]
}

/**
 * Lists the entries whose names do not begin with a dot, directories first. It skips symlinks, which take the class of
 * their target.
 */
function foldersIn(hostListings: HostListings, directory: BytePath): BytePath[] {
  const listing = hostListings.listing(directory)
  const names = [...listing.names()].filter((name) => !name.startsWith('.'))
  const ofKind = (kind: 'dir' | 'file'): BytePath[] =>
    names.filter((name) => listing.kindOf(name) === kind).slice(0, MOST_ASKING)
  return [...ofKind('dir'), ...ofKind('file')].map((name) => child(directory, name))
}
