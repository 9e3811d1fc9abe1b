interface Placed {
  step: number
  endedAt?: string | undefined
  /** The highest-numbered later step that ended before this one did. */
  endedAfter?: number | undefined
}

/**
 * Sorts steps by when their checkpoints were made. That can differ from their numbers, because a step is numbered when
 * it starts and gets its checkpoint when it ends. In this order, restoring a step undoes exactly the steps that follow
 * it. Running steps come last.
 */
export function inCheckpointOrder<T extends Placed>(steps: T[]): T[] {
  const place = ({ step, endedAt, endedAfter }: T): number =>
    endedAt ? (endedAfter === undefined ? step : endedAfter + 0.5) : Number.MAX_SAFE_INTEGER
  const time = ({ endedAt }: T): number => (endedAt ? Date.parse(endedAt) : 0)
  // Among steps that end at the same time, a child comes before the step that started it.
  return steps.toSorted(
    (a, b) => place(a) - place(b) || time(a) - time(b) || (a.endedAt ? b.step - a.step : a.step - b.step),
  )
}

/** A text key that sorts the steps of several workspaces by their end time, with running steps last. */
export function placeInTime({ endedAt }: Placed): string {
  return endedAt ?? '9999'
}
