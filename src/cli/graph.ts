// Draws `pawl log --graph`: the steps of related workspaces in one timeline, with a lane for each workspace.
import { inCheckpointOrder, placeInTime } from '../model/checkpoint-order.ts'
import type { Step } from '../protocol/api.ts'
import type { Branch } from '../protocol/live.ts'
import type { Colors } from './output.ts'
import { stepTitle } from './summary.ts'

interface Row {
  branch: Branch
  at: string
  /** Absent in the row at which a workspace begins. */
  step?: Step
  /** The id of the workspace that this row forks from or merges in. */
  link?: number | undefined
}

export function graphLines(branches: Branch[], colors: Colors): string[] {
  const rows = inOrder(branches)
  const lastRow = new Map(
    rows.flatMap((row, at) => [[row.link ?? row.branch.id, at] as const, [row.branch.id, at] as const]),
  )
  const width = Math.max(...branches.map(({ name }) => name.length))
  const lanes: (number | undefined)[] = []
  const drawn = rows.map((row, at) => {
    const { branch, step, link } = row
    const other = link === undefined ? -1 : lanes.indexOf(link)
    if (!step) lanes[Math.max(0, [...lanes, undefined].indexOf(undefined, other + 1))] = branch.id
    const own = lanes.indexOf(branch.id)
    const [left, right] = other < 0 ? [own, own] : [Math.min(own, other), Math.max(own, other)]
    const goesOn = (id: number | undefined): boolean => id !== undefined && (lastRow.get(id) ?? 0) > at
    const cells = lanes.map((id, lane) => {
      const joint = other < own ? (goesOn(id) ? '├' : '╰') : goesOn(id) ? '┤' : '╯'
      const isCrossed = lane > left && lane < right
      const plain = id === undefined ? (isCrossed ? '─' : ' ') : isCrossed ? '┼' : '│'
      return (
        (lane === own ? mark(row, colors) : lane === other ? joint : plain) + (lane >= left && lane < right ? '─' : ' ')
      )
    })
    for (const [lane, id] of lanes.entries()) if (!goesOn(id)) lanes[lane] = undefined
    return { cells, text: `${colors.cyan(branch.name.padEnd(width))}  ${words(row, branches, colors)}` }
  })
  return drawn.map(({ cells, text }) => `${cells.join('')}${'  '.repeat(lanes.length - cells.length)} ${text}`)
}

/** Sorts the rows by time. A fork starts right after the step that it was made from, even if it was made later. */
function inOrder(branches: Branch[]): Row[] {
  const rows = branches
    .flatMap((branch): Row[] =>
      inCheckpointOrder(branch.steps).map((step) => ({ branch, at: placeInTime(step), step, link: step.merged?.id })),
    )
    .sort((a, b) => (a.at < b.at ? -1 : a.at > b.at ? 1 : 0))
  for (const branch of branches) {
    const { id, step = 0 } = branch.forkedFrom ?? {}
    const source = rows.findLastIndex(
      (row) =>
        (row.branch.id === id && (!row.step || row.step.step === step)) ||
        (!row.step && row.link === id && row.branch.forkedFrom?.step === step),
    )
    const later = rows.findIndex((row) => row.at >= branch.createdAt)
    const place = id !== undefined && source >= 0 ? source + 1 : later < 0 ? rows.length : later
    rows.splice(place, 0, { branch, at: branch.createdAt, link: id })
  }
  return rows
}

function mark({ step }: Row, colors: Colors): string {
  if (!step) return '○'
  if (['merge', 'apply', 'commit'].includes(step.kind)) return colors.yellow('◆')
  if (step.cutOff || step.exitCode) return colors.red('✗')
  return step.exitCode === 0 && step.kind === 'run' ? colors.green('✓') : '•'
}

function words({ branch, step }: Row, branches: Branch[], colors: Colors): string {
  const { forkedFrom, id } = branch
  if (!step) return colors.dim(forkedFrom ? `forked from ${forkedFrom.name} at ${forkedFrom.step}` : 'start')
  const takers = branches.filter(({ steps }) =>
    steps.some(({ merged, undone }) => !undone && merged?.id === id && merged.step === step.step),
  )
  return (
    stepTitle(step, colors, 60) +
    (takers.length > 0 ? colors.yellow(`  kept in ${takers.map(({ name }) => name).join(', ')}`) : '')
  )
}
