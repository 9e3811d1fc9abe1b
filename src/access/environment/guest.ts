// Adapts a caller's variables and Git settings for a virtual machine.

import { spawnSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { isWithin } from '../../model/paths.ts'
import type { Env } from '../../model/programs.ts'
import { GUEST_HOME, INSIDE } from '../../protocol/home.ts'

export const GIT_SETTINGS = 'gitconfig'

export const GUEST_ENVIRONMENT = {
  HOME: GUEST_HOME,
  USER: 'root',
  LOGNAME: 'root',
  // An image has no other locale.
  LANG: 'C.UTF-8',
  PATH: `${GUEST_HOME}/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin`,
  GIT_CONFIG_SYSTEM: `${INSIDE.directory}/${GIT_SETTINGS}`,
}

const OF_THE_HOST = /^(LC_\w+|LANGUAGE|LD_\w+|XDG_\w+|DBUS_\w+|(WAYLAND_)?DISPLAY|HOSTNAME|NODE_OPTIONS)$/

/** Returns the variables for a guest, without those that describe the host or name a host path outside the project. */
export function inGuest(env: Record<string, string>, project: string): Record<string, string> {
  // A value such as `/api` is no path, unless the host has it.
  const isHostPath = (value: string): boolean => /^\/[^/]/.test(value) && !isWithin(value, project) && existsSync(value)
  const travels = ([name, value]: [string, string]): boolean =>
    !OF_THE_HOST.test(name) && !value.split(':').some(isHostPath)
  return { ...Object.fromEntries(Object.entries(env).filter(travels)), ...GUEST_ENVIRONMENT }
}

/**
 * Builds a guest's Git config. It takes only the user's name and email, because the other settings name programs and
 * files that a guest lacks.
 */
export function gitSettings(cwd: string, env: Env): string {
  const setting = (name: string): string[] => {
    const value = spawnSync('git', ['config', '--get', `user.${name}`], { cwd, env, encoding: 'utf8' }).stdout?.trim()
    return value ? [`${name} = ${JSON.stringify(value)}`] : []
  }
  const lines = [
    '[safe]',
    'directory = *',
    '[user]',
    ...['name', 'email'].flatMap(setting),
    '[include]',
    'path = /etc/gitconfig',
  ]
  return `${lines.join('\n')}\n`
}
