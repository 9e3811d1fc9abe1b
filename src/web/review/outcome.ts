// What the page says after an apply.

import { countChanges } from '../../model/change-order.ts'
import { printable } from '../../model/text.ts'
import type { Applied } from '../../protocol/api.ts'
import type { Outcome } from '../actions/action.ts'

export function outcomeOf(workspace: number, { step, changes, heldBack, notices }: Applied): Outcome {
  const remarks = [
    ...heldBack.slice(0, 5).map(({ path, reason }) => `Held back ${printable(path)}: ${reason}`),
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
