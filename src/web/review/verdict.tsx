// The reviewer's verdict: the badge that shows it, and the action that gives it.

import type { JSX } from 'preact'
import { oneLine, printable } from '../../model/text.ts'
import type { Approval, ReviewSummary } from '../../protocol/record.ts'
import type { Action } from '../actions/action.ts'
import { json } from '../api.ts'
import { Badge } from '../parts.tsx'
import type { Known } from '../scene.ts'
import { CheckWarning } from './check-warning.tsx'

export function Verdict({ approvals }: { approvals: Approval[] }): JSX.Element {
  const [holding, last] = [approvals.find(({ status }) => status === 'holds'), approvals.at(-1)]
  if (!holding)
    return last ? <Badge tone="doubt">changed since it was {last.verdict}</Badge> : <Badge>not reviewed</Badge>
  const { verdict, by, comment } = holding
  return (
    <Badge tone={verdict === 'approved' ? 'good' : 'bad'}>
      {verdict} by {printable(by)}
      {comment && `: ${oneLine(comment, 80)}`}
    </Badge>
  )
}

export function verdictAction(
  label: 'Approve' | 'Reject',
  { id }: Known,
  { state, checks, approvals }: ReviewSummary,
): Action {
  const reject = label === 'Reject'
  return {
    label,
    title: `${label} the work as it is now`,
    seen: `${state} ${approvals.length}`,
    workspace: id,
    details: (
      <>
        <p>Your word joins the signed log. Any later change voids it.</p>
        {!reject && <CheckWarning checks={checks} />}
        <input name="comment" placeholder="A comment, if you like" aria-label="Comment" autocomplete="off" />
      </>
    ),
    async run(fields) {
      const asked = { state, reject, comment: fields?.get('comment')?.toString() }
      const { verdict, step } = await json(`POST /workspaces/${id}/approvals`, asked)
      return { text: `You ${verdict} checkpoint ${step}` }
    },
  }
}
