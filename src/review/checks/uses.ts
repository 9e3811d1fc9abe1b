// Sorts what the tracer recorded by how each path was used.
import type { BytePath } from '../../model/paths.ts'
import { type EffectTable, rowsOf, subjectsOf } from '../../protocol/effects.ts'
import { isInGit } from '../../tree/git/directory.ts'
import { fromShown, keyOf, type Layout } from '../../tree/layout.ts'
import type { Key } from '../../tree/tree.ts'

export type Uses = Record<'read' | 'listed' | 'looked' | 'written', Set<Key>>

export function usesIn(layout: Layout, tables: EffectTable[]): Uses {
  const toKey = (shown: BytePath): Key => keyOf(layout, fromShown(layout, shown))
  const uses: Uses = { read: new Set(), listed: new Set(), looked: new Set(), written: new Set() }
  for (const table of tables) {
    // A test runner that walks the whole tree passes through `.git`, and depends on nothing there.
    for (const key of subjectsOf(table, 'look').map(toKey)) if (!isInGit(key)) uses.looked.add(key)
    for (const { op, path, to, outcome, exe } of rowsOf(table)) {
      if (op === 'connect' || op === 'resolve') continue
      const key = toKey(path)
      if (op === 'attr' || (op === 'list' && isInGit(`${key}/`) && !exe.endsWith('/git'))) continue
      const use = op === 'list' ? 'listed' : op === 'read' || op === 'exec' || outcome !== 'ok' ? 'read' : 'written'
      for (const each of to ? [key, toKey(to)] : [key]) uses[use].add(each)
    }
  }
  return uses
}
