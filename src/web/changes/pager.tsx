// Buttons below the diff that lead to the other files. They show on a narrow screen, where the list is out of sight.
import type { JSX, TargetedMouseEvent } from 'preact'

interface Props {
  /** The index of the chosen row. */
  at: number
  total: number
  onMove(by: number): void
}

export function Pager({ at, total, onMove }: Props): JSX.Element {
  const showList = ({ currentTarget }: TargetedMouseEvent<HTMLElement>): void =>
    currentTarget.closest('.panel')?.scrollTo({ top: 0 })
  return (
    <nav class="pager" aria-label="Other files">
      <button type="button" disabled={at <= 0} onClick={() => onMove(-1)}>
        Previous
      </button>
      <button type="button" class="quiet" title="Back to the list" onClick={showList}>
        ↑ {(at + 1).toLocaleString('en')} of {total.toLocaleString('en')}
      </button>
      <button type="button" disabled={at >= total - 1} onClick={() => onMove(1)}>
        Next
      </button>
    </nav>
  )
}
