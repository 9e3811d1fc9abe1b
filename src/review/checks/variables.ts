// A check depends on its variables. Only keyed digests of their values are stored, because some are secrets.
import { posix } from 'node:path'
import { realDirectory } from '../../engines/index.ts'
import { type BytePath, child, nameOf, parentOf, toBytes } from '../../model/paths.ts'
import { OF_THE_TERMINAL } from '../../policy/terminal-variables.ts'
import { isOutside, keyOf, pathOf } from '../../tree/layout.ts'
import type { Key } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { isPending } from './outside.ts'
import { signatureIn, stampOnHost } from './signatures.ts'

export interface Variables {
  /** The digest of each value, by the variable's name. */
  digests: Map<string, string>
  /** The value of PATH. */
  path: string
}

/** What a check's result keeps of its variables. */
export interface UsedVariables {
  digests: [name: string, digest: string][]
  /** Each program that the check looked for along PATH, with the real directory that has it, or '' if none has. */
  programs: [name: BytePath, directory: BytePath][]
}

export function digestVariables({ store }: Workspace, env: Record<string, string>): Variables {
  // A client that sends its variables as JSON has lost the bytes that are not UTF-8, so they are dropped here too.
  const digestOf = (value: string): string => store.key.seal(Buffer.from(toBytes(value), 'latin1').toString())
  const counted = Object.entries(env).filter(([name]) => !OF_THE_TERMINAL.test(name))
  return { digests: new Map(counted.map(([name, value]) => [name, digestOf(value)])), path: env.PATH ?? '' }
}

/**
 * Builds the record of a check's variables. `sought` has every path that it looked for, and `cwd` is where it started.
 */
export function usedVariables(workspace: Workspace, given: Variables, cwd: BytePath, sought: Key[]): UsedVariables {
  const directories = new Set([...directoriesOf(given, cwd), ...realDirectoriesOf(given, cwd)])
  const paths = sought.map((key) => pathOf(workspace.layout, key))
  const names = new Set(paths.filter((path) => directories.has(parentOf(path))).map(nameOf))
  const find = finderFor(workspace, given, cwd)
  return { digests: [...given.digests], programs: [...names].map((name) => [name, find(name)]) }
}

/** The names of the variables that differ. Two values of PATH are alike if they lead the check to the same programs. */
export function changedVariables(workspace: Workspace, used: UsedVariables, now: Variables, cwd: BytePath): string[] {
  const then = new Map(used.digests)
  const leadsElsewhere = (): boolean => {
    const find = finderFor(workspace, now, cwd)
    return !workspace.seesHost || used.programs.some(([name, directory]) => find(name) !== directory)
  }
  return [...new Set([...then.keys(), ...now.digests.keys()])]
    .filter((name) => then.get(name) !== now.digests.get(name) && (name !== 'PATH' || leadsElsewhere()))
    .sort()
}

/**
 * Returns a function that finds the PATH directory of a program. The program's own symlink is not followed, because a
 * virtual environment's Python is one.
 */
function finderFor(workspace: Workspace, variables: Variables, cwd: BytePath): (name: BytePath) => BytePath {
  const { layout, state } = workspace
  const directories = realDirectoriesOf(variables, cwd)
  const exists = (path: BytePath): boolean => {
    const key = keyOf(layout, path)
    const isOnHost = isOutside(key) && !isPending(workspace, key)
    return (isOnHost ? stampOnHost(path) : signatureIn(layout, state.head, key)) !== ''
  }
  return (name) => directories.find((directory) => exists(child(directory, name))) ?? ''
}

function directoriesOf({ path }: Variables, cwd: BytePath): BytePath[] {
  return toBytes(path)
    .split(':')
    .map((directory) => posix.resolve(cwd, directory))
}

function realDirectoriesOf(variables: Variables, cwd: BytePath): BytePath[] {
  return directoriesOf(variables, cwd).map((directory) => realDirectory(directory) ?? directory)
}
