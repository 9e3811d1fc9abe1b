// Leads from a file's pending change, and from each of its hunks, to the steps and the prompts that made it.

import { isUnasked, StepReader, shown } from '../../evidence/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cliIn, prose } from '../../model/hints.ts'
import { inSlices, type Sliced } from '../../model/slices.ts'
import type { Blame, Origin } from '../../protocol/api.ts'
import type { Outline } from '../../protocol/record.ts'
import { realPath } from '../../runtime/index.ts'
import { authorsOf } from '../../tree/annotate.ts'
import { keyOf } from '../../tree/layout.ts'
import type { Entry, Key } from '../../tree/tree.ts'
import type { Captured, Workspace } from '../../workspace/index.ts'
import { stateId } from '../approvals.ts'
import { pendingUnits, type TextChange, textChangeOf } from '../hunks/units.ts'
import { isBetweenTurns } from '../rewinds.ts'
import { type Author, FileHistory } from './file-history.ts'

/** A file's pending change at one moment. */
interface Pending extends TextChange {
  key: Key
  before: Entry | undefined
  after: Entry | undefined
  state: string
  /** The log's last event. */
  seq: number
}

/**
 * Finds the steps behind the pending change at `path`. It is followed into those other workspaces that are `visible`.
 * Call within `Registry.inProject`. The history can be long, so it is read without the workspace's lock.
 */
export async function blame(workspace: Workspace, path: string, visible: Workspace[]): Promise<Blame> {
  const pending = await workspace.withOwnLock('changes', (locked) => pendingAt(locked, path))
  return inSlices(blaming(workspace, pending, visible))
}

function pendingAt(workspace: Captured, path: string): Pending {
  const { layout, store, subject, state, log } = workspace
  const key = keyOf(layout, realPath(workspace, path))
  const unit = pendingUnits(workspace, [path]).find(({ changes }) => changes.some((change) => change.key === key))
  if (!unit) {
    throw new PawlError('not-found', `${shown(layout, key)} is no file with a pending change`, {
      hint: prose`see what is pending with ${cliIn(subject)`status`}`,
    })
  }
  const text = textChangeOf(store, unit) ?? { old: [], hunks: [] }
  return {
    ...text,
    key,
    before: state.base.at(key),
    after: state.head.at(key),
    state: stateId(workspace),
    seq: log.lastSeq,
  }
}

function* blaming(workspace: Workspace, pending: Pending, visible: Workspace[]): Sliced<Blame> {
  const { key, before, after, old, hunks, state, seq } = pending
  const { lines, authors, modeAuthor, renamer } = yield* new FileHistory(visible).of(workspace, key, seq + 1, after)
  const byHunk = hunks.map(({ edits }) => new Set(edits.flatMap((edit) => authorsOf(lines, old, edit))))
  const found = new Set(byHunk.flatMap((each) => [...each]))
  if (modeAuthor && before && after && before.mode !== after.mode) found.add(modeAuthor)
  if (renamer && !before) found.add(renamer)
  // Without lines to go by, as in a binary file, the last step that wrote the file made it what it is.
  const isByLine = found.size > 0 || hunks.length > 0
  const origins = (isByLine ? authors.filter((author) => found.has(author)) : authors.slice(-1)).toReversed()
  return {
    state,
    origins: yield* originsOf(origins),
    hunks: hunks.map(({ header }, at) => ({
      header,
      origins: origins.flatMap((author, position) => (byHunk[at]?.has(author) ? position : [])),
    })),
  }
}

function* originsOf(authors: Author[]): Sliced<Origin[]> {
  const readers = new Map<Workspace, StepReader>()
  const origins: Origin[] = []
  for (const { workspace, step } of authors) {
    const { id, name, log } = workspace
    const reader = readers.get(workspace) ?? new StepReader(workspace)
    readers.set(workspace, reader)
    const outline = (number: number): Outline => reader.outline(number, log.ofStep(number)) as Outline
    const prompt = promptOf(workspace, step)
    origins.push({ workspace: { id, name }, step: outline(step), prompt: prompt ? outline(prompt) : undefined })
    yield
  }
  return origins
}

/** Returns the prompt that began the turn in which an agent took `step`. */
function promptOf({ log }: Workspace, step: number): number | undefined {
  const own = log.ancestry(step).find((each) => each.session !== undefined && !each.agent)
  if (!own || isBetweenTurns(own) || isUnasked(own)) return undefined
  for (let at = own.step - 1; at > 0; at--) {
    const started = log.started(at)
    if (started?.session === own.session && (started?.kind === 'prompt' || started?.agent))
      return started.agent ? undefined : at
  }
  return undefined
}
