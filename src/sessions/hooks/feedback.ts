// Composes feedback for an agent: what a tool call really did, and what others changed in the meantime.

import { netChange, only, shown } from '../../evidence/index.ts'
import { readStep } from '../../history/index.ts'
import { foldPaths } from '../../model/fold.ts'
import { oneLine } from '../../model/text.ts'
import { abridge, MiB } from '../../model/units.ts'
import { render, sourceOf } from '../../model/wording.ts'
import type { Change, Denial, Step, StepKind } from '../../protocol/api.ts'
import { SSH_TRIGGER } from '../../protocol/ssh.ts'
import { hashChunks } from '../../store/index.ts'
import { listChanges } from '../../tree/changes.ts'
import { chunksOf } from '../../tree/content.ts'
import type { Locked, Workspace } from '../../workspace/index.ts'
import { commandWords } from '../briefing/lines.ts'
import { type Session, updateSession } from '../records.ts'

/** Caches that tools keep in the project. Those outside it are scratch, which a step's changes never include. */
const CACHE = /(^|\/)(\.cache|__pycache__|\.pytest_cache)\//
const NEWS_SHOWN = 5
const FILES_COMPARED = 100
const NEWS: Partial<Record<StepKind, (step: Step, workspace: Workspace) => string>> = {
  undo: ({ target = 0 }, { log }) =>
    log.started(target)?.kind === 'prompt'
      ? `undid the whole turn that began at step ${target}`
      : `undid step ${target}`,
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

interface CallDetails {
  denied?: Denial[]
  /** The files that the call said it would edit. */
  edited?: string[]
  wasApplied?: boolean
}

/** Tells the agent what a step deleted, overwrote or was denied. Empty if there was nothing of the kind. */
export function feedbackOn(
  workspace: Workspace,
  step: Step,
  { denied = [], edited = [], wasApplied }: CallDetails = {},
): string {
  const changes = step.changes.filter(({ path }) => !CACHE.test(path))
  const harmless = new Set([
    ...edited,
    ...(changes.some(({ kind }) => kind === 'modified') ? onlyAddedTo(workspace, step.step) : []),
  ])
  const refs = step.git.flatMap(({ path, kind, refs: moved }) =>
    kind === 'deleted'
      ? `the repository ${path}`
      : moved.flatMap(({ name, to }) => (to === undefined && name.startsWith('refs/') ? name : [])),
  )
  const deleted = [listPaths(changes.filter(({ kind }) => kind === 'deleted')), oneLine(abridge(refs), 300)]
    .filter(Boolean)
    .join(', ')
  const overwrote = listPaths(changes.filter(({ kind, path }) => kind === 'modified' && !harmless.has(path)))
  const refused = abridge([...new Set(denied.map(denialWords))], 4)
  const rows = Object.entries({ deleted, overwrote, denied: refused }).filter(([, what]) => what)
  if (rows.length === 0) return ''
  const commands = denied.flatMap((denial) => sourceOf(denial, 'remedy') ?? [])
  const remedies = [...new Set(commands.map((command) => `\`${oneLine(render(command, 'terminal'), 200)}\``))]
  const wayBack = wasApplied
    ? `That has reached the user's files. If it was not meant, ask them to undo step ${step.step}.`
    : step.changes.some(({ shared }) => shared)
      ? `Another step wrote there at the same time, so take a file back with \`pawl restore ${step.step - 1} -- PATH\`.`
      : `If that was not meant, \`pawl undo ${step.step}\` takes it back and keeps the others.`
  return [
    `pawl: what ${step.kind === 'background' ? `the command that step ${step.target} left running` : `the call \`${commandWords(step.command)}\``} really did in step ${step.step}, as the kernel saw it:`,
    ...rows.map(([label, what]) => `  ${label} ${what}`),
    ...(deleted || overwrote ? [wayBack] : []),
    ...(refused
      ? [
          `Only the user can allow what was denied${remedies.length > 0 ? `, with ${abridge(remedies, 3)}` : ''}. Ask them, and do not work around it.`,
        ]
      : []),
  ].join('\n')
}

function onlyAddedTo({ store, log, layout }: Workspace, step: number): string[] {
  const [before, after] = netChange(store, log.ofStep(step)) ?? []
  return (before && after ? listChanges(before, after).slice(0, FILES_COMPARED) : []).flatMap(
    ({ key, before: old, after: now }) => {
      const hasGrown =
        old?.type === 'file' && now?.type === 'file' && old.size < now.size && now.size <= MiB && store.chunkIds(now)
      return hasGrown && hashChunks(chunksOf(store.read(now).subarray(0, old.size))).content === old.content
        ? shown(layout, key)
        : []
    },
  )
}

/** A call's step, with the changes of the commands that it ran through pawl. */
export function withCommandsOf(workspace: Workspace, call: number): Step | undefined {
  const [own, ...inner] = only(workspace.log.family(call), 'started').flatMap(({ step, kind }) =>
    step === call || kind === 'run' ? (readStep(workspace, step) ?? []) : [],
  )
  const all = own ? [own, ...inner] : []
  return own && { ...own, changes: all.flatMap(({ changes }) => changes), git: all.flatMap(({ git }) => git) }
}

/**
 * Describes the changes that the session has not been told about, such as the user's undo or a background command's
 * writes, and marks them as told.
 */
export function takeUnreportedChanges(workspace: Locked, { id }: Session): string {
  const { log, agentState } = workspace
  const { told } = agentState.sessions?.[id] ?? {}
  const started = log.ofType('started', told)
  // An SSH session may have started long ago. One that has parts only sums up what was told already.
  const saves = log
    .ofType('ended', told)
    .filter(({ step, withChildren }) => !withChildren && log.started(step)?.trigger === SSH_TRIGGER)
  const steps = [...started.filter(({ kind, session }) => kind in NEWS && session !== id), ...saves]
    .sort((a, b) => a.seq - b.seq)
    .flatMap(({ step }) => readStep(workspace, step) ?? [])
    .filter(({ changes, git }) => changes.length + git.length > 0)
  const lines = withSyncsJoined(steps).map((step) => {
    const who = step.actor === 'agent' && step.kind !== 'sync' ? 'another agent' : 'the user'
    return `  step ${step.step}: ${who} ${NEWS[step.kind]?.(step, workspace) ?? 'saved over SSH'}, which changed ${listPaths(step.changes) || 'only Git'}`
  })
  const lingering = started.flatMap(
    ({ step, kind, session }) => (kind === 'background' && session === id && readStep(workspace, step)) || [],
  )
  const damage = [agentState.sessions?.[id]?.untold, ...lingering.map((step) => feedbackOn(workspace, step))].filter(
    Boolean,
  )
  const last = Math.max(started.at(-1)?.seq ?? 0, saves.at(-1)?.seq ?? 0)
  if (last || damage.length > 0) updateSession(workspace, id, { ...(last > 0 && { told: last }), untold: undefined })
  const earlier = lines.length > NEWS_SHOWN ? [`  ${lines.length - NEWS_SHOWN} earlier ones are in \`pawl log\``] : []
  const advice =
    'Read those files again before you rely on them, and do not redo what was undone unless you are asked to.'
  const others =
    lines.length > 0 ? ['pawl: files have changed under you:', ...earlier, ...lines.slice(-NEWS_SHOWN), advice] : []
  return [...damage.slice(-NEWS_SHOWN), ...others].join('\n')
}

/** Folds all syncs into the last one. Each save is a sync, so they would otherwise crowd out the other news. */
function withSyncsJoined(steps: Step[]): Step[] {
  const syncs = steps.filter(({ kind }) => kind === 'sync')
  const changes = [...new Map(syncs.flatMap((sync) => sync.changes).map((change) => [change.path, change])).values()]
  return steps.flatMap((step) => (step.kind !== 'sync' ? step : step === syncs.at(-1) ? { ...step, changes } : []))
}
