// The action that applies all pending changes.

import { count } from '../../model/units.ts'
import type { ReviewSummary } from '../../protocol/record.ts'
import type { Action } from '../actions/action.ts'
import { json } from '../api.ts'
import { Name } from '../parts.tsx'
import type { Known } from '../scene.ts'
import { CheckWarning } from './check-warning.tsx'
import { outcomeOf } from './outcome.ts'

export function applyAllAction({ id, project }: Known, { state, checks, changes }: ReviewSummary): Action {
  return {
    label: 'Apply all',
    title: `Apply ${count(changes.filter(({ applied }) => !applied).length, 'change')}`,
    seen: state,
    workspace: id,
    details: (
      <>
        <p>
          They are written to <Name of={project ?? ''} />, all or none. You can undo it.
        </p>
        <CheckWarning checks={checks} />
      </>
    ),
    run: async () => outcomeOf(id, await json(`POST /workspaces/${id}/apply`, { state })),
  }
}
