// Variables that keep a tool working as it does on the host.
import { existsSync, readFileSync, statSync } from 'node:fs'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, nameOf, native, toBytes } from '../../model/paths.ts'
import type { Env } from '../../model/programs.ts'
import { readText } from '../../tree/git/directory.ts'
import { keyOf, PROJECT } from '../../tree/layout.ts'
import type { Workspace } from '../../workspace/index.ts'

/** The only variable for the store that pnpm reads up to version 10. npm reads it too, and warns. */
export const OLD_STORE_VARIABLE = 'npm_config_store_dir'
const STORE_SETTING = /^\s*(p?npm_config_)?store[-_]?dir\b/im

/**
 * Points pnpm at the store that the host installed from, if that is an unusual one, as for a project on another disk
 * than the home directory. pnpm would refuse the install otherwise. It finds the usual store with the tracer's help.
 */
export function toolSettings(workspace: Workspace, env: Env): Record<string, string> {
  const { directory } = workspace.project.source
  if (!directory) return {}
  const modules = textOf(child(directory, 'node_modules/.modules.yaml'))
  const store = installedFrom(modules)
  if (!store || store === defaultStore(env) || isChosen(workspace, env)) return {}
  const version = /packageManager"?\s*:\s*"?pnpm@(\d+)/.exec(`${manifestOf(workspace)}${modules}`)?.[1]
  return { pnpm_config_store_dir: store, ...(Number(version ?? 0) <= 10 && { [OLD_STORE_VARIABLE]: store }) }
}

/** Whether a command is npm's own, and unlikely to start pnpm, so that `OLD_STORE_VARIABLE` would only cause a warning. */
export function runsOnlyNpm(workspace: Workspace, [program = '', ...words]: string[]): boolean {
  // These run any package's program, and many of those call the project's package manager.
  if (nameOf(program) !== 'npm' || words.some((word) => ['exec', 'x', 'create', 'init'].includes(word))) return false
  return !words.some((word) => word.includes('pnpm')) && !/\bpnpm\s/.test(manifestOf(workspace))
}

function manifestOf({ store, state }: Workspace): string {
  return readText(store, state.head.at(child(PROJECT, 'package.json')))
}

function installedFrom(modules: string): string | undefined {
  return /^\s*"?storeDir"?: ["']?(\/.*?)\/v\d+["']?,?$/m.exec(modules)?.[1]
}

function defaultStore({ HOME, PNPM_HOME, XDG_DATA_HOME }: Env): string | undefined {
  return HOME && `${PNPM_HOME || `${XDG_DATA_HOME || `${HOME}/.local/share`}/pnpm`}/store`
}

/** Whether the user has chosen a place for the store, on the host or in the workspace. A variable would override it. */
function isChosen({ store, layout, project, state }: Workspace, env: Env): boolean {
  const { HOME, XDG_CONFIG_HOME } = env
  const config = `${XDG_CONFIG_HOME || `${HOME}/.config`}/pnpm`
  const npmrc = env.npm_config_userconfig || env.NPM_CONFIG_USERCONFIG || `${HOME}/.npmrc`
  const settings = [
    ...['.npmrc', 'pnpm-workspace.yaml'].map((name) => child(project.root, name)),
    ...[npmrc, `${config}/rc`, `${config}/config.yaml`].filter((path) => path.startsWith('/')).map(toBytes),
  ]
  const texts = settings.flatMap((path) => [textOf(path), readText(store, state.head.at(keyOf(layout, path)))])
  return [...Object.keys(env), ...texts].some((text) => STORE_SETTING.test(text))
}

function textOf(path: BytePath): string {
  const file = native(path)
  // Most of these files do not exist, and checking first is quicker than catching an error. A device could never end.
  const read = (): string => (existsSync(file) && statSync(file).isFile() ? readFileSync(file, 'utf8') : '')
  return tolerate([...VANISHED, 'EACCES'], read) ?? ''
}
