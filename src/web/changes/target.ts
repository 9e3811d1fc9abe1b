import type { Change } from '../../protocol/api.ts'
import type { Line } from './lines.ts'

/** A line to go to in the list of changes. Each new object is gone to once. */
export interface Target {
  change: Change
  /** Without it, only the file is chosen. */
  isLine?(line: Line): boolean
}
