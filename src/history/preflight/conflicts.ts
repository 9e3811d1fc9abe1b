// Shows one conflict with the host, and resolves it in the workspace. The host's files change only with a later apply.
import { shown } from '../../evidence/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cliIn, NOTHING_CHANGED, prose } from '../../model/hints.ts'
import { nowNs } from '../../model/metadata.ts'
import { count } from '../../model/units.ts'
import type { Moved } from '../../protocol/api.ts'
import type { ConflictInfo, Resolution } from '../../protocol/preflight.ts'
import { versionOf } from '../../review/index.ts'
import {
  adoptLayout,
  adoptLayoutAndCapture,
  commitAndCheckOut,
  unstoredKeys,
  whileHeld,
  within,
} from '../../runtime/index.ts'
import { needsProject } from '../../sources/index.ts'
import { sha256 } from '../../tree/content.ts'
import { Draft, graft } from '../../tree/draft.ts'
import { isInGit } from '../../tree/git/directory.ts'
import { isOutside } from '../../tree/layout.ts'
import { MAX_TEXT_BYTES } from '../../tree/lines.ts'
import { isMergeable, mergeLines, type Piece, readMarkers } from '../../tree/merge-text.ts'
import { type Conflict, changedSide, each, keysInConflict } from '../../tree/merge-types.ts'
import type { Entry, FileEntry, Key, Tree } from '../../tree/tree.ts'
import { type Caller, type Locked, refreshBase, Transaction, type Workspace } from '../../workspace/index.ts'
import { lookAtHost, mergeOntoHost } from '../apply/host-merge.ts'
import { type Sides, sidesOf } from '../branches/sides.ts'
import { markedFiles } from '../markers.ts'
import { hostSide, readStep, syncedBase } from '../merging.ts'
import { tellRunningSteps } from '../sync.ts'
import { describeClashes, settleClashes } from './clashes.ts'

/** One conflict, as it is now. */
interface Found {
  /** Its own key comes first. */
  keys: [Key, ...Key[]]
  /** For conflict markers, the base stands in for the host, because the sync that wrote them took the host's version. */
  sides: Sides
  /** The merge by line, and the file whose mode the result gets. Absent if a side must be taken whole. */
  text?: { pieces: Piece[]; like: FileEntry } | undefined
  version: string
}

const PRESENCE: Record<string, ConflictInfo['host']> = { file: 'file', dir: 'directory', link: 'symlink' }

/** Lists the conflicts between all the pending changes in the project and `host`. */
export function conflictsWith(workspace: Workspace, host: Tree): Conflict[] {
  const { base, head } = workspace.state
  const options = { host: hostSide(workspace, 'ours'), renames: true }
  return mergeOntoHost(workspace, base, host, head, options).conflicts.filter(({ key }) => !isOutside(key))
}

export async function showConflict(workspace: Locked, path: string): Promise<ConflictInfo> {
  await adoptLayoutAndCapture(workspace)
  const { keys, sides, text, version } = await findConflict(workspace, path)
  const [key, ...related] = keys
  const { base, ours, theirs } = each(sides, (tree) => presenceOf(tree.at(key)))
  return {
    path,
    version,
    related: related.map((other) => shown(workspace.layout, other)),
    base,
    workspace: ours,
    host: theirs,
    clashes: describeClashes(text?.pieces ?? []),
  }
}

/**
 * Syncs one conflicting path, with `resolution` as the merge's result. The base gets the host's version, so what stays
 * pending is what the result changes in the host's file. `version` is the one that `showConflict` gave.
 */
export async function resolveConflict(
  workspace: Locked,
  caller: Caller,
  { path, version, resolution }: { path: string; version: string; resolution: Resolution },
): Promise<Moved> {
  await adoptLayout(workspace)
  return whileHeld(workspace, async () => {
    const found = await findConflict(workspace, path)
    if (found.version !== version)
      throw new PawlError(
        'conflict',
        prose`cannot resolve ${path}: it has changed since you looked.${NOTHING_CHANGED}`,
        {
          hint: 'look again',
        },
      )
    if (unstoredKeys(workspace).some(within(found.keys)))
      throw new PawlError(
        'refused',
        prose`cannot resolve ${path}: no checkpoint has its present version.${NOTHING_CHANGED}`,
        {
          hint: prose`see why with ${cliIn(workspace.subject)`status`}`,
        },
      )
    const { sides, keys } = found
    const next = { base: graft(sides.base, sides.theirs, keys), head: resolved(workspace, found, resolution) }
    const transaction = new Transaction(workspace)
    const step = transaction.start('sync', caller, { command: ['resolve', path] })
    transaction.change(step, next, { ancestry: (branch, synced) => branch.join(synced, {}) })
    transaction.end(step)
    const notices = await commitAndCheckOut(workspace, transaction)
    await tellRunningSteps(workspace, step, sides.ours)
    return { step: readStep(workspace, step), notices }
  })
}

