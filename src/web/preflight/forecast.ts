// Loads what an apply would run into, and shares it with the buttons that apply.
import { createContext } from 'preact'
import { useMemo } from 'preact/hooks'
import type { Change } from '../../protocol/api.ts'
import type { GitReview, Preflight } from '../../protocol/preflight.ts'
import type { ReviewSummary } from '../../protocol/record.ts'
import { json } from '../api.ts'
import type { Loaded } from '../hooks.ts'
import { useScene } from '../scene.ts'
import { usePacedLoad } from './paced-load.ts'

/** The dry run holds the workspace's lock, for longer if much is pending. It waits so that diffs can load first. */
const WAIT_MS = 150
const WAIT_PER_CHANGE_MS = 0.2

export interface Forecast {
  preflight: Loaded<Preflight | undefined>
  git: Loaded<GitReview[] | undefined>
}

export const ForecastContext = createContext<Forecast>({ preflight: {}, git: {} })

export function useForecast(standing: ReviewSummary): Forecast {
  const { workspace, reloads } = useScene()
  const base = `/workspaces/${workspace.id}` as const
  const hasWork =
    workspace.project !== null && (standing.git.length > 0 || standing.changes.some(({ applied }) => !applied))
  const waitMs = WAIT_MS + WAIT_PER_CHANGE_MS * standing.changes.length
  // A step that only reads, as most of an agent's do, is no reason for another dry run. `reloads` is read when the new
  // summary arrives, so that one action causes one dry run.
  const version = useMemo(
    () => `${standing.state} ${standing.policy} ${standing.approvals.length} ${reloads}`,
    [standing],
  )
  const preflight = usePacedLoad(`${base} ${hasWork}`, version, waitMs, async () =>
    hasWork ? json(`GET ${base}/preflight`) : undefined,
  )
  const hasGit = standing.git.length > 0
  const git = usePacedLoad(base, hasGit ? standing.state : '', WAIT_MS, async () =>
    hasGit ? json(`GET ${base}/git`, {}) : [],
  )
  return { preflight, git }
}

/** Whether an apply of the whole project would refuse. */
export function isStopped(preflight: Preflight): boolean {
  const { rejection, rebase, refusal } = preflight
  return blockingConflicts(preflight).length > 0 || Boolean(rejection || rebase || refusal)
}

/** The conflicts that stop an apply of the whole project. It never gets to those of held-back changes. */
export function blockingConflicts({ conflicts, heldBack }: Preflight): Preflight['conflicts'] {
  return conflicts.filter(({ path }) => !heldBack.some((held) => isWithin(path, held.path)))
}

/** Keeps what is about `paths`, or about a path above or below one of them. */
export function narrowedTo({ rejection, conflicts, heldBack }: Preflight, paths: string[]): Preflight {
  const bare = paths.map((path) => path.replace(/\/$/, ''))
  const touches = (item: { path: string }): boolean =>
    bare.some((path) => isWithin(item.path, path) || isWithin(path, item.path))
  return { rejection, conflicts: conflicts.filter(touches), heldBack: heldBack.filter(touches), notices: [] }
}

/** The changes that an apply of the whole project writes. */
export function changesToApply({ changes }: ReviewSummary, preflight: Preflight | undefined): Change[] {
  const held = new Set(preflight?.heldBack.map(({ path }) => path))
  const isHeld = (path: string): boolean =>
    held.has(path) || (path.includes('/') && isHeld(path.slice(0, path.lastIndexOf('/'))))
  return changes.filter(({ applied, path }) => !applied && !(held.size > 0 && isHeld(path)))
}

function isWithin(path: string, directory: string): boolean {
  return path === directory || path.startsWith(`${directory}/`)
}
