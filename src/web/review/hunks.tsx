// What the Review tab adds to a file's patch: buttons for each hunk, and links to the steps that made it.

import type { ComponentChildren, JSX } from 'preact'
import { useContext, useMemo } from 'preact/hooks'
import type { Action } from '../actions/action.ts'
import { ActionButton } from '../actions/button.tsx'
import { json } from '../api.ts'
import { type Entry, pathsOf } from '../changes/entries.ts'
import type { Hunk } from '../changes/lines.ts'
import type { PatchSlots } from '../changes/patch.tsx'
import { LineText } from '../code/text.tsx'
import { Name } from '../parts.tsx'
import { ForecastContext, isStopped, narrowedTo } from '../preflight/forecast.ts'
import { PathWarnings } from '../preflight/warnings.tsx'
import { useScene } from '../scene.ts'
import { FileOrigins, HunkOrigins, isInGit, useBlames } from './origins.tsx'
import { runApply } from './outcome.ts'

const QUOTED = { lines: 12, letters: 200 }

interface HunkSlots {
  abovePatch(entry: Entry): ComponentChildren
  /** `shown` is the workspace state that the patch shows. */
  hunkActions(entry: Entry, shown: string | undefined): PatchSlots['hunkActions']
}

export function useHunks(state: string): HunkSlots {
  const blames = useBlames(state)
  // Other changes go whole, with the buttons above the patch. Blame finds no hunks in a link or in a database's files.
  const isDivisible = (entry: Entry): boolean =>
    entry.change?.kind === 'modified' && blames.of(entry).value?.hunks.length !== 0
  return {
    abovePatch: (entry) => !isInGit(entry) && <FileOrigins entry={entry} blames={blames} />,
    hunkActions: (entry, shown) => (hunk, isCurrent) =>
      !isInGit(entry) && (
        <>
          <HunkOrigins entry={entry} blames={blames} header={hunk.header} state={shown} isCurrent={isCurrent} />
          {isDivisible(entry) && shown && <HunkButtons entry={entry} hunk={hunk} state={shown} isCurrent={isCurrent} />}
        </>
      ),
  }
}

interface Props {
  entry: Entry
  hunk: Hunk
  state: string
  isCurrent: boolean
}

function HunkButtons({ entry, hunk, state, isCurrent }: Props): JSX.Element {
  const { workspace } = useScene()
  const paths = useMemo(() => pathsOf(entry), [entry])
  const whole = useContext(ForecastContext).preflight.value
  const preflight = useMemo(() => whole && narrowedTo(whole, paths), [whole, paths])
  const hasWarning = preflight !== undefined && (isStopped(preflight) || preflight.heldBack.length > 0)
  const { path, change } = entry
  const asked = { paths, state, hunks: [{ path, pathBase64: change?.pathBase64, header: hunk.header }] }
  const what = `the hunk at line ${firstLineOf(hunk)} of ${path}`
  const common = { seen: `${entry.key} ${hunk.header} ${state}`, workspace: workspace.id }
  const apply: Action = {
    ...common,
    label: 'Apply hunk',
    title: `Apply ${what}`,
    details: (
      <>
        <Quote hunk={hunk} />
        <p>
          It is written to <Name of={workspace.project ?? ''} />, and the rest of the file stays pending. You can undo
          that.
        </p>
        {preflight && <PathWarnings preflight={preflight} />}
      </>
    ),
    async run() {
      const outcome = await runApply(workspace.id, asked)
      return outcome.undo ? { ...outcome, text: `Applied ${what}` } : outcome
    },
  }
  const revert: Action = {
    ...common,
    label: 'Revert hunk',
    title: `Revert ${what}`,
    details: (
      <>
        <Quote hunk={hunk} />
        <p>It is dropped from the workspace, and the rest of the file stays pending. You can undo that.</p>
      </>
    ),
    async run() {
      const { step, notices } = await json(`POST /workspaces/${workspace.id}/discard`, asked)
      return {
        text: step ? `Reverted ${what}` : 'Nothing was reverted',
        hint: notices.map(({ message }) => message).join('\n'),
        undo: step && { workspace: workspace.id, step: step.step },
        changedNothing: !step,
      }
    },
  }
  return (
    <>
      <ActionButton needs="mayAct" shortcut={isCurrent ? 'H' : undefined} action={revert} />
      <ActionButton
        needs="mayReview"
        shortcut={isCurrent ? 'h' : undefined}
        isOff={workspace.project === null || path.startsWith('/')}
        alwaysAsks={hasWarning}
        action={apply}
      />
    </>
  )
}

/** The number of the first line that a hunk changes, in the new file if it is there. */
function firstLineOf({ lines }: Hunk): number | undefined {
  const at = lines.findIndex(({ kind }) => kind !== 'same')
  return lines.slice(at).find(({ after }) => after !== undefined)?.after ?? lines[at]?.before
}

/** The changed lines, for a dialog. A key may act on a hunk that has been scrolled out of view. */
function Quote({ hunk }: { hunk: Hunk }): JSX.Element {
  const changed = hunk.lines.filter(({ kind }) => kind !== 'same')
  return (
    <div class="hunk-quote">
      {changed.slice(0, QUOTED.lines).map(({ kind, text, before, after }) => (
        <div key={`${before} ${after}`} class={`line ${kind}`}>
          <span class="text">
            <LineText text={text.slice(0, QUOTED.letters).replace(/[\ud800-\udbff]$/, '')} />
            {text.length > QUOTED.letters && '…'}
          </span>
        </div>
      ))}
      {changed.length > QUOTED.lines && <p class="muted small">and {changed.length - QUOTED.lines} more</p>}
    </div>
  )
}
