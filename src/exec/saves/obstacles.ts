// Finds the work that a save must not land under: a check, `setup:`, a side effect, or a Git operation on either side.

import { existsSync } from 'node:fs'
import { type BytePath, child, nameOf, native, readable } from '../../model/paths.ts'
import { OPERATIONS, operationInProgress } from '../../tree/git/directory.ts'
import { pathOf } from '../../tree/layout.ts'
import type { Key } from '../../tree/tree.ts'
import type { WorkingCopy, Workspace } from '../../workspace/index.ts'

/** Git's commands that leave the work tree alone, and that can run for hours behind a pager or for an editor. */
const READERS = new Set(
  `annotate blame branch cat-file check-attr check-ignore config credential-cache--daemon daemon diff fsmonitor--daemon
  grep help log range-diff reflog shortlog show tag`.split(/\s+/),
)
const OPTIONS_WITH_VALUE = ['-c', '-C', '--git-dir', '--work-tree', '--namespace', '--config-env']

/** Each of these functions names the obstacle that it finds, to complete the sentence "saves wait for …". */
export function stepInTheWay({ log }: Workspace, { steps }: WorkingCopy): string | undefined {
  for (const step of steps.runs.keys()) {
    const { check, once, trigger } = log.started(step) ?? {}
    if (check) return `the check ${check}`
    if (once || trigger === 'setup') return `step ${step}`
  }
  return undefined
}

export function gitOnHost({ layout }: Workspace, gitDirs: Iterable<Key>): string | undefined {
  for (const gitDir of gitDirs) {
    const at = (name: string): BytePath => child(pathOf(layout, gitDir), name)
    const operation = Object.entries(OPERATIONS).find(([name]) => existsSync(native(at(name))))?.[1]
    if (operation) return `the ${operation} on the host`
    const lock = ['index.lock', 'HEAD.lock'].map(at).find((path) => existsSync(native(path)))
    if (lock) return `Git on the host, which holds ${readable(lock)}`
  }
  return undefined
}

export async function gitRunningInside({ channel }: WorkingCopy): Promise<string | undefined> {
  const busy = (await channel.call('processes', {})).find(({ command: [program = '', ...words] }) => {
    const verb = words.find((word, at) => !word.startsWith('-') && !OPTIONS_WITH_VALUE.includes(words[at - 1] ?? ''))
    return nameOf(program) === 'git' && !READERS.has(verb ?? 'help')
  })
  return busy && `Git in step ${busy.tag}`
}

/** An operation that came from the host does not count, because the sync may be what brings its end. */
export function gitStoppedInside({ layout: { gitDir }, state: { base, head } }: Workspace): string | undefined {
  const [before, now] = [base, head].map((tree) => operationInProgress(tree.subtree(gitDir)))
  return now && !before ? `the ${now} in the workspace` : undefined
}