/** Returns the workspace's files with the conflict resolved. */
function resolved({ store }: Workspace, { keys, sides, text }: Found, resolution: Resolution): Tree {
  if (!text && resolution === 'host') return graft(sides.ours, sides.theirs, keys)
  if (!text && resolution === 'workspace') return sides.ours
  const clashes = text?.pieces.filter((piece) => typeof piece !== 'string') ?? []
  const choices = typeof resolution === 'string' ? clashes.map(() => resolution) : resolution
  if (!text || choices.length !== clashes.length) {
    const wanted = text ? `give ${count(clashes.length, 'choice')}, one for each clash` : 'take one side whole'
    throw new PawlError('invalid', `the resolution does not fit the conflict: ${wanted}`)
  }
  const bytes = settleClashes(text.pieces, choices)
  return new Draft(sides.ours).set(keys[0], { ...text.like, mtime: nowNs(), stamp: '', ...store.write(bytes) }).finish()
}

async function findConflict(workspace: Locked, path: string): Promise<Found> {
  if (!workspace.project.source.writer) throw needsProject('resolve a conflict with the host', workspace.project.source)
  refreshBase(workspace)
  const { layout, state } = workspace
  const isWanted = ({ key }: Conflict): boolean => shown(layout, key) === path
  const marked = markedFiles(workspace, 'apply', state.base, state.head).find(isWanted)
  const host = marked ? state.base : syncedBase(workspace, await lookAtHost(workspace, state.base, state.head))
  const conflict = marked ?? conflictsWith(workspace, host).find(isWanted)
  if (!conflict) throw new PawlError('not-found', `${path} has no conflict that can be resolved by itself`)
  const { key } = conflict
  const keys: Found['keys'] = [key, ...keysInConflict([conflict]).slice(1)]
  const sides = sidesOf(workspace, host)
  const text = marked ? fromMarkers(workspace, key) : keys.length === 1 ? byLine(workspace, sides, key) : undefined
  const versions = keys.map((one) => [one, each(sides, (tree) => contentId(tree.at(one)))])
  return { keys, sides, text, version: sha256(JSON.stringify(versions)) }
}

function fromMarkers(workspace: Workspace, key: Key): Found['text'] {
  const like = workspace.state.head.at(key)
  const bytes = textOf(workspace, like)
  const pieces = bytes && readMarkers(bytes)
  if (pieces && like?.type === 'file') return { pieces, like }
  throw new PawlError('refused', `cannot tell the two sides of ${shown(workspace.layout, key)} apart by its markers`, {
    hint: prose`edit it in the workspace, as with ${cliIn(workspace.subject)`run -- $EDITOR FILE`}`,
  })
}

function byLine(workspace: Workspace, sides: Sides, key: Key): Found['text'] {
  // Git's config may hold the user's tokens, so its lines are not shown.
  if (isInGit(key)) return undefined
  const files = each(sides, (tree) => tree.at(key))
  const { base, ours, theirs } = each(files, (file) => textOf(workspace, file))
  const access = changedSide(each(files, (file) => file && `${file.mode} ${file.owner}`))
  const like = access && files[access]
  if (!ours || !theirs || (files.base && !base) || like?.type !== 'file') return undefined
  const { pieces, conflicts } = mergeLines(base ?? Buffer.alloc(0), ours, theirs)
  return conflicts.length > 0 ? { pieces, like } : undefined
}

function textOf({ store }: Workspace, entry: Entry | undefined): Buffer | undefined {
  const bytes = entry?.type === 'file' && entry.size <= MAX_TEXT_BYTES ? store.read(entry) : undefined
  return bytes && isMergeable(bytes) ? bytes : undefined
}

function contentId(entry: Entry | undefined): string | undefined {
  return entry?.type === 'dir' ? entry.tree.digest : versionOf(entry)
}

function presenceOf(entry: Entry | undefined): ConflictInfo['host'] {
  return entry ? (PRESENCE[entry.type] ?? 'other') : 'absent'
}
