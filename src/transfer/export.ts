// Packs a workspace, with its snapshot and its history, for another machine.

import {
  type Closure,
  type Entry,
  ExportWriter,
  encodeHead,
  type Manifest,
  MOST_VIA,
  RemotePacks,
  rootsOf,
  toEntries,
  toPages,
  withTrees,
  writeExport,
} from '../blob/index.ts'
import { recordsOf, shown, treesOf } from '../evidence/index.ts'
import { s3Place } from '../exec/index.ts'
import { applyBases } from '../maintenance/index.ts'
import { showsPrompts, withoutPrompt } from '../model/agents.ts'
import { PawlError } from '../model/errors.ts'
import { cli, cliIn, prose } from '../model/hints.ts'
import { LOCAL_TENANT } from '../model/names.ts'
import type { Env } from '../model/programs.ts'
import type { Exported } from '../protocol/record.ts'
import { captureChanges, checkNoSuspects, listUnstored, saveNow, saveVm } from '../runtime/index.ts'
import { withProgress } from '../store/index.ts'
import { listChanges } from '../tree/changes.ts'
import { graft } from '../tree/draft.ts'
import { withOwnRepository, withoutGitLogins } from '../tree/git/standalone.ts'
import { OUTSIDE, pathOf } from '../tree/layout.ts'
import { type Key, Tree } from '../tree/tree.ts'
import type { Caller, Locked, Workspace } from '../workspace/index.ts'
import { chatsIn, closureOf } from './closure.ts'
import { packMemory, whyMemoryStays } from './vm-memory.ts'

const MOST_LISTED = 1000
const HOLDS_PROMPTS = 'it may hold prompts'

export interface Exporting {
  workspace: Workspace
  caller: Caller
  /** Leaves out a virtual machine's memory. */
  filesOnly?: boolean | undefined
  /** Includes agents' prompts, their logs, and the output and recordings of their sessions. */
  prompts?: boolean | undefined
  /** Returns the workspace's side effects, as JSON. */
  ledger(): Promise<string>
}

/** Streams an export to `send`. Takes the workspace's lock only at first, so the workspace can be used meanwhile. */
export function exportToFile(
  exporting: Exporting,
  send: (file: AsyncIterable<Buffer>) => Promise<void>,
): Promise<void> {
  return packed(exporting, (manifest, exportWriter) =>
    send(
      writeExport(
        encodeHead(manifest, exporting.workspace.store.key),
        exportWriter.exportObjects(() => false),
      ),
    ),
  )
}

export async function exportToS3(exporting: Exporting, url: string, env: Env, gone: AbortSignal): Promise<Exported> {
  const { name, store } = exporting.workspace
  const { blobStore, directory, name: given } = s3Place(url, env, gone)
  const own = given || `${name}.pawl`
  const packs = await RemotePacks.open(blobStore)
  return packed(exporting, async (manifest, exportWriter) => {
    await packs.add(exportWriter.exportObjects((id) => packs.has(id)))
    await blobStore.put(own, encodeHead(manifest, store.key))
    const { workspace, step, memory, leftBehind } = manifest
    return { workspace, step, memory, leftBehind, sent: blobStore.client.sent, url: directory + own }
  })
}

function packed<T>(
  exporting: Exporting,
  deliver: (manifest: Manifest, exportWriter: ExportWriter) => Promise<T>,
): Promise<T> {
  const { workspace } = exporting
  const { store } = workspace
  return withProgress(`exporting ${workspace.name}`, undefined, async (advance) => {
    const exportWriter = new ExportWriter(store, advance)
    // The receiver can stall for any time, so while it is served only the export's own objects are pinned.
    const { manifest, release } = await store.pins.during(async () => {
      const moment = await workspace.withLock('none', (locked) => momentOf(locked, exporting))
      const loaded = await load(workspace, moment, exportWriter)
      return { manifest: loaded, release: store.pins.keep(exportWriter.needs()) }
    })
    return deliver(manifest, exportWriter).finally(release)
  })
}

