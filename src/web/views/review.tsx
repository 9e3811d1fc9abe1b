// The Review tab: the pending changes, with buttons to approve, reject, apply and revert them.

import type { JSX } from 'preact'
import { useMemo } from 'preact/hooks'
import { oneLine, printable } from '../../model/text.ts'
import { abridge, count } from '../../model/units.ts'
import type { Applied } from '../../protocol/api.ts'
import type { Approval, ReviewSummary } from '../../protocol/record.ts'
import { CHECK_TONES } from '../../protocol/record.ts'
import type { Action, Outcome } from '../actions/action.ts'
import { ActionButton } from '../actions/button.tsx'
import { json } from '../api.ts'
import { Changes } from '../changes/changes.tsx'
import { type Entry, pathsOf } from '../changes/entries.ts'
import { Badge, Empty, Name } from '../parts.tsx'
import { type Known, useScene } from '../scene.ts'

export function Review({ standing }: { standing: ReviewSummary }): JSX.Element {
  const { workspace, go } = useScene()
  const pending = useMemo(
    () => [...standing.changes.filter(({ applied }) => !applied), ...standing.outside],
    [standing],
  )
  const applied = standing.changes.length + standing.outside.length - pending.length
  const canApply = workspace.project !== null && pending.length - standing.outside.length + standing.git.length > 0
  const [title = '', ...rest] = standing.goal.split('\n').filter((line) => !/^(#+ *goal:?)?\s*$/i.test(line))
  return (
    <div class="review">
      <div class="summary">
        <div class="grow">
          <h1 title={oneLine(standing.goal, 2000)}>
            {oneLine(title.replace(/^#+ */, ''), 200) || `Work in ${workspace.name}`}
          </h1>
          {rest.length > 0 && <p class="muted goal">{oneLine(rest.join(' '), 400)}</p>}
          <div class="chips">
            <Verdict approvals={standing.approvals} />
            {standing.checks.slice(0, 8).map(({ name, status }) => (
              <button
                key={name}
                type="button"
                class={`badge ${CHECK_TONES[status]}`}
                onClick={() => go({ tab: 'checks' })}
              >
                {printable(name)} {status}
              </button>
            ))}
            {standing.outside.length > 0 && <Badge tone="doubt">{standing.outside.length} outside the project</Badge>}
            {standing.imported && <Badge tone="doubt">imported</Badge>}
            {gitWords(standing) && <Badge>git: {gitWords(standing)}</Badge>}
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
            kind="primary"
            shortcut="A"
            alwaysAsks
            isOff={!canApply}
            action={applyAllAction(workspace, standing)}
          />
        </div>
      </div>
      {pending.length > 0 ? (
        <Changes
          workspace={workspace.id}
          changes={pending}
          version={standing.state}
          actions={(entry, shown) => <FileActions entry={entry} state={entry.change ? shown : standing.state} />}
        />
      ) : (
        <Empty title="No files are pending">
          What an agent changes in this workspace waits here until you apply it.
        </Empty>
      )}
    </div>
  )
}

function gitWords({ git }: ReviewSummary): string {
  const names = git.flatMap(({ refs, files, path }) => [
    ...refs.map(({ name }) => name.replace(/^refs\/(heads\/)?/, '')),
    ...files.map((file) => `${path}/${file}`),
  ])
  return printable(abridge(names, 3))
}

function Verdict({ approvals }: { approvals: Approval[] }): JSX.Element {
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

/** The Revert and Apply buttons for one entry. They are off until its patch has loaded and `state` is known. */
function FileActions({ entry, state }: { entry: Entry; state: string | undefined }): JSX.Element {
  const { workspace } = useScene()
  const [base, paths] = [`/workspaces/${workspace.id}` as const, pathsOf(entry)]
  const isShown = state !== undefined
  const canApply = isShown && workspace.project !== null && !entry.path.startsWith('/')
  const seen = `${entry.key} ${state}`
  const apply: Action = {
    label: 'Apply',
    title: `Apply ${entry.path}`,
    seen,
    workspace: workspace.id,
    details: (
      <p>
        {entry.change?.kind === 'deleted' ? 'It is deleted from' : 'It is written to'}{' '}
        <Name of={workspace.project ?? ''} />. You can undo that.
      </p>
    ),
    run: async () => outcomeOf(workspace.id, await json(`POST ${base}/apply`, { paths, state })),
  }
  const revert: Action = {
    label: 'Revert',
    title: `Revert ${entry.path}`,
    seen,
    workspace: workspace.id,
    details: <p>The workspace's change to it is dropped. You can undo that.</p>,
    async run() {
      const { step, notices } = await json(`POST ${base}/discard`, { paths, state })
      return {
        text: step ? `Reverted ${entry.path}` : 'Nothing was reverted',
        hint: notices.map(({ message }) => message).join('\n'),
        undo: step && { workspace: workspace.id, step: step.step },
        changedNothing: !step,
      }
    },
  }
  return (
    <>
      <ActionButton needs="mayAct" shortcut="x" isOff={!isShown} action={revert} />
      <ActionButton needs="mayReview" shortcut="a" isOff={!canApply} action={apply} />
    </>
  )
}

function applyAllAction({ id, project }: Known, { state, checks, changes }: ReviewSummary): Action {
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

function verdictAction(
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

function CheckWarning({ checks }: Pick<ReviewSummary, 'checks'>): JSX.Element | null {
  const doubts = checks
    .filter(({ status }) => status !== 'fresh')
    .map(({ name, status }) => `${printable(name)} ${status === 'failed' ? 'has' : 'is'} ${status}`)
  return doubts.length > 0 ? <p class="warning">{abridge(doubts)}.</p> : null
}

function outcomeOf(workspace: number, { step, changes, heldBack, notices }: Applied): Outcome {
  const remarks = [
    ...heldBack.slice(0, 5).map(({ path, reason }) => `Held back ${printable(path)}: ${reason}`),
    ...notices.map(({ message }) => message),
  ]
  const what = changes.length === 1 ? changes[0]?.path : count(changes.length, 'change')
  return {
    text: step ? `Applied ${what}` : 'Nothing was applied',
    hint: remarks.join('\n'),
    undo: step && { workspace, step: step.step },
    changedNothing: !step,
  }
}
