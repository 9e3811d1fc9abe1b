// Extends the default lists with the paths that a caller's variables name, as KUBECONFIG names a credential.
import { posix } from 'node:path'
import type { Env } from '../model/programs.ts'
import {
  AGENT_DIRECTORIES,
  AGENT_VARIABLES,
  CREDENTIAL_VARIABLES,
  CREDENTIALS,
  DIRECTORY_VARIABLES,
  PRIVATE,
  SETTINGS,
  SETTINGS_VARIABLES,
  TOOL_VARIABLES,
  TOOLS,
} from './defaults.ts'
import { escapePattern } from './pattern.ts'

/** A variable's name, and one absolute path of its value. */
export type NamedPlace = [variable: string, path: string]

/** The lists of defaults.ts with the named paths added. Each entry is a pattern, as in a rule. */
export interface DefaultLists {
  agents: string[]
  credentials: string[]
  private: string[]
  tools: string[]
  settings: string[]
}

const MOST_REMEMBERED = 300
const WATCHED = [
  ...new Set([
    'PATH',
    ...TOOL_VARIABLES,
    ...SETTINGS_VARIABLES,
    ...Object.keys(CREDENTIAL_VARIABLES),
    ...Object.keys(DIRECTORY_VARIABLES),
  ]),
]

/**
 * Adds the paths that `env` names to `known`, and returns `known` itself if none is new. Earlier paths stay, because
 * commands from terminals with different variables share a workspace.
 */
export function withPlacesOf(known: NamedPlace[], env: Env): NamedPlace[] {
  const named = WATCHED.filter((variable) => env[variable])
    .flatMap((variable) =>
      [...new Set(env[variable]?.split(':'))]
        .filter((path) => path.startsWith('/'))
        .map((path): NamedPlace => [variable, posix.resolve(path)]),
    )
    .slice(0, MOST_REMEMBERED)
  const isAmong = (places: NamedPlace[], [variable, path]: NamedPlace): boolean =>
    places.some((other) => other[1] === path && other[0] === variable)
  if (named.every((place) => isAmong(known, place))) return known
  return [...known.filter((place) => !isAmong(named, place)), ...named].slice(-MOST_REMEMBERED)
}

export function defaultLists(named: NamedPlace[]): DefaultLists {
  const valuesOf = (variables: string[]): string[] =>
    named.flatMap(([variable, path]) => (variables.includes(variable) ? escapePattern(path) : []))
  const withMoved = (list: string[]): string[] => [
    ...list,
    ...Object.entries(DIRECTORY_VARIABLES).flatMap(([variable, usual]) =>
      valuesOf([variable]).flatMap((path) =>
        list.flatMap((each) => (each.startsWith(usual) ? path + each.slice(usual.lastIndexOf('/')) : [])),
      ),
    ),
  ]
  const belowValues = (names: Record<string, string>): string[] =>
    Object.entries(names).flatMap(([variable, name]) => valuesOf([variable]).map((path) => posix.join(path, name)))
  return {
    agents: [...withMoved(AGENT_DIRECTORIES), ...belowValues(AGENT_VARIABLES)],
    credentials: [...withMoved(CREDENTIALS), ...belowValues(CREDENTIAL_VARIABLES)],
    private: withMoved(PRIVATE),
    tools: [...withMoved(TOOLS), ...valuesOf(TOOL_VARIABLES)],
    settings: [...withMoved(SETTINGS), ...valuesOf(SETTINGS_VARIABLES)],
  }
}
