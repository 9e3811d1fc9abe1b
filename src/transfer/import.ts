// Creates a workspace from an export. Nothing in the export is trusted, and nothing in it is run.

import { z } from 'zod'
import { isPlaceholder } from '../access/index.ts'
import {
  checkRecords,
  decodeHead,
  type Entry,
  type ExportObject,
  ExportReader,
  type FetchObjects,
  fromPages,
  ImportValidator,
  type Manifest,
  openRecord,
  RemotePacks,
  rootsOf,
  unusable,
  vet,
  withTrees,
} from '../blob/index.ts'
import { Prompts, recordsOf } from '../evidence/index.ts'
import { s3Place } from '../exec/index.ts'
import { placeImported } from '../graph/index.ts'
import { adoptFetchedPolicy, checkEngine, checkRoom, type HostKey, insert } from '../history/index.ts'
import { PawlError } from '../model/errors.ts'
import { cli, cliIn, cliOption, prose } from '../model/hints.ts'
import { checkName } from '../model/names.ts'
import { below, child, readable } from '../model/paths.ts'
import type { Env } from '../model/programs.ts'
import { printable } from '../model/text.ts'
import { abridge, count } from '../model/units.ts'
import { worded } from '../model/wording.ts'
import type { Notice } from '../protocol/api.ts'
import type { Imported, Provenance } from '../protocol/record.ts'
import { doubtImported, type ProvenanceScope } from '../review/index.ts'
import type { Project } from '../sources/index.ts'
import { type Advance, fingerprintOf, type Store, withProgress } from '../store/index.ts'
import { walk } from '../tree/diff.ts'
import { graft } from '../tree/draft.ts'
import { OUTSIDE, PROJECT } from '../tree/layout.ts'
import { Tree } from '../tree/tree.ts'
import type { Registered } from '../workspace/index.ts'
import {
  type Caller,
  type Place,
  type Registry,
  recordHost,
  type StoredSettings,
  type Workspace,
} from '../workspace/index.ts'
import { placeOfImport } from './git-source.ts'
import { admitImages, admitMemory, imageFor, lacksImages } from './vm-memory.ts'

const SILENCE_MINUTES = 5
const PROMPTS = z.array(z.tuple([z.int().min(1), z.array(z.string())]))

export interface Importing {
  registry: Registry
  caller: Caller
  place: Place
  /** For a place that is an SSH URL. */
  hostKey?: HostKey | undefined
  /** The new workspace's name. By default, the name that it was exported with. */
  name: string | undefined
  gone: AbortSignal
  /** Validates the exported side effects. Returns a function that stores them, which returns the keys that are new. */
  ledger(json: Buffer): (provenanceScope: ProvenanceScope) => Promise<string[]>
}

export async function importFromFile(importing: Importing, file: AsyncIterable<Buffer>): Promise<Imported> {
  const { store } = importing.registry
  const reader = new ExportReader(file)
  const manifest = await reader.manifest()
  return unpack(importing, manifest, async (advance) => {
    for await (const { id, bytes } of unlessSilent(reader.exportObjects(lacksImages(manifest)))) {
      store.packs.put(bytes, id)
      await advance(0)
    }
    return ([id]) => Promise.reject(unusable(`it lacks object ${id}`))
  })
}

/** Fails if the next item does not come in time. Until an import ends, no space that was written beside it is freed. */
async function* unlessSilent<T>(source: AsyncIterator<T>): AsyncGenerator<T> {
  let giveUp: ((error: Error) => void) | undefined
  const message = `the export's sender was silent for ${SILENCE_MINUTES} minutes. Nothing was imported.`
  const timer = setTimeout(() => giveUp?.(new PawlError('aborted', message)), SILENCE_MINUTES * 60_000)
  try {
    for (;;) {
      timer.refresh()
      const next = await new Promise<IteratorResult<T>>((resolve, reject) => {
        giveUp = reject
        source.next().then(resolve, reject)
      })
      if (next.done) return
      yield next.value
    }
  } finally {
    clearTimeout(timer)
  }
}

export async function importFromS3(importing: Importing, url: string, env: Env): Promise<Imported> {
  const { store } = importing.registry
  const { blobStore, name } = s3Place(url, env, importing.gone)
  const head = name && (await blobStore.get(name))
  if (!head)
    throw new PawlError('not-found', `there is no export at ${url}`, {
      hint: prose`give the URL that ${cli`export`} printed`,
    })
  // Each fetched batch is stored at once, so that a retry need not fetch it again.
  const keep = (exportObjects: ExportObject[]): void => {
    for (const { id, bytes } of exportObjects) store.packs.put(bytes, id)
    store.commit(() => undefined, { durable: false })
  }
  return unpack(importing, decodeHead(head.toString().split('\n', 3)), async () => {
    const packs = await RemotePacks.open(blobStore)
    return (ids) => packs.fetch(ids, keep)
  })
}

