// Variables that keep a tool working as it does on the host.
import { existsSync, readFileSync, statSync } from 'node:fs'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, native, toBytes } from '../../model/paths.ts'
import type { Env } from '../../model/programs.ts'
import { PROJECT } from '../../tree/layout.ts'
import type { Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

const OF_PNPM = ['pnpm-lock.yaml', 'pnpm-workspace.yaml']
const OF_OTHER_MANAGERS = [
  ...['package-lock.json', 'npm-shrinkwrap.json', 'node_modules/.package-lock.json'],
  ...['yarn.lock', 'bun.lock', 'bun.lockb', 'deno.lock'],
]
const STORE_SETTING = /^\s*(p?npm_config_)?store[-_]?dir\b/im

/**
 * Points pnpm at the store that it uses on the host. Hard links cannot cross overlays, so pnpm would otherwise make a
 * new store inside the project, and refuse an existing install. Given a store, it copies instead.
 */
export function toolSettings({ project, state }: Workspace, env: Env): Record<string, string> {
  const store =
    installedFrom(project.root) ?? (needsStore(state.head.subtree(PROJECT), env) && defaultStore(project.root, env))
  return store ? { npm_config_store_dir: store, pnpm_config_store_dir: store } : {}
}

function installedFrom(project: BytePath): string | undefined {
  const modules = textOf(child(project, 'node_modules/.modules.yaml'))
  return /^\s*"?storeDir"?: ["']?(\/.*?)\/v\d+["']?,?$/m.exec(modules)?.[1]
}

/** Whether pnpm is likely to install this project. The variables are not set elsewhere, since npm warns about them. */
function needsStore(files: Tree, env: Env): boolean {
  const has = (name: string): boolean => files.at(name) !== undefined
  // An install from a store in the project would be refused with any other.
  if (has('.pnpm-store')) return false
  if (OF_PNPM.some(has)) return true
  if (!has('package.json') || OF_OTHER_MANAGERS.some(has)) return false
  return (env.PATH ?? '').split(':').some((directory) => directory.startsWith('/') && existsSync(`${directory}/pnpm`))
}

/** Returns where pnpm keeps its store by default, or undefined if the user has chosen a place. */
function defaultStore(project: BytePath, env: Env): string | undefined {
  const { HOME, PNPM_HOME, XDG_CONFIG_HOME, XDG_DATA_HOME } = env
  const config = `${XDG_CONFIG_HOME || `${HOME}/.config`}/pnpm`
  const settings = [
    ...['.npmrc', 'pnpm-workspace.yaml'].map((name) => child(project, name)),
    ...[`${HOME}/.npmrc`, `${config}/rc`, `${config}/config.yaml`].map(toBytes),
  ]
  if (!HOME || [...Object.keys(env), ...settings.map(textOf)].some((text) => STORE_SETTING.test(text))) return undefined
  return `${PNPM_HOME || `${XDG_DATA_HOME || `${HOME}/.local/share`}/pnpm`}/store`
}

function textOf(path: BytePath): string {
  const file = native(path)
  // Most of these files do not exist, and checking first is quicker than catching an error. A device could never end.
  const read = (): string => (existsSync(file) && statSync(file).isFile() ? readFileSync(file, 'utf8') : '')
  return tolerate([...VANISHED, 'EACCES'], read) ?? ''
}
