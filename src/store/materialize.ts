// Writes stored entries out as real files, in places that nothing else uses yet.
import { Beneath } from '../linux/beneath.ts'
import { Editor } from '../linux/editor.ts'
import type { BytePath } from '../model/paths.ts'
import type { Edit } from '../model/scan-result.ts'
import { editsBetween, type Planned } from '../tree/edits.ts'
import type { Entry } from '../tree/tree.ts'
import { withProgress } from './progress.ts'
import { isHole } from './reading.ts'
import type { Store } from './store.ts'

/** Expands a plan into edits, each `write` with its data from the store. */
export function* withContents(store: Pick<Store, 'chunks'>, plan: Iterable<Planned>): Generator<[Edit, Buffer?]> {
  for (const planned of plan) {
    if (planned.op !== 'file') {
      yield [planned]
      continue
    }
    const { path, entry } = planned
    let offset = 0
    for (const chunk of store.chunks(entry)) {
      if (!isHole(chunk)) yield [{ op: 'write', path, offset, length: chunk.length }, chunk]
      offset += chunk.length
    }
    yield [{ op: 'place', path, metadata: entry }]
  }
}

/** Carries out edits below `root`, in places that nothing else uses yet. */
export async function materialize(
  store: Pick<Store, 'chunks'>,
  root: BytePath,
  plan: Iterable<Planned>,
): Promise<void> {
  const beneath = new Beneath(root)
  const editor = new Editor(beneath, { live: false })
  try {
    await withProgress('writing files', undefined, async (advance) => {
      for (const [edit, bytes] of withContents(store, plan)) {
        editor.apply(edit, bytes)
        await advance(edit.op === 'place' ? 1 : 0)
      }
    })
  } finally {
    editor.close()
    beneath.close()
  }
}

/** The edits that make `entry` appear at `path`, where there is nothing. */
export function creation(path: BytePath, entry: Entry | undefined): Iterable<Planned> {
  return editsBetween(path, undefined, entry, { layer: false, times: true })
}
