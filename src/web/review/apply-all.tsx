// The action that applies all pending changes.

import { countChanges } from '../../model/change-order.ts'
import type { ReviewSummary } from '../../protocol/record.ts'
import type { Action } from '../actions/action.ts'
import { json } from '../api.ts'
import { Consequences } from '../changes/tally.tsx'
import { Name } from '../parts.tsx'
import type { Known } from '../scene.ts'
import { CheckWarning } from './check-warning.tsx'
import { outcomeOf } from './outcome.ts'

export function applyAllAction({ id, project }: Known, { state, checks, changes }: ReviewSummary): Action {
  const pending = changes.filter(({ applied }) => !applied)
  return {
    label: 'Apply all',
    title: `Apply ${countChanges(pending)}`,
    seen: state,
    workspace: id,
    details: (
      <>
        <p>
          They are written to <Name of={project ?? ''} />, all or none. You can undo it.
        </p>
        <Consequences changes={pending} deletes="deleted" from="your project" />
        <CheckWarning checks={checks} />
      </>
    ),
    run: async () => outcomeOf(id, await json(`POST /workspaces/${id}/apply`, { state })),
  }
}
