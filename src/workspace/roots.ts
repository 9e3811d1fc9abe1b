import type { TemplateRow } from '../control/index.ts'
import type { Roots } from '../store/index.ts'
import type { Workspace } from './workspace.ts'

/** What garbage collection must keep for a workspace's present state and its working files. */
export function rootsOf({
  state,
  workingState,
}: Pick<Workspace, 'state' | 'workingState'>): Required<Pick<Roots, 'trees' | 'layers'>> {
  const { layer, disk } = workingState
  return {
    trees: [state.base.id, state.head.id, disk?.floor, disk?.shows].filter((id) => id !== undefined),
    layers: [layer, disk?.layer].filter((id) => id !== undefined),
  }
}

/** The roots of `before` that `after` no longer has. */
export function droppedRoots(before: Workspace, after: Pick<Workspace, 'state' | 'workingState'>): Roots {
  const [old, now] = [rootsOf(before), rootsOf(after)]
  return {
    trees: old.trees.filter((id) => !now.trees.includes(id)),
    layers: old.layers.filter((id) => !now.layers.includes(id)),
  }
}

/** What garbage collection must keep for a template. */
export function rootsOfTemplate({ trees, settings }: Pick<TemplateRow, 'trees' | 'settings'>): Roots {
  return { trees: [trees.base, trees.head], contents: [settings] }
}