/** A comment on a file that stays behind goes without the line that it quotes, and without the lines' checksums. */
function withoutClosedLines(entries: Entry[], closure: Closure): Entry[] {
  return entries.map(([step, event]) =>
    event.type === 'commented' && closure(event.key)
      ? [step, { ...event, quote: '', content: undefined, checksums: undefined }]
      : [step, event],
  )
}

/** Leaves out what shows prompts in the sessions of known agents: their output, their screens and their arguments. */
function withoutPrompts(entries: Entry[]): Entry[] {
  const sessions = new Set(
    entries.flatMap(([step, event]) => (event.type === 'started' && showsPrompts(event) ? step : [])),
  )
  return entries.flatMap(([step, event]): Entry[] => {
    if (!sessions.has(step)) return [[step, event]]
    // The log of an earlier release has the whole command.
    if (event.type === 'started') return [[step, { ...event, command: withoutPrompt(event.command ?? []) }]]
    if (event.type === 'ended') return [[step, { ...event, output: undefined, recording: undefined }]]
    return event.type === 'printed' ? [] : [[step, event]]
  })
}

type Moment = Awaited<ReturnType<typeof momentOf>>

/** Reads all that must come from one moment of the workspace, under its lock. */
async function momentOf(workspace: Locked, { caller, filesOnly, prompts, ledger }: Exporting) {
  const { log, project, subject } = workspace
  if (workspace.layout.zones.length === 0)
    throw new PawlError('refused', 'cannot export: a workspace of your home directory has no snapshot', {
      hint: prose`take its work out with ${cliIn(subject)`diff -- PATH`}`,
    })
  const { problem } = log.chain.verify()
  if (problem) throw new PawlError('damaged', `cannot export: ${problem}`, { hint: prose`see ${cli`fsck`}` })
  // Export by the latest rules. If the project's directory is gone, the last known rules stay.
  project.rulebook.reloadIfValid()
  await captureChanges(workspace, { full: true })
  checkNoSuspects(workspace, 'export', workspace.state.base, workspace.state.head)
  const { layout } = workspace
  const byRule = closureOf(workspace)
  const isChat = prompts || workspace.seesHost ? undefined : chatsIn(workspace)
  const closure: Closure = (key) => byRule(key) ?? (isChat?.(pathOf(layout, key)) ? 'chat' : undefined)
  const hadSession = !prompts && workspace.image && log.ofType('started').some(showsPrompts)
  const memoryStays = filesOnly
    ? 'only files were asked for'
    : hadSession
      ? HOLDS_PROMPTS
      : whyMemoryStays(workspace, byRule)
  const saved = !memoryStays && workspace.workingCopy?.idle === false ? await saveNow(workspace, caller) : undefined
  if (saved) (await saveVm(workspace, caller, saved, ['export'])).transaction.commit()

  const effects = await ledger()
  const { state, workingState, image } = workspace
  const [at, base, head] = [new Date().toISOString(), state.base.id, state.head.id]
  const cutOff = workingState.open.map((step): Entry => [step, { type: 'ended', at, base, head, cutOff: 'lost' }])
  const logged = [...withoutClosedLines(toEntries(log.all()), byRule), ...cutOff]
  const entries = prompts ? logged : withoutPrompts(logged)
  const expired = log.expired()
  const kept = [base, head, ...applyBases(log.all()), ...rootsOf(entries.filter(([step]) => !expired.has(step)))]
  // These checkpoints may expire, or the workspace be erased, before they are read.
  workspace.store.pins.addRoots({
    trees: [...kept, ...entries.flatMap(([step, event]) => (expired.has(step) ? [] : treesOf(event)))],
    contents: entries.flatMap(([, event]) => recordsOf(event)),
  })
  const travelling = entries.filter(([step, { type }]) => type !== 'remembered' || !expired.has(step))
  return {
    at,
    state,
    workingState,
    image,
    layout,
    closure,
    memoryStays,
    unstored: listUnstored(workspace) || undefined,
    kept,
    entries: travelling,
    step: log.lastStep,
    ledger: effects,
    prompts: prompts && JSON.stringify(log.prompts.all()),
    imported: (await workspace.reviewSummary(caller)).imported,
  }
}

