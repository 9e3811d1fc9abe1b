// The table that ends `pawl run --forks`, and the commands to type next.

import type { Workspace } from '../../client/workspace.ts'
import { bare, cliIn, type Prose } from '../../model/hints.ts'
import { abridge, formatSeconds } from '../../model/units.ts'
import { render } from '../../model/wording.ts'
import type { Step } from '../../protocol/api.ts'
import { formatSize, removalOf } from '../../protocol/forks.ts'
import type { CheckInfo } from '../../protocol/handoff.ts'
import { subjectFor } from '../context.ts'
import { colorsFor, print, say, table, warn } from '../output.ts'

/** How one attempt ended. This is also its JSON. */
export interface Result {
  workspace: string
  exitCode: number
  /** The command exited with 0, and so did the check if there is one. */
  passed: boolean
  /** The command's step. Absent if it never started. */
  step?: number
  cutOff?: Step['cutOff']
  seconds?: number
  check?: CheckInfo['status'] | undefined
  changedTests?: string[] | undefined
  files?: number
  insertions?: number
  deletions?: number
  /** Why pawl could not finish the attempt. */
  error?: string
}

const CHECK_WORDS = { fresh: 'passed', failed: 'failed', stale: 'stale' }

export function printResults(
  parent: Workspace,
  results: Result[],
  { check, quiet }: { check?: string | undefined; quiet?: boolean | undefined },
): void {
  const colors = colorsFor(1)
  const rows = results.map((result) => {
    const { workspace, step, exitCode, cutOff, seconds, files, insertions = 0, deletions = 0 } = result
    return [
      workspace,
      step === undefined ? 'not run' : cutOff ? `${exitCode} (${cutOff})` : String(exitCode),
      result.check ? CHECK_WORDS[result.check] : check === undefined ? '-' : 'not run',
      files === undefined ? '-' : formatSize({ files, insertions, deletions }),
      seconds === undefined ? '-' : formatSeconds(seconds),
    ]
  })
  const [headings = '', ...lines] = table([['FORK', 'EXIT', 'CHECK', 'CHANGES', 'TIME'], ...rows])
  if (!quiet) say('')
  print(headings, ...lines.map((line, at) => (results[at]?.passed ? colors.green : colors.red)(line)))
  for (const { workspace, changedTests } of results)
    if (changedTests) warn({ message: `${workspace} changed tests that the check read: ${abridge(changedTests)}` })
  if (!quiet) say('', ...nextCommands(parent, results))
}

/**
 * Picks the attempt to suggest: the smallest change that passed. An attempt that changed nothing, or that changed the
 * tests, may have passed for that very reason, and so comes last.
 */
function suggested(results: Result[]): Result | undefined {
  const doubt = ({ files, changedTests }: Result): number => (files ? (changedTests ? 1 : 0) : 2)
  const lines = ({ insertions = 0, deletions = 0 }: Result): number => insertions + deletions
  return results.filter(({ passed }) => passed).sort((a, b) => doubt(a) - doubt(b) || lines(a) - lines(b))[0]
}

function nextCommands(parent: Workspace, results: Result[]): string[] {
  const best = suggested(results)
  const subject = subjectFor(parent)
  const inParent = cliIn(subject)
  const rest = results.filter((each) => each !== best)
  const [first, second] = [best ?? [], rest.toSorted((a, b) => Number(b.passed) - Number(a.passed))].flat()
  const range = second ? `${second.workspace}..${first?.workspace}` : `${first?.workspace}:0..${first?.workspace}`
  const line = (...commands: Prose[]): string => commands.map((each) => render(bare(each), 'terminal')).join(' · ')
  const rows = [['compare:', line(inParent`diff ${range}`, inParent`ui`)]]
  if (best) rows.push(['keep one:', line(inParent`merge ${best.workspace}`)])
  const names = rest.map(({ workspace }) => workspace)
  if (names.length > 0) rows.push([best ? 'remove the rest:' : 'remove them:', line(removalOf(names, subject))])
  return [...(best ? [] : ['no attempt passed']), ...table(rows)]
}
