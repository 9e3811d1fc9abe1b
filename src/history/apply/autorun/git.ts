// Finds what Git on the host runs for a repository: its hooks, and the commands in every config file that it may read.

import { type ConfigEntry, configEntries, gitIn, linesOf } from '../../../git/index.ts'
import { PawlError } from '../../../model/errors.ts'
import { type BytePath, child, nameOf, parentOf, toBytes } from '../../../model/paths.ts'
import { GIT_COMMANDS, GIT_HOOKS, HOOK_DIRECTORY } from '../../../policy/autorun/catalog.ts'
import { fromDirectory } from './files.ts'
import type { Watchlist } from './watchlist.ts'

export interface Repository {
  /** Where hooks run: the work tree, or a bare repository itself. */
  top: BytePath
  isBare: boolean
}

/** Git's own limit. */
const INCLUDE_DEPTH = 10
const MOST_ANSWERS = 1000
/** Caches the output of `git config` by its input, so that an apply starts Git only after a config file has changed. */
const answers = new Map<string, string>()

/**
 * Watches the repositories' hooks and config. Returns those with a relative `core.hooksPath` that already has a hook.
 */
export async function watchRepositories(
  list: Watchlist,
  repositories: Repository[],
  env: NodeJS.ProcessEnv,
): Promise<Repository[]> {
  const { files, home } = list
  const shared = await sharedConfig(list, env)
  const hooked: Repository[] = []
  for (const repository of repositories) {
    const { top, isBare } = repository
    const pointer = (path: BytePath, pattern: RegExp): BytePath | undefined => {
      const target = pattern.exec(files.read(path))?.[1]?.trim()
      return target && fromDirectory(parentOf(path), target, home)
    }
    const gitDir = isBare ? top : (pointer(child(top, '.git'), /^gitdir: (.+)/) ?? child(top, '.git'))
    const common = pointer(child(gitDir, 'commondir'), /^(.+)/) ?? gitDir
    const entries = [...shared]
    for (const path of [child(common, 'config'), child(gitDir, 'config.worktree')])
      entries.push(...(await readConfig(list, path, env)))
    if (isBare) list.add(child(gitDir, 'commondir'), { tool: 'Git', kind: 'config' })

    watchHooks(list, child(common, 'hooks'), top)
    // Overridden values count too, because a conditional include can make them win on another branch.
    for (const { name, value } of entries) {
      if (GIT_COMMANDS.test(name)) list.addCommand(value, 'Git', top)
      if (name !== 'core.hookspath' || value === '') continue
      const directory = fromDirectory(top, value, home).replace(/\/+$/, '')
      if (watchHooks(list, directory, top) && !/^[/~]/.test(value)) hooked.push(repository)
      // Each of husky's hooks in `.husky/_` runs the file of the same name in `.husky`.
      if (nameOf(directory) === '_') watchHooks(list, parentOf(directory), top)
    }
  }
  return hooked
}

/** Watches a directory of hooks and the scripts that they name. Returns whether it has a hook now. */
function watchHooks(list: Watchlist, directory: BytePath, cwd: BytePath): boolean {
  const isDedicated = HOOK_DIRECTORY.test(nameOf(directory)) && list.files.resolve(directory).real !== cwd
  const includes = (name: BytePath): boolean => GIT_HOOKS.test(name) || (isDedicated && !/\.(sample|md)$/.test(name))
  const hooks = list.add(directory, { tool: 'Git', kind: 'hook', includes, isFlat: !isDedicated })
  for (const hook of hooks) list.addNamedIn(hook, 'Git', cwd)
  return hooks.length > 0
}

/** The system's and the user's config, and what the environment sets. */
async function sharedConfig(list: Watchlist, env: NodeJS.ProcessEnv): Promise<ConfigEntry[]> {
  const variables = Object.entries(env).filter(([name]) => /^(PATH|HOME|XDG_CONFIG_HOME|GIT_CONFIG_\w+)$/.test(name))
  // Only Git knows where its system file is.
  const origins = linesOf(await ask(JSON.stringify(variables), env, ['--no-includes', '--show-origin']), '\0')
  const paths = new Set([
    ...origins.flatMap((origin) => /^file:(\/.*)/s.exec(origin)?.[1] ?? []),
    ...[env.GIT_CONFIG_SYSTEM ?? '/etc/gitconfig', env.GIT_CONFIG_GLOBAL ?? '~/.gitconfig'].map(toBytes),
    toBytes(`${env.XDG_CONFIG_HOME || '~/.config'}/git/config`),
  ])
  const given = configEntries(origins.filter((_, at) => origins[at - 1] === 'command line:').join('\0'))
  const entries = await withIncludes(list, given, list.project, env, 0)
  for (const path of paths) entries.push(...(await readConfig(list, fromDirectory(list.project, path, list.home), env)))
  return entries
}

async function readConfig(list: Watchlist, path: BytePath, env: NodeJS.ProcessEnv, depth = 0): Promise<ConfigEntry[]> {
  list.add(path, { tool: 'Git', kind: 'config' })
  const text = list.files.read(path)
  if (text === '') return []
  const entries = configEntries(await ask(`file ${text}`, env, ['--no-includes', '--file', '-'], text))
  return withIncludes(list, entries, parentOf(path), env, depth)
}

/** Follows every include, whether or not its condition holds now or its file exists yet. */
async function withIncludes(
  list: Watchlist,
  entries: ConfigEntry[],
  directory: BytePath,
  env: NodeJS.ProcessEnv,
  depth: number,
): Promise<ConfigEntry[]> {
  const all = [...entries]
  for (const { name, value } of depth < INCLUDE_DEPTH ? entries : []) {
    if (/^include(if\..*)?\.path$/s.test(name) && value !== '')
      all.push(...(await readConfig(list, fromDirectory(directory, value, list.home), env, depth + 1)))
  }
  return all
}

async function ask(question: string, env: NodeJS.ProcessEnv, options: string[], input = ''): Promise<string> {
  const known = answers.get(question)
  if (known !== undefined) return known
  // A file is parsed apart from the user's config, so that a mistake in one does not hide the other.
  const apart = input ? { GIT_CONFIG_GLOBAL: '/dev/null', GIT_CONFIG_NOSYSTEM: '1' } : {}
  const git = gitIn('/', env, { GIT_DIR: '/dev/null', ...apart })
  try {
    // For a malformed file Git lists what precedes the mistake. It runs nothing while that mistake is there.
    const answer = await git(['config', '--list', '-z', ...options], { input, accept: [128] })
    if (answers.size >= MOST_ANSWERS) answers.clear()
    answers.set(question, answer)
    return answer
  } catch (error) {
    // A host without Git runs no hooks.
    if (error instanceof PawlError && (error.cause as NodeJS.ErrnoException | undefined)?.code === 'ENOENT') return ''
    throw error
  }
}
