// Records in the catalog which files a capture could not store, so that they are known while no supervisor runs.
import type { Unstored, UnstoredReason } from '../../engines/index.ts'
import type { Touch } from '../../protocol/supervisor.ts'
import { pathOf } from '../../tree/layout.ts'
import type { Key } from '../../tree/tree.ts'
import { touchFinder, type WorkingState, type Workspace } from '../../workspace/index.ts'
import { possibleSources } from './sources.ts'
import { unstoredIn } from './unstored.ts'
import type { Trees } from './uppers.ts'

/** The disk may be full, so the catalog gets only so many files for each reason. */
const FILES_RECORDED = 20
/** With more possible sources than this, the record has only the root key, which covers every deletion. */
const SOURCES_RECORDED = 100

interface CaptureResult {
  unstored: Unstored[]
  trees: Trees
  touches: Touch[]
}

/** Brings `workingState` up to date with a capture, and gives whether it has changed. */
export function recordUnstored(workspace: Workspace, workingState: WorkingState, captured: CaptureResult): boolean {
  const { disk, leftOut } = workingState
  if (!disk || (!disk.unstored && captured.unstored.length === 0)) return false
  const counts: Partial<Record<UnstoredReason, number>> = {}
  const first = captured.unstored.filter(({ reason }) => {
    counts[reason] = (counts[reason] ?? 0) + 1
    return counts[reason] <= FILES_RECORDED
  })
  const earlier = (disk.unstored && leftOut?.sources) || []
  const sources = [
    ...new Set([...earlier, ...possibleSources(workspace, writtenNow(workspace, captured), captured.trees)]),
  ]
  const hasAny = first.length > 0
  workingState.disk = { ...disk, unstored: hasAny ? first : undefined }
  workingState.leftOut = hasAny ? { counts, sources: sources.length > SOURCES_RECORDED ? [''] : sources } : undefined
  return JSON.stringify([disk.unstored, leftOut]) !== JSON.stringify([workingState.disk.unstored, workingState.leftOut])
}

/** Returns the unstored files that were written since the last capture, and not those that were merely retried. */
function writtenNow(workspace: Workspace, { unstored, touches }: CaptureResult): Key[] {
  const known = new Set(unstoredIn(workspace).map(({ key }) => key))
  const touchAt = touchFinder(touches)
  return unstored.map(({ key }) => key).filter((key) => !known.has(key) || touchAt(pathOf(workspace.layout, key)))
}
