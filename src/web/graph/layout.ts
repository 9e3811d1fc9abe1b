// Lays out the steps of related workspaces as rows, newest first, with a lane for each workspace.
import { inCheckpointOrder, placeInTime } from '../../model/checkpoint-order.ts'
import type { WorkspaceInfo } from '../../protocol/api.ts'
import type { Outline } from '../../protocol/record.ts'

const MOST_BRANCHES = 16

export interface Branch {
  info: WorkspaceInfo
  steps: Outline[]
}

export interface GraphRow {
  /** `WORKSPACE:STEP`. */
  key: string
  info: WorkspaceInfo
  /** Absent where the workspace begins. */
  step: Outline | undefined
  lane: number
}

export interface Point {
  lane: number
  row: number
}

/** A line that runs up `lane`. A fork's line bends into the lane at the bottom, and a merge's out of it at the top. */
export interface Line {
  lane: number
  from: Point
  to: Point
}

/**
 * Returns the workspaces to draw, oldest first: the chosen one, its ancestors, and the newest of the others that share
 * an ancestor with it.
 */
export function familyOf<T extends WorkspaceInfo>(chosen: T, all: T[], most = MOST_BRANCHES): T[] {
  const parents = new Map(all.map(({ id, forkedFrom }) => [id, forkedFrom?.id]))
  const line = (id: number | undefined): number[] => (id === undefined ? [] : [id, ...line(parents.get(id))])
  const own = line(chosen.id)
  const kin = all.filter(({ id }) => line(id).at(-1) === own.at(-1))
  const nearness = ({ id }: T): number => (own.includes(id) ? Number.MAX_SAFE_INTEGER - own.indexOf(id) : id)
  return kin
    .sort((a, b) => nearness(b) - nearness(a))
    .slice(0, most)
    .sort((a, b) => a.id - b.id)
}

export function layOut(branches: Branch[]): { rows: GraphRow[]; lines: Line[]; lanes: number } {
  const timed = branches.flatMap(({ info, steps }) => {
    // Keep each workspace's times in order: a clock may have gone back, and imported steps predate their workspace.
    let at = (steps[0]?.startedAt ?? '') < info.createdAt && steps[0] ? steps[0].startedAt : info.createdAt
    return [undefined, ...inCheckpointOrder(steps)].map((step) => {
      if (step && placeInTime(step) > at) at = placeInTime(step)
      return { at, key: `${info.id}:${step?.step ?? 0}`, info, step, lane: 0 }
    })
  })
  const rows: GraphRow[] = timed.sort((a, b) => (a.at < b.at ? -1 : a.at > b.at ? 1 : 0)).reverse()
  const positions = new Map(rows.map(({ key }, row) => [key, row]))
  const rowOf = (source: { id: number; step: number } | undefined): number | undefined =>
    positions.get(`${source?.id}:${source?.step}`)
  const merges = rows.flatMap(({ step }, row) => (step?.merged && !step.undone ? { row, source: step.merged } : []))

  const taken: [top: number, foot: number][][] = []
  const lanes = new Map<number, number>()
  const spans = branches.map(({ info: { id, forkedFrom } }) => {
    const last = rows.findIndex(({ info }) => info.id === id)
    const top = Math.min(last, ...merges.flatMap(({ row, source }) => (source.id === id ? row : [])))
    const foot = rowOf(forkedFrom) ?? rowOf({ id, step: 0 }) ?? 0
    const free = taken.findIndex((used) => used.every(([above, below]) => below < top || above > foot))
    const lane = free < 0 ? taken.push([]) - 1 : free
    taken[lane]?.push([top, foot])
    lanes.set(id, lane)
    return { lane, foot, last }
  })
  for (const row of rows) row.lane = lanes.get(row.info.id) ?? 0
  const pointAt = (row: number): Point => ({ row, lane: rows[row]?.lane ?? 0 })
  const lines = [
    ...spans.map(({ lane, foot, last }) => ({ lane, from: pointAt(foot), to: pointAt(last) })),
    ...merges.flatMap(({ row, source }) => {
      const from = rowOf(source)
      return from === undefined ? [] : { lane: pointAt(from).lane, from: pointAt(from), to: pointAt(row) }
    }),
  ]
  return { rows, lines, lanes: taken.length }
}
