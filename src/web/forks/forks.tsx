// The Forks tab: a row for each fork of the family, and below it what the chosen fork changed.
import type { JSX } from 'preact'
import { useMemo, useState } from 'preact/hooks'
import { useKeys } from '../keyboard.ts'
import { neighbour, Rows } from '../rows.tsx'
import { type Known, useScene } from '../scene.ts'
import { Comparison } from './comparison.tsx'
import { ForkRow } from './fork-row.tsx'

const ROW = 58
const MOST_ROWS_SHOWN = 4.5

interface Props {
  /** Every workspace that shares an ancestor with the present one. At least one of them is a fork. */
  family: Known[]
  /** Changes whenever one of them may have changed. */
  version: string
}

export function Forks({ family, version }: Props): JSX.Element {
  const { workspace } = useScene()
  // Forks that were made together have one time, so each run keeps its order, with the latest run first.
  const forks = useMemo(
    () =>
      family
        .filter(({ forkedFrom }) => forkedFrom)
        .sort((a, b) => b.createdAt.localeCompare(a.createdAt) || a.id - b.id),
    [family],
  )
  const [chosenId, setChosenId] = useState(workspace.forkedFrom ? workspace.id : forks[0]?.id)
  const at = Math.max(
    0,
    forks.findIndex(({ id }) => id === chosenId),
  )
  const chosen = forks[at]
  const choose = (fork: Known | undefined): void => setChosenId(fork?.id)
  useKeys({ f: () => choose(neighbour(forks, at, 1)), F: () => choose(neighbour(forks, at, -1)) })
  return (
    <div class="forks">
      <div class="fork-list" style={{ '--height': `${Math.min(forks.length, MOST_ROWS_SHOWN) * ROW + 1}px` }}>
        <Rows<Known> label="Forks" items={forks} height={ROW} chosen={at} onChoose={choose}>
          {(fork) => <ForkRow fork={fork} version={version} />}
        </Rows>
      </div>
      {chosen && <Comparison fork={chosen} family={family} version={version} />}
    </div>
  )
}