function unpack(
  importing: Importing,
  manifest: Manifest,
  connect: (advance: Advance) => Promise<FetchObjects>,
): Promise<Imported> {
  const { registry, caller, name = manifest.workspace, gone } = importing
  const { store } = registry
  const isGuest = manifest.engine === 'vm'
  const work = async (project: Project, advance: Advance): Promise<Imported> => {
    const { layout, layer } = project
    const validator = new ImportValidator(store, await connect(advance), advance, isGuest || process.getuid?.() === 0)
    const { entries, trees, base, head } = await admitHistory(store, validator, manifest, project)
    const addLedger = importing.ledger(openRecord(store, manifest.ledger))
    const said = manifest.prompts ? vet(PROMPTS, openRecord(store, manifest.prompts), 'its list of prompts') : []
    const images = await admitImages(store, validator, manifest)
    const image = manifest.image && (images.get(manifest.image.id) ?? (await imageFor(manifest.image)))
    const past = entries.map(
      ([step, event]): Entry => [step, event.type === 'remembered' ? admitMemory(store, event, images) : event],
    )
    const step = past.reduce((last, [each]) => Math.max(last, each), 0)
    const from: Provenance = {
      workspace: manifest.workspace,
      project: manifest.project,
      exportedAt: manifest.exportedAt,
      key: fingerprintOf(manifest.key),
      via: manifest.via,
      by: caller.actor,
      at: new Date().toISOString(),
    }
    past.push([step, { type: 'imported', ...from }])
    // The exporter's rules closed these files. This host's rules take over before anything runs.
    const closed = [...walk(base)].flatMap(([key, entry]) => (isPlaceholder(entry) ? [[key, 'ask'] as const] : []))
    const settings: Omit<StoredSettings, 'open'> = {
      follow: false,
      layout,
      layer: layer?.id,
      indexMarked: manifest.indexMarked,
      marked: manifest.marked,
      closed: Object.fromEntries(closed),
      ...(isGuest && { engine: 'vm', image }),
    }
    const add = async (registered: Registered[]): Promise<Imported> => {
      if (gone.aborted) throw new PawlError('aborted', 'the client left')
      if (project.isStale) throw new PawlError('conflict', 'the project was moved meanwhile. Nothing was imported.')
      const [{ id }] = registered as [Registered]
      const provenanceScope = { id, store, project, family: id }
      // The side effects come first, so that no crash can leave a workspace that would run them again.
      const effects = await addLedger(provenanceScope)
      let doubted = 0
      const within = (): void => {
        doubted = doubtImported(provenanceScope, trees, head)
        new Prompts(store.catalog, id).add(said.filter(([each]) => each <= step))
      }
      const [workspace] = insert(registry, project, {
        registered,
        state: { base, head },
        place: () => placeImported(store, project.graph, past, { base, head }),
        settings,
        events: [],
        past,
        within,
      }) as [Workspace]
      return {
        ...workspace.info,
        step,
        from,
        leftBehind: manifest.leftBehind,
        notices: [...adoptFetchedPolicy(workspace), ...adviceFor(workspace, doubted, effects)],
      }
    }
    return registry.inProject(project, () => registry.registrations.create(project, [{ name }], add))
  }
  // An import can stall on its sender, so it holds the project's lock only at its start and its end.
  return store.pins.during(async () => {
    const { place, notices } = await placeOfImport(registry, importing, manifest)
    const project = await registry.inProjectAt(place, async (opened) => {
      await prepareProject(importing, opened, manifest, name)
      opened.imports++
      return opened
    })
    const imported = await withProgress(`importing ${name}`, undefined, (advance) => work(project, advance)).finally(
      () => project.imports--,
    )
    return { ...imported, notices: [...notices, ...imported.notices] }
  })
}

/** Takes the snapshot of the project to import into. Refuses if the project cannot hold this workspace. */
async function prepareProject(
  { registry, caller }: Importing,
  project: Project,
  manifest: Manifest,
  name: string,
): Promise<void> {
  checkName('workspace', name)
  if ((manifest.engine === 'vm') !== (manifest.image !== undefined))
    throw unusable('its engine and its image do not agree')
  project.expire()
  project.reload()
  if (registry.holderOf(project, name))
    throw new PawlError('conflict', `this project already has a workspace named ${name}. Nothing was imported.`, {
      hint: prose`give another name with ${cliOption('--as NAME', '`name: NAME`')}`,
    })
  checkRoom(registry, project, [name])
  checkEngine(caller, project.source.hostAccess !== undefined, manifest.engine)
  if (project.policy.engine === 'vm' && manifest.engine !== 'vm')
    throw new PawlError(
      'refused',
      "cannot import: pawl.yaml asks for the vm engine, and this one would share the host's kernel",
    )
  if (project.layout.zones.length !== 1)
    throw new PawlError(
      'refused',
      `cannot import into ${readable(project.root)}, which is no project with a repository of its own`,
      {
        hint: 'go into a clone or an empty directory, and not your home, a linked worktree or a submodule',
      },
    )
  await recordHost(project, () => project.refresh())
}

