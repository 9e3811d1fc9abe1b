// Sums up changes: how many there are of each kind, and which files an action deletes.
import type { JSX } from 'preact'
import { useMemo } from 'preact/hooks'
import { type Group, groupChanges, type Kind, ROWS_PER_KIND, tallyOf } from '../../model/change-order.ts'
import { foldPaths } from '../../model/fold.ts'
import { count } from '../../model/units.ts'
import type { Change } from '../../protocol/api.ts'
import { Name } from '../parts.tsx'

/** A longer list of deletions scrolls, so the keyboard has to reach it. */
const LINES_IN_VIEW = 8
/** Files that share no directory cannot be folded, and are named one by one up to here. */
const MOST_LINES = 1000

export function Tally({ groups }: { groups: Group<Change>[] }): JSX.Element {
  return (
    <ul class="tally" aria-label="Changes by kind">
      {tallyOf(groups).map(({ name, text }) => (
        <li key={name} class={name}>
          {text}
        </li>
      ))}
    </ul>
  )
}

interface Props {
  changes: Change[]
  /** The kind of change for which the action deletes a file: `deleted` to apply changes, `added` to take them back. */
  deletes: Extract<Kind, 'deleted' | 'added'>
  /** Where the files are deleted, such as "your project". */
  from?: string
}

/** For a dialog: counts the changes that an action affects, and names the files that it deletes. */
export function Consequences({ changes, deletes, from }: Props): JSX.Element {
  const groups = useMemo(() => groupChanges(changes), [changes])
  const paths = useMemo(
    () => changes.filter(({ kind }) => kind === deletes).map(({ path }) => path),
    [changes, deletes],
  )
  const labels = useMemo(() => foldPaths(paths, ROWS_PER_KIND, MOST_LINES), [paths])
  return (
    <>
      {changes.length > 1 && deletes === 'added' && <p>These changes are taken back:</p>}
      {changes.length > 1 && <Tally groups={groups} />}
      {paths.length > 0 && (
        <div class="deletions">
          <strong>
            This deletes {count(paths.length, 'file')}
            {from && ` from ${from}`}:
          </strong>
          <ul aria-label="Files to delete" tabIndex={labels.length > LINES_IN_VIEW ? 0 : undefined}>
            {labels.map((label) => (
              <li key={label}>
                <Name of={label} />
              </li>
            ))}
          </ul>
        </div>
      )}
    </>
  )
}
