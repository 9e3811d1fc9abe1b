import { errnoOf } from '../model/errors.ts'

/** A file changed or vanished while it was being uploaded, as in a garbage collection. The push then starts over. */
export class ChangedMeanwhile extends Error {
  constructor(path: string) {
    super(`${path} changed while it was being uploaded`)
  }
}

export function isChangedMeanwhile(error: unknown): boolean {
  return error instanceof ChangedMeanwhile || errnoOf(error) === 'ENOENT'
}
