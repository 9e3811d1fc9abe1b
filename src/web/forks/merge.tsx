// The action that merges a fork into the workspace that it came from.

import { printable } from '../../model/text.ts'
import { render } from '../../model/wording.ts'
import { formatSize, removalOf } from '../../protocol/forks.ts'
import type { Attempt } from '../../protocol/record.ts'
import type { Action } from '../actions/action.ts'
import { json } from '../api.ts'
import { CheckWarning } from '../review/check-warning.tsx'
import type { Known } from '../scene.ts'

/** `losers` are the forks that were made together with this one. A reviewer's token may not remove them. */
export function mergeAction(parent: Known, attempt: Attempt, losers: Known[]): Action {
  const { workspace: name, state, size, checks, run } = attempt
  return {
    label: 'Merge',
    title: `Merge ${name} into ${parent.name}`,
    seen: state,
    workspace: parent.id,
    details: (
      <>
        <p>
          The changes of {name}
          {size && ` (${formatSize(size)})`} become pending in {parent.name}. Your own files stay as they are, and you
          can undo it.
        </p>
        {run && !run.endedAt && <p class="warning">Its command is still running.</p>}
        <CheckWarning checks={checks} />
        <label class="at-conflict">
          At a conflict
          <select name="prefer">
            <option value="">merge nothing</option>
            <option value="theirs">take the version of {name}</option>
            <option value="ours">keep the version of {parent.name}</option>
          </select>
        </label>
      </>
    ),
    async run(fields) {
      const prefer = (['ours', 'theirs'] as const).find((side) => side === fields?.get('prefer'))
      const { step, notices } = await json(`POST /workspaces/${parent.id}/merge`, { from: name, state, prefer })
      // Name the project, because the page spans all of them and each may have a `try-1`.
      const removal = removalOf(
        losers.map((each) => each.name),
        { project: parent.project },
      )
      const remarks = notices.map(({ message }) => printable(message))
      if (step && losers.length > 0) remarks.push(`Remove the other forks with ${render(removal, 'terminal')}`)
      return {
        text: step ? `Merged ${name} into ${parent.name}` : `${name} has nothing that ${parent.name} lacks`,
        hint: remarks.join('\n'),
        undo: step && { workspace: parent.id, step: step.step },
        changedNothing: !step,
      }
    },
  }
}
