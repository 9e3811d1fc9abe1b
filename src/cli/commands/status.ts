import type { Command } from 'commander'
import { groupChanges, tallyOf } from '../../model/change-order.ts'
import { foldPaths } from '../../model/fold.ts'
import { count } from '../../model/units.ts'
import { type Common, withWorkspace, workspaceVerb } from '../context.ts'
import { colorsFor, print, printJson, warn } from '../output.ts'
import { tilde, workLines } from '../summary.ts'

export function status(program: Command): void {
  workspaceVerb(program, 'status', 'show what is pending, and what changed on the host').action(
    async (options: Common) => {
      const [found, url] = await withWorkspace(
        options,
        async (workspace) => [await workspace.status(), workspace.git?.url] as const,
      )
      if (options.json) return printJson(found)
      const colors = colorsFor(1)
      const pending = workLines(found, colors, 'full')
      const section = (title: string, paths: string[]): string[] =>
        paths.length > 0 ? [title, ...foldPaths(paths.map(tilde), 20).map((label) => `  ${label}`)] : []
      // A daemon of an earlier version does not send `unstored`.
      const unstored = found.unstored?.map(({ path }) => path) ?? []
      const kinds = tallyOf(groupChanges(found.changes)).flatMap(({ name, text }) => (name === 'ignored' ? [] : text))
      const drift = new Set(found.drift)
      print(
        `${colors.bold(found.workspace)}  ${tilde(found.project ?? url ?? 'no project')}  ${found.state}, at step ${found.step}`,
        pending.length === 0
          ? unstored.length > 0
            ? 'nothing pending that is stored'
            : 'nothing pending'
          : heading(found.changes.length, found.ignored) + (kinds.length > 1 ? colors.dim(` ${kinds.join(', ')}`) : ''),
        ...pending,
        ...section(colors.red('not stored:'), unstored),
        ...section(colors.red('changed on both sides:'), found.drift),
        ...section(
          url ? 'changed in the repository, as last fetched:' : 'changed on the host:',
          found.behind.filter((path) => !drift.has(path)),
        ),
      )
      warn(...found.notices)
    },
  )
}

/** Counts new ignored files apart, so that an install does not drown the number of changes to review. */
function heading(changes: number, ignored = 0): string {
  const files = count(ignored, 'new ignored file')
  if (changes === ignored) return ignored > 0 ? `only ${files} pending:` : 'pending:'
  return `${count(changes - ignored, 'change')} pending${ignored > 0 ? `, and ${files}` : ''}:`
}