async function admitHistory(store: Store, validator: ImportValidator, manifest: Manifest, project: Project) {
  await validator.objects(manifest.pages)
  const given = fromPages(manifest.pages.map((id) => store.object(id)))
  const saved = given.flatMap(([, event]) => (event.type === 'remembered' ? event : []))
  if (saved.length > 0 && manifest.engine !== 'vm') throw unusable('a native workspace has no memory')
  await validator.admitContents([
    manifest.ledger,
    ...(manifest.prompts ? [manifest.prompts] : []),
    ...given.flatMap(([, event]) => recordsOf(event)),
  ])
  for (const entry of given) checkRecords(store, entry)
  const roots = [manifest.base, manifest.head, ...rootsOf(given)]
  const admitted = await validator.admitTrees([...roots, ...saved.map(({ pages }) => pages)])
  const open = (id: string): Tree => admitted.get(id) ?? Tree.empty
  for (const event of saved) event.pages = open(event.pages).id
  if (![manifest.base, manifest.head].every((id) => open(id).at(PROJECT))) throw unusable('it has no project directory')
  const ids = new Map(roots.map((id) => [id, store.saveTree(fitted(open(id), manifest, project))]))
  const own = (id: string): string => ids.get(id) ?? Tree.empty.id
  return {
    entries: given.map(([step, event]): Entry => [step, withTrees(event, own)]),
    trees: [...ids.values()].map((id) => store.tree(id)),
    base: store.tree(own(manifest.base)),
    head: store.tree(own(manifest.head)),
  }
}

/**
 * Fits an imported checkpoint to this project, by removing its files at paths where the workspace sees the host's own:
 * the `skip:` directories and, usually, everything outside the project.
 */
function fitted(tree: Tree, { engine, project: origin }: Manifest, { layout, source, root }: Project): Tree {
  for (const [zone, { type }] of tree.entries)
    if (type !== 'dir' || ![PROJECT, OUTSIDE].includes(zone))
      throw unusable(
        `a checkpoint has the ${type} ${JSON.stringify(readable(zone))} at its top, which could lead out of the workspace`,
      )
  if (tree.entries.size === 0) return tree
  const skipped = layout.skipped.map((path) => child(PROJECT, below(path, root)))
  const ownsOutside = engine === 'vm' || (origin === null && !source.hostAccess)
  return graft(tree, source.initialTree(), [...skipped, ...(ownsOutside ? [] : [OUTSIDE])])
}

function adviceFor({ log, subject, project }: Workspace, doubted: number, effects: string[]): Notice[] {
  const [memory] = log.latest('remembered', 1)
  const notices: (Notice | false | undefined)[] = [
    memory &&
      worded({
        code: 'processes-kept',
        message: `checkpoint ${memory.step} holds its processes, and none of them runs until you ask`,
        hint: prose`resume them with ${cliIn(subject)`restore ${memory.step}`}`,
      }),
    log.checks().size + log.latest('reviewed', 1).length > 0 &&
      worded({
        code: 'evidence-not-trusted',
        message: 'its checks and approvals do not count here',
        hint: prose`see their commands with ${cliIn(subject)`check --list`}, and run them with ${cliOption('--stale')}`,
      }),
    project.source.directory !== undefined &&
      project.host.subtree(PROJECT).entries.size === 0 &&
      worded({
        code: 'empty-project',
        message:
          'this directory is empty, so the work has nothing to be applied to, and a sync would empty the workspace',
        hint: prose`work in it with ${cliIn(subject)`run`}, take a patch with ${cliIn(subject)`diff`}, or import it in a clone`,
      }),
    project.source.sharedKey !== undefined &&
      effects.length > 0 &&
      worded({
        code: 'effects-imported',
        message: `its ledger keeps ${count(effects.length, 'side effect')} from running in any workspace of this project: ${abridge(effects.map((key) => printable(key)))}`,
        hint: prose`see ${cliIn(subject)`once --list`}`,
      }),
    doubted > 0 &&
      worded({
        code: 'unreviewed-notes',
        message: `${count(doubted, 'note')} in .agent/ will stay out of briefings until accepted`,
        hint: prose`see them with ${cliIn(subject)`memory ls`}`,
      }),
  ]
  return notices.filter((notice) => typeof notice === 'object')
}
