// Marks closed files in the Git index, so that Git does not take them for changed or deleted.

import { type BytePath, child, isWithin, nameOf } from '../model/paths.ts'
import { type Gate, isClosed } from '../model/rules.ts'
import { Draft } from '../tree/draft.ts'
import { markClosed } from '../tree/git/closed-entries.ts'
import type { Tree } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'
import { gateAt, gatesOf } from './gates.ts'

/**
 * For each workspace, the last index that was found to be marked correctly, and the gates that it was checked against.
 */
const checked = new WeakMap<Workspace, { content: string; gates: Gate[] }>()

/** Returns `head` with an index in which Git leaves the closed files alone, or `head` itself if it has one already. */
export function withClosedMarked(workspace: Workspace, head: Tree): Tree {
  const { store, layout, workingState } = workspace
  const key = child(layout.gitDir, 'index')
  const [file, last, all] = [head.at(key), checked.get(workspace), gatesOf(workspace)]
  if (file?.type !== 'file' || (last?.content === file.content && last.gates === all)) return head
  // A guest lacks the `skip:` directories. Git would take their files for deleted, and commit that.
  const absent = (workspace.engine.usesHostSystem ? [] : layout.skipped).map((path): Gate => ({ path, rule: 'hide' }))
  const gates = [...absent, ...all.filter(({ path }) => isWithin(path, layout.project))]
  // Closed files are seldom tracked, and searching the index for their names is far quicker than parsing it. Index
  // version 4 compresses names, so it is always parsed.
  const bytes = store.read(file)
  const isNamed = ({ path, rule }: Gate): boolean =>
    isClosed(rule) &&
    (path === layout.project || ['\0', '/'].some((end) => bytes.includes(nameOf(path) + end, 0, 'latin1')))
  const isClosedPath = (path: BytePath): boolean => isClosed(gateAt(gates, child(layout.project, path))?.rule)
  const marked =
    workingState.indexMarked || bytes[7] === 4 || gates.some(isNamed) ? markClosed(store, file, isClosedPath) : file
  if (marked !== file) return new Draft(head).set(key, marked).finish()
  checked.set(workspace, { content: file.content, gates: all })
  return head
}
