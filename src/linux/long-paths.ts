// Reaches files whose paths are too long for a system call, which takes fewer than 4096 bytes.
import { type BytePath, below } from '../model/paths.ts'
import { Beneath } from './beneath.ts'

const PATH_MAX = 4096

/** Runs `action` with a short enough name for the absolute `path`. That name is valid only until `action` returns. */
export function withShortPath<T>(path: BytePath, action: (short: BytePath) => T): T {
  return path.length < PATH_MAX ? action(path) : Beneath.with('/', (root) => action(root.at(below(path, '/'))))
}
