// Turns one workspace's log into rows for the SQL views, with the columns in the order of `VIEWS`.

import { readable } from '../../model/paths.ts'
import { shellWord } from '../../model/units.ts'
import type { WorkspaceInfo } from '../../protocol/api.ts'
import type { ReviewSummary } from '../../protocol/record.ts'
import { type History, isHost, StepReader } from '../steps.ts'
import type { Cell, View } from './views.ts'

export interface Subject extends History {
  info: WorkspaceInfo & { removedAt?: string }
  /** Needed only for the views that have a `status` column. */
  standing: Pick<ReviewSummary, 'checks' | 'approvals'> | undefined
}

const line = (command: string[] | undefined): Cell => command?.map(shellWord).join(' ')

/** Yields a view's rows in batches. The views that walk the whole log yield one step at a time. */
export function* rowsFor(view: View, subject: Subject): Generator<Cell[][]> {
  const { log, info, standing } = subject
  const own = (step: number | undefined, ...cells: Cell[]): Cell[] => [info.name, info.id, step, ...cells]
  if (view === 'workspaces') {
    const { id, name, project, engine, forkedFrom, createdAt, removedAt } = info
    return yield [[id, name, project, engine, forkedFrom?.id, forkedFrom?.step, createdAt, removedAt]]
  }
  if (view === 'approvals')
    return yield log
      .ofType('reviewed')
      .map(({ step, verdict, by, comment, at }, index) =>
        own(step, verdict, by, comment, at, standing?.approvals[index]?.status ?? 'void'),
      )
  if (view === 'checks')
    return yield log.ofType('checked').map(({ seq, step, name, source, passed, external, at }) => {
      const check = standing?.checks.find((each) => each.name === name)
      const status = log.checks().get(name)?.seq === seq ? (check?.status ?? (passed ? 'stale' : 'failed')) : null
      const command = source ? check?.command : log.started(step)?.command
      return own(step, name, line(command), passed, external, at, status)
    })
  const reader = new StepReader(subject)
  for (let number = 1, last = log.lastStep; number <= last; number++) {
    const events = log.ofStep(number)
    if (view === 'effects')
      yield reader.effectRows(events).map(({ op, path, to, outcome, pid, parent, exe }) => {
        const [file, host] =
          op === 'resolve' || (op === 'connect' && isHost(path)) ? [null, path] : [readable(path), null]
        return own(number, op, file, to && readable(to), host, outcome, pid, parent, readable(exe))
      })
    else if (view === 'changes')
      yield (reader.step(number, events)?.changes ?? []).map(({ kind, path, from }) =>
        own(number, kind, path, from, path.startsWith('/')),
      )
    else {
      const step = reader.outline(number, events)
      if (!step) continue
      const { kind, command, cwd, exitCode, cutOff, startedAt, endedAt, actor, trigger, session, agent } = step
      const seconds = endedAt && (Date.parse(endedAt) - Date.parse(startedAt)) / 1000
      const flags = [step.undone, step.expired, step.imported].map(Boolean)
      const what = [
        kind,
        line(command),
        command && JSON.stringify(command),
        cwd,
        exitCode,
        cutOff,
        startedAt,
        endedAt,
        seconds,
      ]
      const whose = [actor, trigger, session, agent, step.parent, step.target, JSON.stringify(step.names), step.policy]
      yield [own(number, ...what, ...whose, ...flags)]
    }
  }
}
