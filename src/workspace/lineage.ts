// Which work a workspace has from which others, and so where two of them last agreed.
import type { Point } from '../evidence/events.ts'
import { only } from '../evidence/log.ts'
import type { Checkpoint } from './checkpoints.ts'
import type { Workspace } from './workspace.ts'

/** For each workspace whose work a checkpoint holds, the latest checkpoint of it. Its own is among them. */
export function lineageOf({ id, log }: Workspace, { step, ended: { at, base, head } }: Checkpoint): Point[] {
  return [
    ...ancestry({ log }, step).filter(({ workspace }) => workspace !== id),
    { workspace: id, step, at, base, head },
  ]
}

/** The latest checkpoint that both `ours`, as it is now, and `theirs` have. */
export function commonPoint(ours: Workspace, theirs: Point[]): Point | undefined {
  const known = new Map(ancestry(ours).map((point) => [point.workspace, point]))
  const shared = theirs.flatMap((point) => {
    if (point.workspace === ours.id) return point
    const own = known.get(point.workspace)
    return !own ? [] : own.step < point.step ? own : point
  })
  return shared.reduce<Point | undefined>((best, point) => (best && best.at > point.at ? best : point), undefined)
}

function ancestry({ log }: Pick<Workspace, 'log'>, upTo?: number): Point[] {
  const latest = new Map<number, Point>()
  for (const { points } of [...only(log.ofStep(0), 'joined'), ...log.standing('joined', upTo)])
    for (const point of points)
      if (point.step >= (latest.get(point.workspace)?.step ?? 0)) latest.set(point.workspace, point)
  return [...latest.values()]
}
