interface Placed {
  step: number
  endedAt?: string | undefined
  endedAfter?: number | undefined
}

/**
 * Steps are numbered as they start, and a step's checkpoint is made when it ends. In this order, restoring a step takes
 * back just what follows it. Steps that still run come last.
 */
export function inCheckpointOrder<T extends Placed>(steps: T[]): T[] {
  const place = ({ step, endedAt, endedAfter }: T): number =>
    endedAt ? (endedAfter === undefined ? step : endedAfter + 0.5) : Number.MAX_SAFE_INTEGER
  const time = ({ endedAt }: T): number => (endedAt ? Date.parse(endedAt) : 0)
  // Of those that end together, children end first.
  return steps.toSorted(
    (a, b) => place(a) - place(b) || time(a) - time(b) || (a.endedAt ? b.step - a.step : a.step - b.step),
  )
}

/** For sorting as text among the steps of several workspaces. */
export function placeInTime({ endedAt }: Placed): string {
  return endedAt ?? '9999'
}
