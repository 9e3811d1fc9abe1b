// Draws the history graph: the steps of related workspaces, with their forks and merges.
import type { JSX } from 'preact'
import { useMemo, useState } from 'preact/hooks'
import { printable } from '../../model/text.ts'
import { count } from '../../model/units.ts'
import type { StepFiles } from '../../protocol/api.ts'
import { useKeys } from '../keyboard.ts'
import { Badge, Empty, Filter, titleOf, toneOf } from '../parts.tsx'
import { neighbour, Rows } from '../rows.tsx'
import { useScene } from '../scene.ts'
import { useFiltered } from './filter.ts'
import { type Branch, type GraphRow, type Line, layOut, type Point } from './layout.ts'

const [ROW, LANE, MARGIN, COLOURS] = [34, 16, 18, 5]
const KEPT_KINDS = ['apply', 'commit', 'merge']

export function Graph({ branches, chosen }: { branches: Branch[]; chosen: string | undefined }): JSX.Element {
  const { go, workspace } = useScene()
  const [filter, setFilter] = useState('')
  const graph = useMemo(() => layOut(branches), [branches])
  const { rows, files, isSearching, error } = useFiltered(branches, graph.rows, filter)
  const at = useMemo(() => rows.findIndex(({ key }) => key === chosen), [rows, chosen])
  const choose = (row: GraphRow | undefined): void =>
    row && go({ step: row.key, tab: 'step', file: files?.get(row.key)?.path })
  useKeys({ j: () => choose(neighbour(rows, at, 1)), k: () => choose(neighbour(rows, at, -1)) })
  const width = 2 * MARGIN + (graph.lanes - 1) * LANE
  const backdrop = (first: number, end: number): JSX.Element => (
    <svg
      class="lanes"
      aria-hidden="true"
      style={{ top: `${first * ROW}px` }}
      width={width}
      height={(end - first) * ROW}
    >
      {!filter &&
        graph.lines.map((line) => (
          <path key={line} class={`lane-${line.lane % COLOURS}`} d={pathOf(line, first, end)} />
        ))}
      {rows.slice(first, end).map((row, index) => (
        <Node key={row.key} row={row} y={(index + 0.5) * ROW} />
      ))}
    </svg>
  )
  return (
    <section class="graph" aria-label="History">
      <header>
        <h2>History</h2>
        <span class="muted">{count(graph.rows.length - branches.length, 'step')}</span>
        <Filter label="Filter steps" value={filter} onChange={setFilter} />
      </header>
      {error && <p class="warning">Cannot search by file: {printable(error.message)}</p>}
      {filter && rows.length === 0 && !isSearching && (
        <Empty title="No step matches">The filter looks at commands, prompts, names and changed files.</Empty>
      )}
      <Rows<GraphRow> label="Steps" items={rows} height={ROW} chosen={at} onChoose={choose} backdrop={backdrop}>
        {(row) => (
          <div
            class={`step-row${row.info.id === workspace.id ? '' : ' other'}`}
            style={{ paddingLeft: `${width - 4}px` }}
          >
            <Words row={row} found={files?.get(row.key)} />
          </div>
        )}
      </Rows>
    </section>
  )
}

function Words({ row: { step, info, lane }, found }: { row: GraphRow; found: StepFiles | undefined }): JSX.Element {
  const { forkedFrom } = info
  if (!step)
    return (
      <>
        <span class={`branch lane-${lane % COLOURS}`}>{info.name}</span>
        <span class="muted grow">{forkedFrom ? `forked from ${forkedFrom.name} at ${forkedFrom.step}` : 'starts'}</span>
      </>
    )
  const role = step.agent ? 'session' : step.check ? 'check' : step.terminal ? 'terminal' : step.service && 'service'
  return (
    <>
      {forkedFrom && <span class={`branch fork-tag lane-${lane % COLOURS}`}>{info.name}</span>}
      <span class="number">{step.step}</span>
      <span class={`title grow${step.undone ? ' undone' : ''}${step.parent && step.kind !== 'prompt' ? ' child' : ''}`}>
        {titleOf(step)}
      </span>
      {found && !titleOf(step).includes(found.path) && (
        <span class="found muted small" title={printable(found.path)}>
          {printable(found.path.slice(found.path.lastIndexOf('/') + 1))}
          {found.count > 1 && ` +${found.count - 1}`}
        </span>
      )}
      {step.names.map((name) => (
        <span key={name} class="tag">
          {printable(name)}
        </span>
      ))}
      {step.kind === 'prompt' && <Badge>prompt</Badge>}
      {role && <Badge>{role}</Badge>}
      {toneOf(step) === 'bad' && <Badge tone="bad">{step.cutOff ?? `exit ${step.exitCode}`}</Badge>}
      {step.changeCount && (
        <span class="muted small" title={`${count(step.changeCount, 'file')} changed`}>
          ±{step.changeCount.toLocaleString('en')}
        </span>
      )}
    </>
  )
}

function Node({ row: { step, lane }, y }: { row: GraphRow; y: number }): JSX.Element {
  const x = MARGIN + lane * LANE
  const colour = `lane-${lane % COLOURS}`
  if (step && KEPT_KINDS.includes(step.kind)) return <path class={`node ${colour}`} d={`M${x} ${y - 7}l7 7-7 7-7-7z`} />
  return <circle class={`node ${colour} ${step ? toneOf(step) : 'start'}`} cx={x} cy={y} r={step?.parent ? 4 : 5.5} />
}

/**
 * Returns the SVG path of a line for the rows from `first` to `end`. An end that is out of sight is clamped to just
 * beyond those rows.
 */
function pathOf({ lane, from, to }: Line, first: number, end: number): string {
  const y = (row: number): number => (Math.max(first - 3, Math.min(end + 3, row)) - first + 0.5) * ROW
  const x = (at: Pick<Point, 'lane'>): number => MARGIN + at.lane * LANE
  const own = x({ lane })
  const [foot, top] = [y(from.row), y(to.row)]
  const bend = (fromX: number, fromY: number, toX: number): string =>
    `C${fromX} ${fromY - ROW / 2} ${toX} ${fromY - ROW / 2} ${toX} ${fromY - ROW}`
  if (foot <= top) return ''
  const start = from.lane === lane ? '' : bend(x(from), foot, own)
  return `M${x(from)} ${foot}${start}${to.lane === lane ? `V${top}` : `V${top + ROW}${bend(own, top + ROW, x(to))}`}`
}