/** Adds the workspace's trees, records and memory to `exportWriter`, and returns the manifest. */
async function load(workspace: Workspace, moment: Moment, exportWriter: ExportWriter): Promise<Manifest> {
  const { store, seesHost, info } = workspace
  const { state, workingState, image, layout, closure, imported } = moment
  const copies = new Map<string, string>()
  const floors = new Set(moment.entries.flatMap(([, event]) => (event.type === 'remembered' ? event.floor : [])))
  const copy = async (id: string): Promise<void> => {
    const whole = withOwnRepository(store, layout, store.tree(id))
    const tree = withoutGitLogins(store, whole)
    if (tree !== whole) exportWriter.hasLeftContent = true
    // Outside the project the tree has this host's own files, which would be wrong on another host.
    copies.set(id, (await exportWriter.addTree(seesHost ? graft(tree, Tree.empty, [OUTSIDE]) : tree, closure)).id)
  }
  for (const id of new Set(moment.kept)) await copy(id)
  const isSpoilt = exportWriter.hasLeftContent || exportWriter.lost.size > 0
  const memoryStays = moment.memoryStays ?? (isSpoilt ? 'it may hold files that stay behind' : undefined)
  const entries = moment.entries
    .filter(([, { type }]) => type !== 'remembered' || !memoryStays)
    .map(([step, event]): Entry => [step, withTrees(event, (id) => copies.get(id) ?? Tree.empty.id)])
  for (const record of entries.flatMap(([, event]) => recordsOf(event))) await exportWriter.addContent(record)
  const ledger = store.writeRecord(moment.ledger)
  await exportWriter.addContent(ledger)
  const prompts = moment.prompts ? store.writeRecord(moment.prompts) : undefined
  if (prompts) await exportWriter.addContent(prompts)
  const images = await packMemory(store, entries, exportWriter)
  const listed = (keys: Set<Key>): string[] =>
    [...keys]
      .sort()
      .slice(0, MOST_LISTED)
      .map((key) => shown(layout, key))
  const { origin } = workspace.project.source.remote ?? {}
  const hasMemory = floors.size > 0 || workspace.workingCopy?.instance.memory !== undefined
  return {
    workspace: info.name,
    project: info.project,
    // Another tenant's workspace can have the operator's URL from a template, with a secret that the tenant chose.
    git: origin && { ...origin, isOperators: origin.isOperators && workspace.tenant === LOCAL_TENANT },
    engine: info.engine,
    image,
    exportedAt: moment.at,
    key: store.key.publicKey,
    step: moment.step,
    indexMarked: workingState.indexMarked,
    ledger,
    prompts,
    images,
    marked: workingState.marked,
    via: imported && [imported.key, ...(imported.via ?? [])].slice(0, MOST_VIA),
    base: copies.get(state.base.id) ?? '',
    head: copies.get(state.head.id) ?? '',
    pages: toPages(entries).map((page) => exportWriter.addObject(page)),
    memory: entries.flatMap(([step, { type }]) => (type === 'remembered' ? step : [])),
    leftBehind: {
      closed: listed(exportWriter.closed),
      lost: listed(exportWriter.lost),
      memory: hasMemory ? memoryStays : undefined,
      unstored: moment.unstored,
      outside: seesHost
        ? listChanges(state.base, workspace.scratch.leaveOut(state.base, graft(state.base, state.head, [OUTSIDE])))
            .length
        : 0,
    },
  }
}
