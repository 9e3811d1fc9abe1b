import { PawlError } from '../../model/errors.ts'
import { readable } from '../../model/paths.ts'
import { count, formatBytes, GiB } from '../../model/units.ts'
import { GIT, PROJECT } from '../../tree/layout.ts'
import type { Tree } from '../../tree/tree.ts'

export interface Weight {
  files: number
  bytes: number
}

export function snapshotLimits(env: NodeJS.ProcessEnv = process.env): Weight {
  return {
    files: Number(env.PAWL_MAX_SNAPSHOT_FILES) || 500_000,
    bytes: (Number(env.PAWL_MAX_SNAPSHOT_GIB) || 20) * GiB,
  }
}

export function weigh(tree: Tree, weight: Weight = { files: 0, bytes: 0 }): Weight {
  weight.files += tree.entries.size
  for (const entry of tree.entries.values()) {
    if (entry.type === 'dir') weigh(entry.tree, weight)
    else if (entry.type === 'file') weight.bytes += entry.allocated ?? entry.size
  }
  return weight
}

/** Throws if a project is over a limit, and names its biggest directories. */
export function checkWeight(shape: Tree, limits: Weight): void {
  const total = weigh(shape)
  const measure = (['files', 'bytes'] as const).find((each) => total[each] > limits[each])
  if (!measure) return
  const inProject = [...shape.subtree(PROJECT).entries].flatMap(([name, entry]) =>
    entry.type === 'dir' ? [[name, weigh(entry.tree)] as const] : [],
  )
  const directories = shape.at(GIT) ? [...inProject, ['.git', weigh(shape.subtree(GIT))] as const] : inProject
  const biggest = directories.sort(([, a], [, b]) => b[measure] - a[measure]).slice(0, 5)
  const lines = biggest.map(
    ([name, weight]) => `\n  ${readable(name)}/  ${count(weight.files, 'file')}, ${formatBytes(weight.bytes)}`,
  )
  const limit = measure === 'files' ? count(limits.files, 'file') : formatBytes(limits.bytes)
  const [example = 'DIRECTORY'] = biggest.map(([name]) => readable(name)).filter((name) => name !== '.git')
  throw new PawlError(
    'too-large',
    `the project is too large to snapshot: the limit is ${limit}. Its biggest directories:${lines.join('')}`,
    {
      hint: `leave some out in pawl.yaml, as in \`skip: [${example}]\`; commands still see them`,
    },
  )
}
