// Finds the project's repositories and tools' settings, and from them everything that the host runs by itself.
import { type BytePath, child, isWithin, parentOf, segments, toBytes, toText } from '../../../model/paths.ts'
import { DEPENDENCY_DIRECTORIES, SOURCES } from '../../../policy/autorun/catalog.ts'
import { parseSettings } from '../../../policy/autorun/settings.ts'
import type { Tree } from '../../../tree/tree.ts'
import { fromDirectory } from './files.ts'
import { type Repository, watchRepositories } from './git.ts'
import { matcherOf, type Watchlist } from './watchlist.ts'

const FIRST_NAMES = new Set(SOURCES.flatMap(({ files }) => files.map((glob) => segments(glob)[0])))
const isToolName = matcherOf(`{${[...FIRST_NAMES, '.git', '.envrc', 'HEAD'].join(',')}}`)
/** Trees are immutable and share their unchanged parts, so each directory is searched once. */
const searched = new WeakMap<Tree, BytePath[]>()

/** Whether a file or directory with this name shows that a tool, such as Git or direnv, reads its parent directory. */
export function isMarker(name: BytePath): boolean {
  return isToolName(name)
}

/** The directories of a tree that a tool reads, relative to it. */
export function toolDirectories(tree: Tree): BytePath[] {
  let found = searched.get(tree)
  if (found) return found
  found = [...tree.entries.keys()].some(isMarker) ? [''] : []
  for (const [name, entry] of tree.entries) {
    if (entry.type === 'dir' && name !== '.git' && !DEPENDENCY_DIRECTORIES.has(name))
      for (const inner of toolDirectories(entry.tree)) found.push(child(name, inner))
  }
  searched.set(tree, found)
  return found
}

/** Whether a directory with these entries is a bare repository. Git treats it as one whatever its name. */
export function isBare(names: BytePath[]): boolean {
  const has = (name: string): boolean => names.includes(name)
  return has('HEAD') && (has('commondir') || (has('objects') && has('refs')))
}

/**
 * Adds to `list` all that tools run for `directories`. Returns the work trees whose own files already include hooks.
 */
export async function discover(
  list: Watchlist,
  directories: Set<BytePath>,
  env: NodeJS.ProcessEnv,
): Promise<BytePath[]> {
  const { files, project, home } = list
  const repositories: Repository[] = []
  for (const directory of directories) {
    const names = list.namesIn(directory)
    if (names.includes('.git')) repositories.push({ top: directory, isBare: false })
    if (isBare(files.list(directory))) repositories.push({ top: directory, isBare: true })
    if (segments(directory.slice(project.length)).some((name) => DEPENDENCY_DIRECTORIES.has(name))) continue
    for (const source of SOURCES) list.addSource(source, source.files, directory)
    if (names.includes('.envrc')) watchEnvrc(list, directory, env)
  }
  for (let above = project; above !== '/'; ) {
    above = parentOf(above)
    if (files.exists(child(above, '.git'))) repositories.push({ top: above, isBare: false })
  }
  for (const source of SOURCES) list.addSource(source, source.home ?? [], home, project)
  // pawl itself starts the first `git` on the PATH.
  for (const directory of toBytes(env.PATH ?? '').split(':'))
    if (isWithin(directory, project)) list.add(child(directory, 'git'), { tool: 'pawl', kind: 'executable' })
  return (await watchRepositories(list, repositories, env)).map(({ top }) => top)
}

/**
 * Watches the files that `.envrc` loads, which direnv never asks about. `.envrc` itself is watched only if it is on
 * direnv's whitelist, because otherwise direnv asks the user again when it changes.
 */
function watchEnvrc(list: Watchlist, directory: BytePath, env: NodeJS.ProcessEnv): void {
  const envrc = child(directory, '.envrc')
  const absolute = (path: string): BytePath => fromDirectory('/', toBytes(path), list.home)
  const config = absolute(env.DIRENV_CONFIG ?? `${env.XDG_CONFIG_HOME || '~/.config'}/direnv`)
  const isTrusted = ['direnv.toml', 'config.toml'].some((name) => {
    const { whitelist = {} } = Object(parseSettings(name, toText(list.files.read(child(config, name)))))
    return [whitelist.prefix ?? [], whitelist.exact ?? []]
      .flat()
      .some((path) => envrc.startsWith(absolute(String(path))))
  })
  if (isTrusted) list.add(envrc, { tool: 'direnv', kind: 'code' })
  list.addNamedIn(envrc, 'direnv', directory)
}
