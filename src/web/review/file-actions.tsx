// The buttons that apply or revert one file or folder.

import type { JSX } from 'preact'
import { useContext, useMemo } from 'preact/hooks'
import type { Action } from '../actions/action.ts'
import { ActionButton } from '../actions/button.tsx'
import { json } from '../api.ts'
import { affectedBy, type Entry, pathsOf } from '../changes/entries.ts'
import { Consequences } from '../changes/tally.tsx'
import { Badge, Name } from '../parts.tsx'
import { ForecastContext, isStopped, narrowedTo } from '../preflight/forecast.ts'
import { PathWarnings } from '../preflight/warnings.tsx'
import { useScene } from '../scene.ts'
import { runApply } from './outcome.ts'

/** The Revert and Apply buttons for one entry. They are off until its patch has loaded and `state` is known. */
export function FileActions({ entry, state }: { entry: Entry; state: string | undefined }): JSX.Element {
  const { workspace } = useScene()
  const base = `/workspaces/${workspace.id}` as const
  const [paths, affected] = useMemo(() => [pathsOf(entry), affectedBy(entry)], [entry])
  // A directory can hold changes that have other rows, and the user has to see those before they go along.
  const alwaysAsks = entry.folder !== undefined && affected.length > entry.folder.changes.length
  const whole = useContext(ForecastContext).preflight.value
  const preflight = useMemo(() => whole && narrowedTo(whole, paths), [whole, paths])
  const hasWarning = preflight !== undefined && (isStopped(preflight) || preflight.heldBack.length > 0)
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
        {preflight && <PathWarnings preflight={preflight} />}
      </>
    ),
    run: () => runApply(workspace.id, { paths, state }),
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
      {preflight && preflight.conflicts.length > 0 && <Badge tone="bad">conflict</Badge>}
      {preflight && preflight.heldBack.length > 0 && <Badge tone="doubt">held back</Badge>}
      <ActionButton needs="mayAct" shortcut="x" isOff={!isShown} alwaysAsks={alwaysAsks} action={revert} />
      <ActionButton
        needs="mayReview"
        shortcut="a"
        isOff={!canApply}
        alwaysAsks={alwaysAsks || hasWarning}
        action={apply}
      />
    </>
  )
}
