// The action that applies all pending changes.

import { countChanges } from '../../model/change-order.ts'
import type { ReviewSummary } from '../../protocol/record.ts'
import type { Action } from '../actions/action.ts'
import { Name } from '../parts.tsx'
import { changesToApply, type Forecast } from '../preflight/forecast.ts'
import { ApplyAllDetails } from '../preflight/warnings.tsx'
import type { Known } from '../scene.ts'
import { CheckWarning } from './check-warning.tsx'
import { runApply } from './outcome.ts'

export function applyAllAction({ id, project }: Known, standing: ReviewSummary, forecast: Forecast): Action {
  const { state, checks } = standing
  const pending = changesToApply(standing, forecast.preflight.value)
  return {
    label: 'Apply all',
    title:
      pending.length === 0 && (forecast.git.value ?? standing.git).length > 0
        ? "Apply Git's changes"
        : `Apply ${countChanges(pending)}`,
    seen: state,
    workspace: id,
    details: (
      <>
        <p>
          They are written to <Name of={project ?? ''} />, all or none. You can undo it.
        </p>
        <ApplyAllDetails workspace={id} standing={standing} known={forecast} />
        <CheckWarning checks={checks} />
      </>
    ),
    run: () => runApply(id, { state }),
  }
}
