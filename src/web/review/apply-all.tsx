// The action that applies all pending changes.

import { countChanges } from '../../model/change-order.ts'
import type { ReviewSummary } from '../../protocol/record.ts'
import type { Action } from '../actions/action.ts'
import { Consequences } from '../changes/tally.tsx'
import { Name } from '../parts.tsx'
import type { Forecast } from '../preflight/forecast.ts'
import { ApplyAllWarnings } from '../preflight/warnings.tsx'
import type { Known } from '../scene.ts'
import { CheckWarning } from './check-warning.tsx'
import { runApply } from './outcome.ts'

export function applyAllAction(
  { id, project }: Known,
  { state, checks, changes }: ReviewSummary,
  { preflight, git }: Forecast,
): Action {
  const held = new Set(preflight.value?.heldBack.map(({ path }) => path))
  const isHeld = (path: string): boolean =>
    held.has(path) || (path.includes('/') && isHeld(path.slice(0, path.lastIndexOf('/'))))
  const pending = changes.filter(({ applied, path }) => !applied && !(held.size > 0 && isHeld(path)))
  return {
    label: 'Apply all',
    title: pending.length === 0 && git.value?.length ? "Apply Git's changes" : `Apply ${countChanges(pending)}`,
    seen: state,
    workspace: id,
    details: (
      <>
        <p>
          They are written to <Name of={project ?? ''} />, all or none. You can undo it.
        </p>
        <Consequences changes={pending} deletes="deleted" from="your project" />
        <ApplyAllWarnings workspace={id} known={preflight.value} git={git.value ?? []} />
        <CheckWarning checks={checks} />
      </>
    ),
    run: () => runApply(id, { state }),
  }
}
