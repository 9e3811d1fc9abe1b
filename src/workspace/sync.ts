import { differVisibly } from '../evidence/describe.ts'
import type { Moved, Notice } from '../protocol/api.ts'
import { keysOf, listChanges } from '../tree/changes.ts'
import { graft } from '../tree/draft.ts'
import { movedCheckouts } from '../tree/git/checkouts.ts'
import { commonDirOf } from '../tree/git/directory.ts'
import { pathOf, SNAPSHOT_ZONES } from '../tree/layout.ts'
import { type Merged, mergeTrees } from '../tree/merge.ts'
import type { Tree } from '../tree/tree.ts'
import { needsProject } from './host/no-project.ts'
import { refreshCopies } from './host/outside.ts'
import {
  conflictError,
  freshenIfMoved,
  hostSide,
  hostState,
  listed,
  objectPolicy,
  parkedNotices,
  readStep,
  whyApart,
} from './merging.ts'
import { adoptLayout } from './rezone.ts'
import { settleClosed } from './rules/enforce.ts'
import { Transaction, updateSettings } from './transaction.ts'
import { land, whileHeld } from './view.ts'
import type { Caller, Workspace } from './workspace.ts'

const FOLLOWER: Caller = { actor: 'pawl', trigger: 'follow', role: 'admin' }

/** Brings in the host's changes. A conflict changes nothing, unless `markers` can be written for it. */
export async function sync(workspace: Workspace, caller: Caller, markers: boolean): Promise<Moved> {
  if (!workspace.project.isHosted) throw needsProject('sync')
  await adoptLayout(workspace)
  // A rescan also finds what a watcher cannot hear, such as a write through a hard link.
  await hostState(workspace, SNAPSHOT_ZONES)
  const synced = await whileHeld(workspace, async () => {
    const host = await hostState(workspace)
    const merged = merge(workspace, host, markers)
    const unresolved = merged.conflicts.map(({ key }) => key)
    const choose = `keep the host's version with \`pawl discard${workspace.flag} PATH\`, or the workspace's with \`pawl apply${workspace.flag} --force PATH\``
    if (unresolved.length > 0 && !markers) {
      const hint = `write the conflicts into the workspace's files with \`pawl sync${workspace.flag} --markers\`, or ${choose}`
      throw conflictError(workspace, 'sync', merged.conflicts, 'changed both on the host and in the workspace', hint)
    }
    const moved = await take(workspace, caller, graft(host, workspace.state.base, unresolved), merged)
    if (workspace.settings.followSuspended) updateSettings(workspace, { followSuspended: undefined })
    if (merged.marked.length > 0) {
      moved.notices.push({
        message: `conflicts are marked in ${listed(workspace, merged.marked)}`,
        hint: `resolve them in the workspace, as with \`pawl run${workspace.flag} -- $EDITOR FILE\``,
      })
    }
    if (unresolved.length > 0)
      moved.notices.push({ message: `cannot merge ${listed(workspace, unresolved)} by line`, hint: choose })
    return moved
  })
  // New directories may hold closed files.
  await settleClosed(workspace)
  return synced
}

/** What happens before a command starts. It leaves conflicting paths alone, and never fails for them. */
export async function follow(workspace: Workspace): Promise<Notice[]> {
  if (workspace.seesHost) await followOutside(workspace)
  const { settings, flag, store, layout } = workspace
  if (!settings.follow) return []
  if ((await hostState(workspace)).digest === workspace.state.base.digest) return []
  if (settings.followSuspended) return [suspensionNotice(workspace)]
  return whileHeld(workspace, async () => {
    const { base } = workspace.state
    let host = await hostState(workspace)
    const apart = whyApart(workspace, host)
    if (apart)
      return [{ message: `not following the host: ${apart}`, hint: `merge all the same with \`pawl sync${flag}\`` }]
    let merged = merge(workspace, host, false)
    const unresolved = merged.conflicts.map(({ key }) => key)
    // A branch that moved without one of its files would have that file reverted by the next commit.
    const anchored = unresolved.length > 0 ? movedCheckouts(store, layout, base, host).map(commonDirOf) : []
    host = graft(host, base, [...unresolved, ...anchored])
    if (anchored.length > 0) merged = merge(workspace, host, false)
    const { notices } = await take(workspace, FOLLOWER, host, merged)
    if (unresolved.length === 0) return notices
    const message = `the host also changed ${listed(workspace, unresolved)}; the workspace keeps its own version`
    return [...notices, { message, hint: `merge them with \`pawl sync${flag} --markers\`` }]
  })
}

export function suspensionNotice({ flag }: Workspace): Notice {
  return {
    message: 'not following the host, since a sync was undone',
    hint: `follow it again with \`pawl sync${flag}\``,
  }
}

function merge(workspace: Workspace, host: Tree, markers: boolean): Merged {
  const { base, head } = workspace.state
  return mergeTrees(
    { base, ours: head, theirs: host },
    {
      blobs: workspace.store,
      markers,
      freshen: freshenIfMoved(base, head),
      objects: objectPolicy(workspace),
      host: hostSide(workspace, 'theirs'),
    },
  )
}

/** A sync that changes nothing one could see is no step. */
async function take(workspace: Workspace, caller: Caller, base: Tree, merged: Merged): Promise<Moved> {
  const { layout, state, project } = workspace
  const transaction = new Transaction(workspace)
  const next = { base, head: merged.tree }
  const step = differVisibly(workspace, state.head, next.head) ? transaction.start('sync', caller) : undefined
  transaction.settings.layer = project.layer?.id
  if (merged.marked.length > 0)
    transaction.settings.marked = [...new Set([...(workspace.settings.marked ?? []), ...merged.marked])]
  if (step) {
    transaction.change(step, next)
    transaction.end(step)
  } else {
    transaction.state = next
  }
  const notices = transaction.isEmpty ? [] : await land(workspace, transaction)
  if (step && workspace.machine && !workspace.machine.idle) {
    const paths = listChanges(state.head, next.head)
      .flatMap(keysOf)
      .map((key) => pathOf(layout, key))
    await workspace.machine.channel.tell('synced', { step, paths })
  }
  return { step: step ? readStep(workspace, step) : undefined, notices: [...notices, ...parkedNotices(merged.parked)] }
}

/** Outside the project every workspace sees the live host, so this is no step either. */
async function followOutside(workspace: Workspace): Promise<void> {
  const { store } = workspace
  if ((await refreshCopies(store, workspace.state.base, workspace.state.head)).digest === workspace.state.base.digest)
    return
  await whileHeld(workspace, async () => {
    const { base, head } = workspace.state
    const fresh = await refreshCopies(store, base, head)
    const transaction = new Transaction(workspace)
    transaction.state = {
      base: fresh,
      head: mergeTrees({ base, ours: head, theirs: fresh }, { blobs: store, objects: 'keep' }).tree,
    }
    await land(workspace, transaction)
  })
}
