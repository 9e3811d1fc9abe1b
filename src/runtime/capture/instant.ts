// Reads a workspace's files as they were at one instant, so that a checkpoint is a state that a crash could have left.
//
// It takes up to three passes, and each reads only what has changed since the one before.
// - While processes run, a pass holds back every call that would change a file or open one for writing.
//   That is enough unless a file which is open already has changed.
// - If one has, a last pass follows with all processes frozen.
// - If the first pass finds much to read, it lets the processes go on, and only makes the next one short.
import type { Unstored } from '../../engines/index.ts'
import { parentOf } from '../../model/paths.ts'
import { MiB } from '../../model/units.ts'
import type { Observation, Observing } from '../../protocol/supervisor.ts'
import { graft } from '../../tree/draft.ts'
import { keyOf } from '../../tree/layout.ts'
import type { FileEntry, Key } from '../../tree/tree.ts'
import type { WorkingCopy, Workspace } from '../../workspace/index.ts'
import { effectsBytes } from './effects.ts'
import { type Ingested, ingestWithin, mostIngested, type Written } from './ingest.ts'
import { Room } from './room.ts'
import { newStructures, type Structure, structuresBeyond } from './structure.ts'
import { companionsOf } from './units.ts'
import { absorbUppers, type Trees, unreadIn, uppersIn, withOriginals } from './uppers.ts'

/** Up to this much can be read in a few milliseconds, which is less than a second pass would cost. */
const QUICK_READ = { files: 100, bytes: 4 * MiB }

export interface Instant {
  /** The last pass's observation. The touches and effects of all passes are in the working copy's backlog. */
  seen: Observation
  trees: Trees
  unstored: Unstored[]
  /** The disk space that is left for the rest of the checkpoint. */
  room: Room
}

export async function readInstant(workspace: Workspace, workingCopy: WorkingCopy, how: Observing): Promise<Instant> {
  const { base, head } = workspace.state
  let trees: Trees = { base, before: head, after: head }
  let stop: Observing['stop'] = workingCopy.paused ? 'processes' : 'writes'
  let { full } = how
  const room = new Room(workspace.store, head)
  let isStopped = false
  const proceed = (): void => {
    if (isStopped) void workingCopy.channel.tell('proceed', {})
    isStopped = false
  }
  try {
    for (let isFirst = true; ; isFirst = false) {
      const seen = await observe(workingCopy, { full, hold: how.hold, stop })
      isStopped ||= seen.writing !== undefined
      const open = new Set(seen.writing?.map((path) => keyOf(workspace.layout, path)))
      const uppers = uppersIn(workspace, workingCopy, seen, trees.after)
      trees = await withOriginals(workspace, workingCopy, trees, uppers)
      const files = unreadIn(uppers, trees.after)

      const isHeadStart = isFirst && isStopped && stop === 'writes' && isSlowToRead(files, open)
      if (isHeadStart) proceed()
      const { read, refused } = await storeWhatFits(
        workspace,
        workingCopy,
        room,
        files,
        newStructures(uppers, trees.after),
      )
      const mustFreeze = stop === 'writes' && distrustOpenFiles(files, open, read)
      trees = { ...trees, after: absorbUppers(workingCopy, trees, uppers, read) }
      for (const key of companionsOf([...refused.keys()], files, trees)) refused.set(key, 'companion')
      // What is left out stays as it was last stored. An earlier pass may have read it in the middle of a write.
      trees.after = graft(trees.after, trees.before, refused.keys())
      const unstored = [
        ...[...refused].map(([key, reason]): Unstored => ({ key, reason })),
        ...(seen.tooDeep ?? []).map((path): Unstored => ({ key: keyOf(workspace.layout, path), reason: 'depth' })),
      ]
      if (mustFreeze) stop = 'processes'
      else if (!isHeadStart) return { seen, trees, unstored, room }
      // Only a full scan finds a file again that was left out.
      full = unstored.length > 0
    }
  } finally {
    proceed()
  }
}

/**
 * Stores the files that fit in `room`. A new directory that does not fit is refused whole, and its files are not read.
 */
async function storeWhatFits(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  room: Room,
  files: Written[],
  structures: Structure[],
): Promise<Ingested> {
  const structureBytes = structures.reduce((sum, { bytes }) => sum + bytes, 0)
  room.expect(mostIngested(workingCopy, files) + structureBytes + effectsBytes(workingCopy.captures.backlog.effects))
  const beyond = new Set(structuresBeyond(room, structures))
  const isBeyond = (key: Key): boolean => key !== '' && (beyond.has(key) || isBeyond(parentOf(key)))
  const rest = beyond.size > 0 ? files.filter(({ key }) => !isBeyond(key)) : files
  const ingested = await ingestWithin(workspace, workingCopy, rest, room)
  for (const key of beyond) ingested.refused.set(key, 'room')
  return ingested
}

/**
 * Asks the supervisor what has changed. The tracer's reports go into the backlog at once, so that they survive a
 * failure to store them.
 */
async function observe(workingCopy: WorkingCopy, how: Observing): Promise<Observation> {
  const seen = await workingCopy.channel.call('observe', how).catch((error) => {
    // The call may have failed after the supervisor stopped the processes.
    void workingCopy.channel.tell('proceed', {})
    throw error
  })
  workingCopy.captures.addToBacklog(seen)
  return seen
}

/**
 * Whether there is enough to read to justify an extra pass while processes run. An open file that looks unchanged does
 * not count: a memory-mapped file is read in every pass, so reading it early gains nothing.
 */
function isSlowToRead(files: Written[], open: Set<Key>): boolean {
  const changed = files.filter(
    ({ key, metadata, known }) => !open.has(key) || known?.mtime !== metadata.mtime || known.size !== metadata.size,
  )
  const bytes = changed.reduce((sum, { metadata }) => sum + (metadata.allocated ?? metadata.size), 0)
  return changed.length > QUICK_READ.files || bytes > QUICK_READ.bytes
}

/**
 * Gives whether any open file has new content. Such a file may have been read in the middle of a write,
 * so its entry loses its stamp, and the next pass reads it again.
 */
function distrustOpenFiles(files: Written[], open: Set<Key>, read: Map<Key, FileEntry>): boolean {
  let isAnyChanged = false
  for (const { key, known } of open.size > 0 ? files : []) {
    const entry = read.get(key)
    if (!entry || !open.has(key) || entry.content === known?.content) continue
    read.set(key, { ...entry, stamp: '' })
    isAnyChanged = true
  }
  return isAnyChanged
}
