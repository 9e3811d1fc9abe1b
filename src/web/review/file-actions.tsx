// The buttons that apply or revert one file or folder.

import type { JSX } from 'preact'
import type { Action } from '../actions/action.ts'
import { ActionButton } from '../actions/button.tsx'
import { json } from '../api.ts'
import { type Entry, pathsOf } from '../changes/entries.ts'
import { Name } from '../parts.tsx'
import { useScene } from '../scene.ts'
import { outcomeOf } from './outcome.ts'

/** The Revert and Apply buttons for one entry. They are off until its patch has loaded and `state` is known. */
export function FileActions({ entry, state }: { entry: Entry; state: string | undefined }): JSX.Element {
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
