// The top of the Review tab: the goal, badges for how the work stands, and the buttons that act on all of it.

import type { JSX } from 'preact'
import { useContext } from 'preact/hooks'
import { printable } from '../../model/text.ts'
import { count } from '../../model/units.ts'
import { CHECK_TONES, type ReviewSummary } from '../../protocol/record.ts'
import { ActionButton } from '../actions/button.tsx'
import { Badge } from '../parts.tsx'
import { ForecastContext, isStopped } from '../preflight/forecast.ts'
import { useScene } from '../scene.ts'
import { applyAllAction } from './apply-all.tsx'
import { Goal } from './goal.tsx'
import { Verdict, verdictAction } from './verdict.tsx'

const CHECKS_SHOWN = 8

export function Header({ standing }: { standing: ReviewSummary }): JSX.Element {
  const { workspace, go } = useScene()
  const applied = standing.changes.filter((change) => change.applied).length
  const forecast = useContext(ForecastContext)
  const { preflight, git } = forecast
  // The summary also lists Git's changes that were applied already.
  const canApply =
    workspace.project !== null && standing.changes.length - applied + (git.value ?? standing.git).length > 0
  return (
    <div class="summary">
      <div class="grow">
        <Goal goal={standing.goal} />
        <div class="chips">
          <Verdict approvals={standing.approvals} />
          {standing.checks.slice(0, CHECKS_SHOWN).map(({ name, status }) => (
            <button
              key={name}
              type="button"
              class={`badge ${CHECK_TONES[status]}`}
              onClick={() => go({ tab: 'checks' })}
            >
              {printable(name)} {status}
            </button>
          ))}
          {standing.checks.length > CHECKS_SHOWN && (
            <button type="button" class="badge" onClick={() => go({ tab: 'checks' })}>
              and {count(standing.checks.length - CHECKS_SHOWN, 'more check')}
            </button>
          )}
          {standing.outside.length > 0 && <Badge tone="doubt">{standing.outside.length} outside the project</Badge>}
          {standing.imported && <Badge tone="doubt">imported</Badge>}
          {applied > 0 && <Badge>{count(applied, 'file')} applied</Badge>}
        </div>
      </div>
      <div class="actions">
        <ActionButton
          needs="mayReview"
          kind="danger"
          shortcut="r"
          alwaysAsks
          action={verdictAction('Reject', workspace, standing)}
        />
        <ActionButton
          needs="mayReview"
          shortcut="v"
          alwaysAsks
          action={verdictAction('Approve', workspace, standing)}
        />
        <ActionButton
          needs="mayReview"
          kind={preflight.value && isStopped(preflight.value) ? undefined : 'primary'}
          shortcut="A"
          alwaysAsks
          isOff={!canApply}
          action={applyAllAction(workspace, standing, forecast)}
        />
      </div>
    </div>
  )
}
