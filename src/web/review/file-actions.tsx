// The buttons that apply or revert one file or folder.

import type { JSX } from 'preact'
import { useMemo } from 'preact/hooks'
import type { Action } from '../actions/action.ts'
import { ActionButton } from '../actions/button.tsx'
import { json } from '../api.ts'
import { affectedBy, type Entry, pathsOf } from '../changes/entries.ts'
import { Consequences } from '../changes/tally.tsx'
import { Name } from '../parts.tsx'
import { useScene } from '../scene.ts'
import { outcomeOf } from './outcome.ts'

/** The Revert and Apply buttons for one entry. They are off until its patch has loaded and `state` is known. */
export function FileActions({ entry, state }: { entry: Entry; state: string | undefined }): JSX.Element {
  const { workspace } = useScene()
  const base = `/workspaces/${workspace.id}` as const
  const [paths, affected] = useMemo(() => [pathsOf(entry), affectedBy(entry)], [entry])
  // A directory can hold changes that have other rows, and the user has to see those before they go along.
  const alwaysAsks = entry.folder !== undefined && affected.length > entry.folder.changes.length
  const isShown = state !== undefined
  const canApply = isShown && workspace.project !== null && !entry.path.startsWith('/')
  const seen = `${entry.key} ${state}`
  const apply: Action = {
    label: 'Apply',
    title: `Apply ${entry.path}`,
    seen,
    workspace: workspace.id,
    details: (
      <>
        <p>
          {entry.folder
            ? 'Every change in it is written to'
            : entry.change?.kind === 'deleted'
              ? 'It is deleted from'
              : 'It is written to'}{' '}
          <Name of={workspace.project ?? ''} />. You can undo that.
        </p>
        {entry.folder && <Consequences changes={affected} deletes="deleted" from="your project" />}
      </>
    ),
    run: async () => outcomeOf(workspace.id, await json(`POST ${base}/apply`, { paths, state })),
  }
  const revert: Action = {
    label: 'Revert',
    title: `Revert ${entry.path}`,
    seen,
    workspace: workspace.id,
    details: (
      <>
        <p>{entry.folder ? 'Every change in it' : "The workspace's change to it"} is dropped. You can undo that.</p>
        <Consequences changes={affected} deletes="added" from="the workspace" />
      </>
    ),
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
      <ActionButton needs="mayAct" shortcut="x" isOff={!isShown} alwaysAsks={alwaysAsks} action={revert} />
      <ActionButton needs="mayReview" shortcut="a" isOff={!canApply} alwaysAsks={alwaysAsks} action={apply} />
    </>
  )
}
