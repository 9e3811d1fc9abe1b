// What an agent is told: what a call really did, and what others did under it.
import { foldPaths } from '../../model/fold.ts'
import { oneLine } from '../../model/text.ts'
import { abridge } from '../../model/units.ts'
import type { Change, Denial, Step, StepKind } from '../../protocol/api.ts'
import { readStep } from '../../workspace/merging.ts'
import type { Workspace } from '../../workspace/workspace.ts'
import { type Session, updateSession } from '../records.ts'

const CACHE = /(^|\/)(\.cache|\.npm|__pycache__|\.pytest_cache)\//
const NEWS_SHOWN = 5
const NEWS: Partial<Record<StepKind, (step: Step) => string>> = {
  undo: ({ target }) => `undid step ${target}`,
  restore: ({ target }) => `went back to step ${target}`,
  discard: () => 'discarded pending changes',
  sync: () => 'brought in their own edits',
  merge: ({ merged }) => `merged the workspace ${merged?.name}`,
}

export function listPaths(changes: Pick<Change, 'path'>[], most = 6): string {
  return foldPaths(
    changes.map(({ path }) => oneLine(path, 120)),
    most,
  ).join(', ')
}

export function denialWords({ op, path, host, exe }: Pick<Denial, 'op' | 'path' | 'host' | 'exe'>): string {
  return oneLine(`${op} ${path ?? host} by ${exe.split('/').at(-1)}`, 160)
}

/** Empty unless the call deleted, overwrote or was denied something. `edited` are the files that it said it would change. */
export function feedbackOn(step: Step, denied: Denial[], edited: string[], wasApplied: boolean): string {
  const changes = step.changes.filter(({ path }) => !CACHE.test(path))
  const refs = step.git.flatMap(({ path, kind, refs: moved }) =>
    kind === 'deleted'
      ? `the repository ${path}`
      : moved.flatMap(({ name, to }) => (to === undefined && name.startsWith('refs/') ? name : [])),
  )
  const deleted = [listPaths(changes.filter(({ kind }) => kind === 'deleted')), oneLine(abridge(refs), 300)]
    .filter(Boolean)
    .join(', ')
  const overwrote = listPaths(changes.filter(({ kind, path }) => kind === 'modified' && !edited.includes(path)))
  const refused = abridge([...new Set(denied.map(denialWords))], 4)
  const rows = Object.entries({ deleted, overwrote, denied: refused }).filter(([, what]) => what)
  if (rows.length === 0) return ''
  const remedies = [...new Set(denied.flatMap(({ remedy }) => (remedy ? `\`${oneLine(remedy, 200)}\`` : [])))]
  const wayBack = wasApplied
    ? `That has reached the user's files. If it was not meant, ask them to undo step ${step.step}.`
    : step.changes.some(({ shared }) => shared)
      ? `Another step wrote there at the same time, so take a file back with \`pawl restore ${step.step - 1} -- PATH\`.`
      : `If that was not meant, \`pawl undo ${step.step}\` takes this call back and keeps the others.`
  return [
    `pawl: what that call (step ${step.step}) really did, as the kernel saw it:`,
    ...rows.map(([label, what]) => `  ${label} ${what}`),
    ...(deleted || overwrote ? [wayBack] : []),
    ...(refused
      ? [
          `Only the user can allow what was denied${remedies.length > 0 ? `, with ${abridge(remedies, 3)}` : ''}. Ask them, and do not work around it.`,
        ]
      : []),
  ].join('\n')
}

/** What has changed its files since it was last told, and was not its own doing. Call in the workspace's turn. */
export function takeNews(workspace: Workspace, { id }: Session): string {
  const { log, settings } = workspace
  const started = log.ofType('started', settings.sessions?.[id]?.told)
  const lines = started
    .filter(({ kind, session }) => kind in NEWS && session !== id)
    .flatMap(({ step: number }) => {
      const step = readStep(workspace, number)
      if (!step) return []
      const who = step.actor === 'agent' && step.kind !== 'sync' ? 'another agent' : 'the user'
      return `  step ${number}: ${who} ${NEWS[step.kind]?.(step)}, which changed ${listPaths(step.changes) || 'only Git'}`
    })
  const last = started.at(-1)
  if (last) updateSession(workspace, id, { told: last.seq })
  if (lines.length === 0) return ''
  const earlier = lines.length > NEWS_SHOWN ? [`  ${lines.length - NEWS_SHOWN} earlier ones are in \`pawl log\``] : []
  const advice =
    'Read those files again before you rely on them, and do not redo what was undone unless you are asked to.'
  return ['pawl: files have changed under you:', ...earlier, ...lines.slice(-NEWS_SHOWN), advice].join('\n')
}
