// `git add -A` fails at a file that it cannot read. So where Git does not ignore a closed file already, the workspace's
// `info/exclude` is shown with a line for it.
import { posix } from 'node:path'
import { type BytePath, below, child, isWithin, parentOf } from '../model/paths.ts'
import { type Gate, isClosed } from '../model/rules.ts'
import { commonDirOf, isInGit, readText } from '../tree/git/directory.ts'
import { ignoreRules } from '../tree/ignore.ts'
import { keyOf, PROJECT, pathOf } from '../tree/layout.ts'
import type { Key } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'

const HEADING = '# pawl closes these, so it shows this file read-only and with their names.'

/** Fingerprints the ignore files that affect closed files. It changes whenever the result of `excludeStandIns` may. */
export function ignoreFilesAbove(workspace: Workspace, gates: Gate[]): string {
  const { head } = workspace.state
  const keys = closedKeys(workspace, gates).flatMap((key) => [
    repositoryOf(workspace, key)?.exclude ?? key,
    ...directoriesAbove(key).map((directory) => child(directory, '.gitignore')),
  ])
  return [...new Set(keys)].map((key) => [head.at(key)].map((file) => file?.type === 'file' && file.content)).join()
}

export function excludeStandIns(workspace: Workspace, gates: Gate[]): Gate[] {
  const { store, state, layout } = workspace
  const textAt = (key: Key): string => readText(store, state.head.at(key))
  const lines = new Map<Key, string[]>()
  for (const key of closedKeys(workspace, gates)) {
    const { top, exclude } = repositoryOf(workspace, key) ?? {}
    if (!top || !exclude || state.head.at(exclude)?.type !== 'file') continue
    const isIgnored = ignoreRules((directory) => {
      const rules = textAt(child(child(top, directory), '.gitignore'))
      return directory === '' ? `${textAt(exclude)}\n${rules}` : rules
    })
    if (isIgnored(below(key, top), state.head.at(key)?.type === 'dir')) continue
    const line = below(key, top)
      .replace(/[*?[\\ ]/g, '\\$&')
      .replace(/[\r\n]/g, '?')
    lines.set(exclude, [...(lines.get(exclude) ?? []), `/${line}`])
  }
  return [...lines].map(([exclude, own]) => ({
    path: pathOf(layout, exclude),
    rule: 'read-only',
    standIn: [textAt(exclude), HEADING, ...own, ''].join('\n'),
  }))
}

function closedKeys({ layout }: Workspace, gates: Gate[]): Key[] {
  const isVisible = ({ path, rule }: Gate): boolean =>
    isClosed(rule) && path !== layout.project && isWithin(path, layout.project)
  return gates
    .flatMap((gate) => (isVisible(gate) ? keyOf(layout, gate.path) : []))
    .filter((key) => isWithin(key, PROJECT) && !isInGit(key))
}

/** The innermost repository around a key: its top directory, and its `info/exclude`. */
function repositoryOf({ store, state, layout }: Workspace, key: Key): { top: Key; exclude: Key } | undefined {
  const top = directoriesAbove(key).find((directory) => state.head.at(child(directory, '.git')))
  if (!top) return undefined
  const pointer = /^gitdir: (.+)/.exec(readText(store, state.head.at(child(top, '.git'))))?.[1]?.trim()
  const gitDir = keyOf(layout, posix.resolve(pathOf(layout, top), pointer ?? '.git'))
  return { top, exclude: child(commonDirOf(gitDir), 'info/exclude') }
}

/** Returns the project directories above a key, innermost first. */
function directoriesAbove(key: Key): BytePath[] {
  return key === PROJECT ? [] : [parentOf(key), ...directoriesAbove(parentOf(key))]
}
