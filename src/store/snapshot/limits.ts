import { PawlError } from '../../model/errors.ts'
import { readable, segments } from '../../model/paths.ts'
import { count, formatBytes, GiB } from '../../model/units.ts'
import { walk } from '../../tree/diff.ts'
import { PROJECT } from '../../tree/layout.ts'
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

/** Refuses a project that is over a limit, naming where its weight lies. */
export function checkWeight(shape: Tree, limits: Weight): void {
  const total: Weight = { files: 0, bytes: 0 }
  const directories = new Map<string, Weight>()
  for (const [key, entry] of walk(shape)) {
    const [zone, top = '', deeper] = segments(key)
    const name = zone !== PROJECT ? '.git' : deeper ? top : '.'
    const directory = directories.get(name) ?? { files: 0, bytes: 0 }
    directories.set(name, directory)
    for (const weight of [total, directory]) {
      weight.files++
      if (entry.type === 'file') weight.bytes += entry.allocated ?? entry.size
    }
  }
  const measure = (['files', 'bytes'] as const).find((each) => total[each] > limits[each])
  if (!measure) return
  const biggest = [...directories].sort(([, a], [, b]) => b[measure] - a[measure]).slice(0, 5)
  const lines = biggest.map(
    ([name, weight]) => `\n  ${readable(name)}/  ${count(weight.files, 'file')}, ${formatBytes(weight.bytes)}`,
  )
  const limit = measure === 'files' ? count(limits.files, 'file') : formatBytes(limits.bytes)
  const [example = 'DIRECTORY'] = biggest
    .map(([name]) => readable(name))
    .filter((name) => !['.', '.git'].includes(name))
  throw new PawlError(
    'too-large',
    `the project is too large to snapshot: the limit is ${limit}. Its biggest directories:${lines.join('')}`,
    {
      hint: `leave some out in pawl.yaml, as in \`skip: [${example}]\`; commands still see them`,
    },
  )
}
