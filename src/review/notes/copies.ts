// Tells a note that holds downloaded text from one that an agent wrote in its own words after reading the web.
import type { BytePath } from '../../model/paths.ts'
import { type EffectRow, PIPED, rowsOf, subjectsOf } from '../../protocol/effects.ts'
import type { Tag } from '../../protocol/supervisor.ts'
import { inAgentDirectory } from '../../tree/agent-files.ts'
import { fromShown, keyOf, shownKey } from '../../tree/layout.ts'
import { type Key, same } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { type Fresh, tablesOf } from './downloads.ts'
import { foreignHosts } from './foreign-hosts.ts'
import { isQuoted, linesIn, provenanceOf, type Text, textOf } from './provenance.ts'
import { judgeOrigin } from './verdicts.ts'

/** Programs that write what they fetch, and nothing of their own. */
const DOWNLOADERS = /\/(curl|wget2?|aria2c|xh|gh|glab|scp|sftp|rsync|lynx|w3m|e?links)$/
const SHELLS = /\/((ba|da|a|z|m?k)?sh|fish|busybox)$/
/** The shortest line that shows copying. Shorter lines, such as headings, match by chance. */
const TELLING_LENGTH = 24

/** Whether a step put text from outside into the note at `key`. */
export function isCopied(workspace: Workspace, tag: Tag, key: Key, text: Text, fresh: Fresh): boolean {
  const { layout, state } = workspace
  const tables = tablesOf(workspace, tag, fresh)
  const rows = tables.flatMap((table) => rowsOf(table, 'ok'))
  const hosts = new Set(tables.flatMap((table) => foreignHosts(workspace, tag, table)))
  const outputs = tables.flatMap((table) => subjectsOf(table, 'output'))
  if (wasDownloaded(shownKey(layout, key), rows, hosts, outputs)) return true

  const lines = linesIn(text)
  const isForeign = (path: BytePath): boolean => {
    const source = keyOf(layout, fromShown(layout, path))
    return [state.head, fresh.after].some((tree) => {
      const entry = tree?.at(source)
      if (source === key || entry?.type !== 'file' || same(entry, state.base.at(source))) return false
      const id = `download ${entry.content}`
      const isFromOutside = isQuoted(inAgentDirectory(source) ?? '')
        ? judgeOrigin(workspace, source, entry, state.base).status === 'withheld'
        : (fresh.downloads?.get(id) ?? provenanceOf(workspace, id)) !== undefined
      const theirs = new Set(isFromOutside ? linesIn(textOf(workspace, entry)) : [])
      const shared = lines.filter((line) => theirs.has(line))
      return shared.some((line) => line.length >= TELLING_LENGTH || shared.length === lines.length)
    })
  }
  return [...new Set(rows.flatMap(({ op, path }) => (op === 'read' || op === 'rename' ? path : [])))].some(isForeign)
}

/** Whether the file, under this name or an earlier one, is the output of a program that connected to one of `hosts`. */
function wasDownloaded(file: BytePath, rows: EffectRow[], hosts: Set<string>, outputs: BytePath[]): boolean {
  const downloads = rows.filter(({ op, path }) => (op === 'connect' || op === 'resolve') && hosts.has(path))
  if (downloads.length === 0) return false
  // A program that connected, or its parent, may be the agent writing its own words, unless it is a shell, which may
  // have the download in a variable. Any other writer is assumed to pass on what it is given.
  const starters = new Set(downloads.flatMap(({ pid, parent }) => [pid, parent]))
  const writes = rows.filter(({ op }) => op === 'write' || op === 'create')
  const names = new Set([file])
  for (const { op, path, to = '' } of rows.toReversed()) if (op === 'rename' && names.has(to)) names.add(path)
  const writers = writes.filter(({ path }) => names.has(path))
  const copiers = new Set(writers.flatMap(({ pid, exe }) => (starters.has(pid) && !SHELLS.test(exe) ? [] : pid)))
  for (const { op, path, pid } of rows) if (op === 'read' && copiers.has(pid)) names.add(path)
  const downloaded = [...outputs, ...writes.flatMap(({ path, exe }) => (DOWNLOADERS.test(exe) ? path : []))]
  const mayBePiped = outputs.includes(PIPED) && (writers.length === 0 || copiers.size > 0)
  return mayBePiped || downloaded.some((path) => names.has(path))
}
