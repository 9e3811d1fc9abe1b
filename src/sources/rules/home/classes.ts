// Sorts the home directory into what is shown and what asks. A dot entry that is neither is absent.
import { posix } from 'node:path'
import { type BytePath, below, child, isWithin, parentOf, toBytes, toText } from '../../../model/paths.ts'
import { packagePath } from '../../../model/programs.ts'
import { isClosed } from '../../../model/rules.ts'
import { INHERITED_SETTINGS } from '../../../policy/defaults.ts'
import { DEFAULT, type Placed, ruleAt } from '../../../policy/paths.ts'
import { escapePattern, literal, type Pattern, type Places, parsePattern, rebased } from '../../../policy/pattern.ts'
import { defaultLists, type NamedPlace } from '../../../policy/places.ts'
import type { HostLook } from '../listings.ts'
import type { Reference } from './references.ts'
import { Shown } from './shown.ts'

/** Each folder that asks costs a mount. Beyond this many, the rest are absent. */
const MOST_ASKING = 300
const inherited = INHERITED_SETTINGS.map((name) => parsePattern(name, { home: '/', project: '/' }))

/** The lists of what is shown, parsed once for as long as the variables stay the same. */
export interface ShownLists {
  agents: Pattern[]
  programs: BytePath[]
  tools: Pattern[]
  settings: Pattern[]
}

export interface HomeClasses {
  shown: Shown
  /** A rule shows the whole home directory, or it is itself the project. */
  isOpen: boolean
  /** For the folders that ask, and for what is shown inside one. */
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

interface Ground {
  places: Places
  zones: BytePath[]
  look: HostLook
  lists: ShownLists
  /** What leads out of the project. */
  references: Reference[]
  /** The files that workspaces made in the home directory and that were applied, each with its size and time. */
  applied: [path: BytePath, stamp: string][]
}

/** `given` are the rules so far: the user's, and the defaults for credentials. */
export function classifyHome(given: Placed[], ground: Ground): HomeClasses {
  const { places, look, zones } = ground
  const { home, project } = places
  const above = directoriesAbove([project, ...zones], home)
  const shown = findShown(ground, above)
  const written = given.filter(({ source, tier }) => source !== DEFAULT && tier === 'written')
  const opens = (path: BytePath): boolean => [ruleAt(written, path)].some((rule) => rule && !isClosed(rule.rule))
  const isOpen = isWithin(home, project) || opens(home)

  // Beside the project, and beside a listed tool such as ~/go/bin, each folder asks for itself.
  const listed = ground.lists.tools.flatMap(({ prefix }) => (shown.paths.has(prefix) ? prefix : []))
  // So it does beside an agent's directory that a symlink or a variable has moved, or the agent could save no chat.
  const agents = ground.lists.agents.flatMap(({ prefix }) => shown.reach(prefix) ?? [])
  const parents = directoriesAbove([project, ...zones, ...listed, ...agents], home).filter(
    (path) => !shown.isDotted(path),
  )
  const folders = parents
    .filter((parent) => !shown.has(parent))
    .flatMap((parent) => foldersIn(look, parent))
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
      look.kindOf(path) === 'dir' &&
      !zones.some((zone) => isWithin(path, zone)),
  )
  return {
    shown,
    isOpen,
    rules: [...asking.map((path) => fallback('ask', path)), ...inAsking.map((path) => fallback('allow', path))],
    projects: [...new Set(projects)],
  }
}

function findShown({ places, zones, look, lists, references, applied }: Ground, above: BytePath[]): Shown {
  const shown = new Shown(look, places.home, zones)
  for (const path of lists.tools.flatMap((pattern) => shown.matching(pattern))) shown.tool(path)
  for (const directory of lists.programs) shown.programs(directory)
  // The `pawl` inside runs on this Node.
  for (const program of [process.execPath, packagePath('bin/pawl.cjs')]) shown.program(toBytes(program))
  for (const path of lists.settings.flatMap((pattern) => shown.matching(pattern))) shown.setting(path)
  for (const { kind, path } of references) {
    if (kind === 'link') shown.linked(posix.resolve(places.project, path))
    else shown.dependency(posix.resolve(places.project, path))
  }
  // A package may belong to a workspace of packages, whose settings lie above it.
  const further = directoriesAbove(shown.packages, places.home).filter((directory) => !above.includes(directory))
  showInherited(shown, [...above, ...further])
  // Once the host has changed such a file, it is the user's like any other.
  for (const [path, stamp] of applied)
    if (look.sizeAndTimeOf(path) === stamp && shown.reach(path) === path) shown.tool(path)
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

/** The entries whose names begin with no dot, directories first. A symlink has the class of what it leads to. */
function foldersIn(look: HostLook, directory: BytePath): BytePath[] {
  const listing = look.listing(directory)
  const names = [...listing.names()].filter((name) => !name.startsWith('.'))
  const ofKind = (kind: 'dir' | 'file'): BytePath[] =>
    names.filter((name) => listing.kindOf(name) === kind).slice(0, MOST_ASKING)
  return [...ofKind('dir'), ...ofKind('file')].map((name) => child(directory, name))
}
