// A playground in the home directory that build-home.js made, with the variables of that user's terminal.
import { mkdirSync, mkdtempSync, renameSync } from 'node:fs'
import { join } from 'node:path'
import { inject } from 'vitest'
import { Playground } from '../support/playground.ts'
import { registrySettings } from '../support/registry.ts'
import { plant } from '../support/secrets.ts'

export const LOGIN_SHELL = ['bash', '-lc']

/** The ways to start a script: with the terminal's variables, or in a login shell that sets the tools up again. */
export const SHELLS = { 'a plain shell': ['sh', '-c'], 'a login shell': LOGIN_SHELL }

/** `files` are committed. Those of a neighbouring project begin with `../`. */
export function developer(files = {}, setup = ':') {
  const box = plant(openTerminal(moveIn(new Playground(':'))), files)
  box.host(`git init -q; ${setup}\ngit add .; git commit -q --allow-empty -m first`)
  return box
}

/** Moves the project to a new folder in ~/code. The variables are those of a desktop session, with no tool set up. */
export function moveIn(box) {
  const { npm_config_registry: _inNpmrc, ...network } = registrySettings()
  box.home = inject('home')
  const project = join(mkdtempSync(join(box.home, 'code/work-')), 'app')
  renameSync(box.project, project)
  box.project = project
  const PAWL_HOME = join(box.home, '.local/share/pawl')
  mkdirSync(PAWL_HOME, { recursive: true, mode: 0o700 })
  Object.assign(box.env, network, { HOME: box.home, PAWL_HOME, SHELL: '/bin/bash', PATH: '/usr/bin:/bin' })
  return box
}

export function openTerminal(box) {
  const variables = box.host(`bash -lc 'env -0'`).split('\0').slice(0, -1)
  Object.assign(box.env, Object.fromEntries(variables.map((each) => each.split(/=(.*)/s, 2))))
  box.env.PATH += `:${box.root}/bin`
  return box
}
