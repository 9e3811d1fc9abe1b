// Runs an apply, and words its outcome for the page.

import { countChanges } from '../../model/change-order.ts'
import { PawlError } from '../../model/errors.ts'
import { printable } from '../../model/text.ts'
import { sourceOf } from '../../model/wording.ts'
import type { Applied, HunkChoice } from '../../protocol/api.ts'
import type { Outcome } from '../actions/action.ts'
import { json } from '../api.ts'

export async function runApply(
  workspace: number,
  request: { state: string | undefined; paths?: string[]; hunks?: HunkChoice[]; force?: boolean },
): Promise<Outcome> {
  try {
    return outcomeOf(workspace, await json(`POST /workspaces/${workspace}/apply`, request))
  } catch (error) {
    if (!(error instanceof PawlError && error.code === 'conflict' && error.paths?.length)) throw error
    // The daemon's hint is for the CLI, and the page has buttons for the same.
    throw new PawlError('conflict', sourceOf(error, 'message'), {
      hint: 'Resolve it above the list of files.',
      cause: error,
    })
  }
}

export function outcomeOf(workspace: number, { step, changes, heldBack, notices }: Applied): Outcome {
  const remarks = [
    ...heldBack.slice(0, 5).map(({ path, reason }) => `Held back ${printable(path)}: ${reason}`),
    ...(heldBack.length > 5 ? [`Held back ${heldBack.length - 5} more`] : []),
    ...notices.map(({ message }) => message),
  ]
  const what = changes.length === 1 ? changes[0]?.path : countChanges(changes)
  return {
    text: step ? `Applied ${what}` : 'Nothing was applied',
    hint: remarks.join('\n'),
    undo: step && { workspace, step: step.step },
    changedNothing: !step,
  }
}
