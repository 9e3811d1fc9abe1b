// The kernel takes a path of less than 4096 bytes, although files can lie deeper than that.
import { type BytePath, below } from '../model/paths.ts'
import { Beneath } from './beneath.ts'

const PATH_MAX = 4096

/** Runs `action` with a name for the absolute `path` that any system call takes. That name is good only meanwhile. */
export function withShortPath<T>(path: BytePath, action: (short: BytePath) => T): T {
  return path.length < PATH_MAX ? action(path) : Beneath.with('/', (root) => action(root.at(below(path, '/'))))
}
