// Decides when the automatic sync must wait: for a check, `setup:`, a side effect, or a Git operation on either side.

import { existsSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import { commandOf, isWorkingIn, listPids, readText } from '../linux/processes/processes.ts'
import { cliIn, prose } from '../model/hints.ts'
import { type BytePath, child, nameOf, native, readable } from '../model/paths.ts'
import { worded } from '../model/wording.ts'
import type { Notice } from '../protocol/api.ts'
import type { ProcessRow } from '../protocol/supervisor.ts'
import { whileHeld } from '../runtime/index.ts'
import { OPERATIONS, operationInProgress } from '../tree/git/operations.ts'
import { STACK_LOCK } from '../tree/git/reftable/stack.ts'
import { pathOf } from '../tree/layout.ts'
import type { Key, Tree } from '../tree/tree.ts'
import type { Locked, Workspace } from '../workspace/index.ts'
import { follow, followOutside } from './follow.ts'
import { hostState } from './merging.ts'

/** Git's commands that leave the work tree alone, and that can run for hours behind a pager or for an editor. */
const READERS = new Set(
  `annotate blame branch cat-file check-attr check-ignore config credential-cache--daemon daemon diff fsmonitor--daemon
  for-each-ref grep help log ls-files ls-remote ls-tree range-diff reflog rev-list shortlog show tag
  whatchanged`.split(/\s+/),
)
/** The readers that people give an alias, and leave open in a pager. */
const PAGED = new Set('blame diff grep log reflog shortlog show'.split(' '))
/** Git's commands that change the work tree, or whose hooks may. Git runs an alias as a process of the real name. */
const WRITERS = new Set('am checkout cherry-pick commit merge pull rebase reset restore revert stash switch'.split(' '))
const OPTIONS_WITH_VALUE = ['-c', '-C', '--git-dir', '--work-tree', '--namespace', '--config-env']
/** How long a command waits for Git. Most of Git's commands are brief, as when an editor asks for the status. */
const PATIENCE_MS = 1000
const RETRY_MS = 25

/**
 * Follows the host before a command, a prompt or a note, unless something in the workspace is in the way.
 *
 * Git on the host only delays this. It may be what started the command, from a hook or `rebase --exec`, or it may have
 * stopped at a conflict that the command is to resolve. The command must then see the host's files as they are.
 */
export async function followUnlessBusy(workspace: Locked): Promise<Notice[]> {
  const { config, layout, subject } = workspace
  if (!config.follow) return follow(workspace)
  if ((await hostState(workspace)).digest === workspace.state.base.digest) return onlyOutside(workspace, [])
  let obstacle: string | undefined
  for (const end = performance.now() + PATIENCE_MS; ; await setTimeout(RETRY_MS)) {
    const lasting = stepInTheWay(workspace) ?? gitStoppedInside(workspace)
    obstacle = lasting ?? (await gitRunningInside(workspace))
    if (lasting || performance.now() > end || !(obstacle ?? gitRunningOnHost(workspace, [layout.gitDir]))) break
  }
  const hint = prose`take them now with ${cliIn(subject)`sync`}`
  const wait = (what: string): Promise<Notice[]> =>
    onlyOutside(workspace, [worded({ code: 'not-following', message: waitingFor(what), hint })])
  if (obstacle) return wait(obstacle)
  if (workspace.workingCopy?.idle !== false) return follow(workspace)
  return whileHeld(workspace, async () => {
    // Look again, now that no process inside can start.
    const late = gitStoppedInside(workspace) ?? (await gitRunningInside(workspace))
    return late ? wait(late) : follow(workspace)
  })
}

async function onlyOutside(workspace: Locked, notices: Notice[]): Promise<Notice[]> {
  if (workspace.seesHost) await followOutside(workspace)
  return notices
}

export function waitingFor(obstacle: string): string {
  return `your saves wait for ${obstacle}`
}

/** Each of these functions names the obstacle that it finds, for `waitingFor`. */
export function stepInTheWay({ log, workingCopy }: Workspace): string | undefined {
  for (const step of workingCopy?.steps.runs.keys() ?? []) {
    const { check, once, trigger } = log.started(step) ?? {}
    if (check) return `the check ${check}`
    if (once || trigger === 'setup') return `step ${step}`
  }
  return undefined
}

export function gitOnHost(workspace: Workspace, gitDirs: Key[]): string | undefined {
  for (const gitDir of gitDirs) {
    const has = (name: string): boolean => existsSync(native(child(pathOf(workspace.layout, gitDir), name)))
    const operation = Object.entries(OPERATIONS).find(([name]) => has(name))?.[1]
    if (operation) return `the ${operation} on the host`
  }
  return gitRunningOnHost(workspace, gitDirs)
}

/** Also finds a stopped cherry-pick or revert in a reftable, where it has no file. `host` must be a fresh scan. */
export function gitStoppedOnHost({ store }: Workspace, host: Tree, gitDirs: Key[]): string | undefined {
  const [operation] = gitDirs.flatMap((gitDir) => operationInProgress(store, host.subtree(gitDir)) ?? [])
  return operation && `the ${operation} on the host`
}

function gitRunningOnHost({ layout }: Workspace, gitDirs: Key[]): string | undefined {
  const lock = gitDirs
    .flatMap((gitDir) => ['index.lock', 'HEAD.lock', STACK_LOCK].map((name) => child(pathOf(layout, gitDir), name)))
    .find((path) => existsSync(native(path)))
  if (lock) return `Git on the host, which holds ${readable(lock)}`
  // A plain `git commit` holds no lock while its hooks run, and those may stash the user's files and bring them back.
  for (const pid of listPids('/proc')) {
    const verb = readText(`/proc/${pid}/comm`) === 'git\n' ? gitVerbOf(commandOf(`/proc/${pid}`)) : undefined
    if (verb && WRITERS.has(verb) && isWorkingIn(`/proc/${pid}`, layout.project))
      return `\`git ${verb}\` on the host (process ${pid})`
  }
  return undefined
}

export async function gitRunningInside({ workingCopy, condition }: Workspace): Promise<string | undefined> {
  if (!workingCopy || workingCopy.idle || condition === 'stopped') return undefined
  await workingCopy.instance.wake?.()
  const rows = await workingCopy.channel.call('processes', {})
  const busy = rows.find(({ pid, command }) => {
    const verb = gitVerbOf(command)
    return verb !== undefined && !READERS.has(verb) && (WRITERS.has(verb) || !runsPagedReader(pid, rows))
  })
  return busy && `Git in step ${busy.tag}`
}

/** Whether a process has a reader below it, as that of an alias such as `git lg` has. */
function runsPagedReader(pid: number, rows: ProcessRow[]): boolean {
  const others = rows.filter((row) => row.pid !== pid)
  return others.some(
    (row) => row.parent === pid && (PAGED.has(gitVerbOf(row.command) ?? '') || runsPagedReader(row.pid, others)),
  )
}

/** An operation that came from the host does not count, because the sync may be what brings its end. */
export function gitStoppedInside({ store, layout: { gitDir }, state: { base, head } }: Workspace): string | undefined {
  const [before, now] = [base, head].map((tree) => operationInProgress(store, tree.subtree(gitDir)))
  return now && !before ? `the ${now} in the workspace` : undefined
}

function gitVerbOf([program = '', ...words]: BytePath[]): string | undefined {
  if (nameOf(program) !== 'git') return undefined
  const [verb, action] = words.filter(
    (word, at) => !word.startsWith('-') && !OPTIONS_WITH_VALUE.includes(words[at - 1] ?? ''),
  )
  // These two only read, unlike the rest of `git stash`.
  return verb === 'stash' && (action === 'list' || action === 'show') ? 'show' : verb
}
