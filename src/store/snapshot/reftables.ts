// Keeps copies of the host's reftables readable. Git replaces tables whenever it moves a ref, so a copy made meanwhile
// can have a list that names a table which the copy lacks. Git could then read no ref at all in the workspace.
import { Beneath } from '../../linux/beneath.ts'
import { openFile } from '../../linux/editor.ts'
import { scanNow } from '../../linux/scan.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { CLOSED } from '../../model/metadata.ts'
import { below, child, isWithin } from '../../model/paths.ts'
import { Focus } from '../../model/scan-result.ts'
import { Draft } from '../../tree/draft.ts'
import { commonDirOf, readText } from '../../tree/git/directory.ts'
import { REFTABLE, stackAround, TABLES_LIST, tableNames } from '../../tree/git/reftable/stack.ts'
import type { FileEntry, Key, Tree } from '../../tree/tree.ts'
import { readChunks } from '../reading.ts'
import type { Store } from '../store.ts'
import type { CopiedZone } from './databases.ts'

const MOST_ATTEMPTS = 100

/** Gives `host`, with all the listed tables of the project's `gitDir`, and of each reftable of which a file was read. */
export function mendReftables(store: Store, host: Tree, zone: CopiedZone, gitDir: Key): Tree {
  const own = [gitDir, commonDirOf(gitDir)].map((key) => child(key, REFTABLE)).filter((key) => isWithin(key, zone.key))
  const read = zone.unread.flatMap(({ key }) => (key.includes(REFTABLE) && stackAround(key, [host])) || [])
  const torn = [...new Set([...own, ...read])].filter((stack) => {
    const { entries } = host.subtree(stack)
    return tableNames(readText(store, entries.get(TABLES_LIST))).some((name) => !entries.has(name))
  })
  if (torn.length === 0) return host
  const draft = new Draft(host)
  const root = new Beneath(zone.path)
  const readFile = (key: Key): FileEntry | undefined =>
    tolerate([...VANISHED, 'EACCES', 'EPERM'], () => {
      const path = below(key, zone.key)
      const seen = scanNow(root, path, new Focus(), { isClosed: zone.isClosed })
      if (seen?.type !== 'file' || seen.stamp === CLOSED) return undefined
      const fd = openFile(root, path)
      return fd === undefined ? undefined : { ...seen, ...store.writeChunks(readChunks(fd, seen.size)) }
    })
  try {
    for (const stack of torn) for (const [key, file] of missingFiles(store, host, stack, readFile)) draft.set(key, file)
  } finally {
    root.close()
  }
  return draft.finish()
}

/**
 * Reads the list again, with those of its tables that `host` lacks. Like Git, it starts over if one is gone, and gives
 * up if the list is still the same, since the host's own reftable is then damaged.
 */
function missingFiles(
  store: Store,
  host: Tree,
  stack: Key,
  readFile: (key: Key) => FileEntry | undefined,
): [Key, FileEntry | undefined][] {
  const listKey = child(stack, TABLES_LIST)
  for (let attempt = 0, previous = ''; attempt < MOST_ATTEMPTS; attempt++) {
    const list = readFile(listKey)
    const names = tableNames(readText(store, list))
    if (!list || list.content === previous || names.some((name) => /[/\0]|^\./.test(name))) break
    previous = list.content
    // The newest table is the first to be replaced.
    const missing = names.map((name) => child(stack, name)).filter((key) => !host.at(key))
    const tables = missing.reverse().map((key): [Key, FileEntry | undefined] => [key, readFile(key)])
    if (tables.every(([, file]) => file)) return [...tables, [listKey, list]]
  }
  return []
}
