// Tells a note that holds downloaded text from one that an agent wrote in its own words after reading the web.
import { type BytePath, nameOf } from '../../model/paths.ts'
import { type EffectRow, rowsOf } from '../../protocol/effects.ts'
import type { Tag } from '../../protocol/supervisor.ts'
import { inAgentDirectory } from '../../tree/agent-files.ts'
import { fromShown, keyOf, shownKey } from '../../tree/layout.ts'
import { type Key, same } from '../../tree/tree.ts'
import type { Workspace } from '../workspace.ts'
import { type Fresh, tablesOf } from './downloads.ts'
import { foreignHosts } from './foreign-hosts.ts'
import { isQuoted, linesIn, provenanceOf, type Text, textOf } from './provenance.ts'
import { judgeOrigin } from './verdicts.ts'

/** Programs that write what they fetch, and nothing of their own. */
const DOWNLOADERS = /^(curl|wget2?|aria2c|xh|gh|glab|ssh|scp|sftp|rsync|nc(at|\..*)?|socat|lynx|w3m|e?links)$/
/** Shorter lines, such as headings, agree by chance. */
const TELLING_LENGTH = 24

/** Whether a step put text from outside into the note at `key`. */
export function isCopied(workspace: Workspace, tag: Tag, key: Key, text: Text, fresh: Fresh): boolean {
  const { layout, state } = workspace
  const tables = tablesOf(workspace, tag, fresh)
  const rows = tables.flatMap((table) => rowsOf(table, 'ok'))
  const downloaded = downloadedIn(rows, new Set(tables.flatMap((table) => foreignHosts(workspace, tag, table))))
  if (downloaded.has(shownKey(layout, key))) return true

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

/** The files that a downloader wrote, or that were open for its output when it connected, and their later names. */
function downloadedIn(rows: EffectRow[], hosts: Set<string>): Set<BytePath> {
  const isDownload = ({ op, path, exe }: EffectRow): boolean =>
    op === 'connect' && hosts.has(path) && DOWNLOADERS.test(nameOf(exe))
  const last = rows.findLastIndex(isDownload)
  const paths = new Set<BytePath>()
  for (const [at, { op, path, to, exe }] of last < 0 ? [] : rows.entries()) {
    const isOutput = at < last || DOWNLOADERS.test(nameOf(exe)) || nameOf(exe) === 'tee'
    if ((op === 'write' || op === 'create') && isOutput) paths.add(path)
    if (op === 'rename' && to && paths.has(path)) paths.add(to)
  }
  return paths
}
