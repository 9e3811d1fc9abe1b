// Helpers for the verbs that merge trees, such as sync, apply, merge, undo and restore.

import { sparingClosed } from '../access/index.ts'
import { StepReader, shown } from '../evidence/index.ts'
import { PawlError } from '../model/errors.ts'
import { cliIn, type Hint, NOTHING_CHANGED, prose } from '../model/hints.ts'
import { nowNs } from '../model/metadata.ts'
import { below, isWithin, readable } from '../model/paths.ts'
import { abridge, shellWord } from '../model/units.ts'
import type { Notice, Step } from '../protocol/api.ts'
import { listed } from '../runtime/index.ts'
import { anyChange } from '../tree/changes.ts'
import { graft } from '../tree/draft.ts'
import { blockedCheckout, divergence } from '../tree/git/checkouts.ts'
import { ignoredIn } from '../tree/ignore.ts'
import { PROJECT, SNAPSHOT_ZONES, sameLayout } from '../tree/layout.ts'
import type { Conflict, MergeOptions, Three } from '../tree/merge-types.ts'
import { withoutReads } from '../tree/sqlite/reads.ts'
import type { Key, Tree } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'

const CONFLICTS_LISTED = 200

/** Returns the base as it would be after a full sync. The keys in `suspect` are rescanned on the host. */
export async function hostState(workspace: Workspace, suspect: Key[] = []): Promise<Tree> {
  return syncedBase(workspace, await hostZones(workspace, suspect))
}

/** Returns the base as it would be after a full sync with `zones`, the host's files. Closed files stay as they are. */
export function syncedBase(workspace: Workspace, zones: Tree): Tree {
  const { base } = workspace.state
  return sparingClosed(workspace, base, graft(base, zones, SNAPSHOT_ZONES))
}

/**
 * Refreshes and returns the host's files. Refuses if the project's layout is no longer the workspace's, because a newly
 * skipped directory would look deleted.
 */
export async function hostZones({ project, layout }: Workspace, suspect: Key[]): Promise<Tree> {
  const zones = await project.refresh(suspect)
  if (sameLayout(project.layout, layout)) return zones
  throw new PawlError('refused', prose`the project's pawl.yaml or .git changed just now.${NOTHING_CHANGED}`, {
    hint: 'try again',
  })
}

export function hostSide(workspace: Workspace, side: 'ours' | 'theirs'): MergeOptions['host'] {
  return { side, parking: `refs/pawl/${workspace.name}` }
}

/** Says how a merge treats Git objects. They may be deleted only while nothing runs, or Git could be using them. */
export function objectPolicy({ workingCopy }: Workspace): MergeOptions['objects'] {
  return !workingCopy || workingCopy.idle ? 'follow' : 'union'
}

/**
 * Returns the modification time to give merged files, if the receiving side has changed since `base`. That side may
 * have built something from the replaced files, and build tools must see the new ones as newer.
 */
export function freshenIfMoved(base: Tree, ours: Tree): string | undefined {
  return anyChange(base, ours, (key) => isWithin(key, PROJECT)) ? nowNs() : undefined
}

/** Says why the workspace and the host have diverged too far to be merged as files. Undefined if they have not. */
export function whyApart(workspace: Workspace, sides: Three<Tree>): string | undefined {
  return divergence(workspace.store, workspace.layout, sides, () => hasPendingWork(workspace))
}

/** Refuses if the branch that the workspace is on has a name such as `fix`, and the host has since made `fix/typo`. */
export function checkNoBlockedCheckout({ store, layout, subject }: Workspace, verb: string, sides: Three<Tree>): void {
  const why = blockedCheckout(store, layout, sides)
  if (!why) return
  throw new PawlError('refused', prose`cannot ${verb}: ${why}.${NOTHING_CHANGED}`, {
    hint: prose`rename the workspace's branch with ${cliIn(subject)`run -- git branch -m NAME`}`,
  })
}

/** Whether a file of the project that Git does not ignore has a pending change. */
export function hasPendingWork({ store, layout, state }: Workspace): boolean {
  const isIgnored = ignoredIn(store, layout, state.head)
  return anyChange(
    state.base,
    withoutReads(store, state.base, state.head),
    (key, isDirectory) => isWithin(key, PROJECT) && !isIgnored(below(key, PROJECT), isDirectory),
  )
}

/** Builds the error that lists conflicts. `because` completes the sentence "PATH was …". */
export function conflictError(
  workspace: Workspace,
  verb: string,
  conflicts: Conflict[],
  because: string,
  hint: Hint,
): PawlError {
  const paths = conflicts.map(({ key }) => shown(workspace.layout, key))
  const located = conflicts.map(({ lines, with: others = [] }, at) => {
    const ranges = lines?.map(([first, last]) => (first === last ? `${first}` : `${first}-${last}`))
    const details = [
      ranges && `${/^\d+$/.test(ranges.join()) ? 'line' : 'lines'} ${abridge(ranges, 3)}`,
      others.length > 0 && `together with ${listed(workspace, others)}`,
    ].filter(Boolean)
    return details.length > 0 ? `${paths[at]} (${details.join('; ')})` : paths[at]
  })
  const rest = located.length > CONFLICTS_LISTED ? `\n  and ${located.length - CONFLICTS_LISTED} more` : ''
  const message =
    located.length === 1
      ? prose`cannot ${verb}: ${located[0]} was ${because}.${NOTHING_CHANGED}`
      : prose`cannot ${verb}: these paths were ${because}.${NOTHING_CHANGED}\n  ${located.slice(0, CONFLICTS_LISTED).join('\n  ')}${rest}`
  return new PawlError('conflict', message, { hint, paths })
}

/** Tells of the refs that a merge could not move, and kept below `refs/pawl/` instead. */
export function parkedNotices(parked: string[]): Notice[] {
  return parked.map((kept) => {
    const [ref, branch] = [readable(kept), /^refs\/pawl\/[^/]+\/heads\/(.+)/.exec(readable(kept))?.[1]]
    if (!branch) return { code: 'ref-not-moved', message: `a ref that could not move is kept as ${ref}` }
    return {
      code: 'ref-not-moved',
      message: `commits dropped off ${branch}, which could not move to them. They are kept as ${ref}`,
      hint: `bring them back with \`git merge ${shellWord(ref)}\` on that branch`,
    }
  })
}

export function readStep(workspace: Workspace, step: number): Step | undefined {
  return new StepReader(workspace).step(step)
}
