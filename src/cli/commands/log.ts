import { setTimeout } from 'node:timers/promises'
import { type Command, Option } from 'commander'
import { inCheckpointOrder } from '../../model/checkpoint-order.ts'
import type { Step } from '../../protocol/api.ts'
import {
  type Common,
  connection,
  openEvidence,
  openWorkspace,
  pathsOf,
  waitFor,
  withWorkspace,
  workspaceVerb,
} from '../context.ts'
import { graphLines } from '../graph.ts'
import { colorsFor, print, printJson, say } from '../output.ts'
import { stepTitle, workLines } from '../summary.ts'
import { wholeNumber } from '../values.ts'

const POLL_MS = 250

export function log(program: Command): void {
  workspaceVerb(program, 'log [paths...]', 'list the steps, or those that read or changed some paths')
    .usage('[options] [-- path...]')
    .option('-f, --follow', 'go on printing steps as they end; with --json, one a line')
    .addOption(
      new Option('--graph', 'show where work forked, failed, passed and was kept').conflicts([
        'follow',
        'session',
        'maxCount',
      ]),
    )
    .option('-n, --max-count <number>', 'only the last steps, this many', wholeNumber('a number of steps', 0))
    .option('--session <id>', 'only the steps of this session')
    .action(
      async (
        paths: string[],
        options: Common & { follow?: boolean; session?: string; graph?: boolean; maxCount?: number },
        verb: Command,
      ) => {
        if (options.graph && paths.length > 0) verb.error('--graph takes no paths')
        if (options.graph) {
          const branches = await withWorkspace(options, (each) => each.graph())
          return options.json ? printJson(branches) : print(...graphLines(branches, colorsFor(1)))
        }
        const workspace = await (options.follow ? openWorkspace : openEvidence)(options)
        const query = { session: options.session, paths: pathsOf(options, workspace, paths) }
        const last = options.maxCount
        let steps = await waitFor(workspace.log({ ...query, last: options.follow ? undefined : last }))
        const colors = colorsFor(1)
        const prompted = new Set<string | undefined>()
        const show = (step: Step): void => {
          if (step.kind === 'prompt') prompted.add(step.session)
          const isInTurn = prompted.has(step.session) && step.kind !== 'prompt' && step.parent !== undefined
          const lines = [stepTitle(step, colors), ...workLines(step, colors, 'brief')]
          if (options.json) print(JSON.stringify(step))
          else print(...lines.map((line) => (isInTurn ? `  ${line}` : line)))
        }
        if (!options.follow) {
          if (options.json) printJson(steps)
          else if (steps.length === 0 && last !== 0) say('no steps')
          else inCheckpointOrder(steps).forEach(show)
          return
        }
        const ended = inCheckpointOrder(steps).filter(({ endedAt }) => endedAt)
        const skipped = ended.slice(0, Math.max(0, ended.length - (last ?? ended.length)))
        const shown = new Set(skipped.map(({ step }) => step))
        // Check `isUp` first, so that following the log does not restart a daemon that was stopped.
        for (let from = 1; await connection().isUp(); await setTimeout(POLL_MS)) {
          for (const step of inCheckpointOrder(steps))
            if (step.endedAt && !shown.has(step.step) && shown.add(step.step)) show(step)
          while (shown.has(from)) shown.delete(from++)
          steps = await connection().json(`POST /workspaces/${workspace.id}/log`, {
            ...query,
            from,
            settled: true,
          })
        }
      },
    )
}
