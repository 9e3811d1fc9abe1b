// Keeps a damaged file of the snapshot from reaching the host through a command that appended to it, copied it or
// built from it. What such a command writes is stored like any other work, and is marked as suspect.
import { PawlError } from '../../model/errors.ts'
import { cli, cliIn, NOTHING_CHANGED, prose } from '../../model/hints.ts'
import { type BytePath, readable } from '../../model/paths.ts'
import { abridge } from '../../model/units.ts'
import { rowsOf } from '../../protocol/effects.ts'
import type { Tag } from '../../protocol/supervisor.ts'
import { completedAt, isIntact, isSharedWithHost, type LowerFile, touchedAt, unlessDamaged } from '../../store/index.ts'
import { compare, walk } from '../../tree/diff.ts'
import { keyOf, pathOf, shownKey } from '../../tree/layout.ts'
import { type Entry, type FileEntry, type Key, substance, type Tree } from '../../tree/tree.ts'
import { touchFinder, type WorkingCopy, type Workspace } from '../../workspace/index.ts'
import { type Marked, warnOfDamage } from './warnings.ts'
import { type LowerFileFinder, lowerFileFinder } from './working-files.ts'

interface Findings {
  /** The steps that have read damage, each with the path of the damaged file. Their later writes are suspect too. */
  readers: Map<Tag, BytePath>
  /** For each file of the lower layers, the change time at which it was last found intact. */
  intactAt: Map<Key, bigint>
  lowerFile: LowerFileFinder
}

interface Written {
  key: Key
  before: Entry | undefined
  after: FileEntry
}

const findings = new WeakMap<WorkingCopy, Findings>()

/**
 * Marks as suspect the files that were written from damaged ones between `before` and `after`. Call for each
 * checkpoint, before it is committed. `isOver` says that no process is left which could write later.
 */
export function traceDamage(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  before: Tree,
  after: Tree,
  isOver: boolean,
): void {
  const { layout, store } = workspace
  const written = writtenFiles(before, after)
  if (written.length === 0 && isOver) return
  const found: Findings = findings.get(workingCopy) ?? {
    readers: new Map(),
    intactAt: new Map(),
    lowerFile: lowerFileFinder(workspace, workingCopy.lowerTree),
  }
  findings.set(workingCopy, found)
  const causeIn = inspector(workspace, found, new Set(written.map((file) => file.after.size)))

  for (const { tag, table } of workingCopy.captures.backlog.effects) {
    const used = rowsOf(table, 'ok').filter(({ op }) => op === 'read' || op === 'exec' || op === 'rename')
    const moved = new Set(used.flatMap(({ op, path }) => (op === 'rename' ? path : [])))
    for (const path of found.readers.has(tag) ? [] : new Set(used.map((row) => row.path))) {
      const key = keyOf(layout, path)
      const entry = before.at(key)
      const inputs = entry?.type === 'dir' && moved.has(path) ? walk(entry.tree, key) : [[key, entry] as const]
      for (const [inner, each] of inputs) {
        const cause = causeIn(inner, each, false)
        if (cause) found.readers.set(tag, cause)
      }
    }
  }

  const touchAt = touchFinder(workingCopy.captures.backlog.touches)
  const marked = new Map<Tag | undefined, Marked[]>()
  for (const { key, before: old, after: file } of written) {
    const writers = found.readers.size > 0 ? (touchAt(pathOf(layout, key))?.tags ?? [...found.readers.keys()]) : []
    const cause = causeIn(key, old, true) ?? writers.map((tag) => found.readers.get(tag)).find(Boolean)
    // Content is not suspect if a snapshot has it too, or if a command has made it from intact files.
    if (!cause || store.externalContents.of(file.content).length > 0) store.suspects.delete(file.content)
    else {
      store.suspects.add(file.content, cause)
      const tag = touchAt(pathOf(layout, key))?.tags.at(-1)
      if (!marked.get(tag)?.push({ key, cause })) marked.set(tag, [{ key, cause }])
    }
  }
  for (const [tag, files] of marked) warnOfDamage(workspace, workingCopy, tag, files)
}

/**
 * Refuses if a file that is new in `after` was made from a damaged one. `otherwise` is added to the hint, to say how to
 * override the refusal.
 */
export function checkNoSuspects(workspace: Workspace, verb: string, before: Tree, after: Tree, otherwise = ''): void {
  const { store, layout, subject } = workspace
  if (store.suspects.isEmpty) return
  const suspects = writtenFiles(before, after).filter((file) => store.suspects.causeOf(file.after.content))
  if (suspects.length === 0) return
  const paths = suspects.map(({ key }) => readable(shownKey(layout, key)))
  const causes = new Set(suspects.map((file) => readable(store.suspects.causeOf(file.after.content) ?? '')))
  const message = prose`cannot ${verb} ${abridge(paths)}: a command made it from the snapshot's copy of ${abridge([...causes])}, which was damaged.${NOTHING_CHANGED}`
  throw new PawlError('damaged', message, {
    hint: prose`mend the snapshot with ${cli`fsck --repair`}, drop these files with ${cliIn(subject)`discard PATH`}, and make them again${otherwise}`,
    paths,
  })
}

/** Returns a function that gives the path of the damaged file that an entry is or was made from, if there is one. */
function inspector(
  workspace: Workspace,
  { intactAt, lowerFile }: Findings,
  writtenSizes: Set<number>,
): (key: Key, entry: Entry | undefined, wasRewritten: boolean) => BytePath | undefined {
  const completed = new Map<BytePath, bigint>()
  const isDamaged = (file: LowerFile, size: number, wasRewritten: boolean): boolean => {
    if (!completed.has(file.root)) completed.set(file.root, completedAt(file.root))
    const touched = touchedAt(file, completed.get(file.root) ?? 0n)
    // Corruption on the disk changes no timestamp. So a file that may have been copied is always hashed, and any other
    // file only if its change time has moved.
    const mayBeCopied = wasRewritten || writtenSizes.has(size)
    if (touched === undefined ? !mayBeCopied : intactAt.get(file.key) === touched) return false
    if (isSharedWithHost(file)) return false
    if (!isIntact(file)) return true
    if (touched !== undefined) intactAt.set(file.key, touched)
    return false
  }
  return (key, entry, wasRewritten) => {
    if (entry?.type !== 'file') return undefined
    const cause = workspace.store.suspects.causeOf(entry.content)
    // Most reads are of dependencies and Git objects. Those are hard links to the host's own files, which have just the
    // inode as their stamp, and need no check.
    if (cause || (!wasRewritten && /^\d+$/.test(entry.stamp))) return cause
    const file = unlessDamaged(() => lowerFile(key))
    const isShown = file && substance(file.entry) === entry.content
    return isShown && isDamaged(file, entry.size, wasRewritten) ? shownKey(workspace.layout, key) : undefined
  }
}

function writtenFiles(earlier: Tree, later: Tree): Written[] {
  const written: Written[] = []
  compare(earlier, later, ({ key, before, after }) => {
    const isNew = after?.type === 'file' && after.size > 0 && (!before || substance(before) !== after.content)
    if (isNew) written.push({ key, before, after })
    return after?.type === 'dir'
  })
  return written
}
