import type { Tree } from '../tree/tree.ts'

/** A checkpoint. What is pending is the difference between its two trees. */
export interface State {
  /** In the project, the merge base with the host. Outside it, what the host had at the paths that were written. */
  base: Tree
  head: Tree
}
