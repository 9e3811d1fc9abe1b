// Exports and imports a virtual machine's saved memory, with the images that it needs.
import { createWriteStream } from 'node:fs'
import { join } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { z } from 'zod'
import {
  type Closure,
  type Entry,
  type ExportWriter,
  type ImportValidator,
  image,
  type Manifest,
  openRecord,
  started,
  unusable,
  vet,
} from '../blob/index.ts'
import {
  addingTo,
  findImage,
  guestMounts,
  hasImage,
  type Image,
  keepImage,
  obtainImage,
  rootOf,
  shortHash,
} from '../engines/index.ts'
import { effectTables, type Remembered } from '../evidence/index.ts'
import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { GUEST_CPUS, LEAST_GUEST_MEMORY } from '../model/limits.ts'
import { DEFAULT_IMAGE } from '../model/names.ts'
import { readable } from '../model/paths.ts'
import { GiB } from '../model/units.ts'
import { subjectsOf } from '../protocol/effects.ts'
import * as shapes from '../protocol/shapes.ts'
import { isPlainPath, text, whole } from '../protocol/vetted.ts'
import type { ResumedStep, VmSnapshotInfo } from '../runtime/index.ts'
import type { Store } from '../store/index.ts'
import { fromShown, GIT, keyOf, type Layout, PROJECT } from '../tree/layout.ts'
import type { Workspace } from '../workspace/index.ts'

const path = z.string().refine(isPlainPath)
/**
 * The fields of a saved machine that an import accepts. It leaves out sessions, secrets and all else that would give
 * the machine's processes something of this host's.
 */
const snapshotInfoShape = z.object({
  needs: shapes.step.shape.memory.unwrap().extend({
    cpus: whole.min(1).max(GUEST_CPUS),
    memory: whole.min(LEAST_GUEST_MEMORY).max(1024 * GiB),
    system: image,
    image,
  }),
  layout: z.object({ project: path, skipped: z.array(path) }),
  disk: z.object({ purpose: text, world: z.object({ recordReads: z.boolean() }), movedFrom: path.optional() }),
  heirs: z
    .array(z.object({ tag: whole, started: started.extend({ step: whole }), isRunning: z.boolean() }))
    .max(10_000),
  doomed: z.array(whole),
  lastTag: whole,
})

export function whyMemoryStays({ image: own, log, store, layout }: Workspace, closure: Closure): string | undefined {
  if (!own) return undefined
  if (layout.zones.some(({ key }) => key === GIT)) return "its repository lies outside the project's directory"
  const read = new Set(effectTables(store, log.ofType('observed')).flatMap((table) => subjectsOf(table, 'read', 'ok')))
  const closed = [...read].find((each) => closure(keyOf(layout, fromShown(layout, each))))
  if (closed) return `it may hold ${readable(closed)}, which a rule closes`
  const gone = imagesIn(store, log.ofType('remembered')).find(({ id }) => !hasImage(id))
  return gone && `it needs the image ${gone.name}, which has left the cache`
}

/** Adds the saved memory and its images to the export. Call after everything else is in `exportWriter`. */
export async function packMemory(
  store: Store,
  entries: Entry[],
  exportWriter: ExportWriter,
): Promise<Manifest['images']> {
  const saved = entries.flatMap(([, event]) => (event.type === 'remembered' ? event : []))
  for (const event of saved) event.pages = (await exportWriter.addTree(store.tree(event.pages))).id
  const images: Manifest['images'] = []
  for (const each of imagesIn(store, saved))
    images.push({ ...each, root: await exportWriter.addImage(rootOf(each.id)) })
  return images
}

export function lacksImages({ images }: Manifest): boolean {
  return images.some((each) => !knownAs(each))
}

/**
 * Installs the export's images, and maps each one's id in the export to the local image. A new image gets an id and a
 * name that are derived from its content, so that it cannot pose as another.
 */
export async function admitImages(
  store: Store,
  validator: ImportValidator,
  { images }: Manifest,
): Promise<Map<string, Image>> {
  const admitted = new Map<string, Image>()
  for (const given of images) {
    const write = async (draft: string): Promise<Image> => {
      await pipeline(store.chunks(given.root), createWriteStream(join(draft, 'root'), { mode: 0o600 }))
      const id = importedId(given)
      return keepImage(draft, { id, name: `imported-${id.slice(0, 8)}` })
    }
    const known = knownAs(given)
    if (!known) await validator.admitContents([given.root])
    const { id, name, packages } = known ?? (await addingTo('images', write))
    admitted.set(given.id, { id, name, packages })
  }
  return admitted
}

/**
 * Finds the image for an export that came without it. Only the default image is built if it is missing, because a build
 * runs its packages' scripts on this host, and an export must not be able to ask for that.
 */
export async function imageFor(wanted: Image): Promise<Image> {
  const name = findImage(wanted.id)?.id ?? wanted.name
  if (findImage(name) || name === DEFAULT_IMAGE) return obtainImage({ name })
  const packages = wanted.packages?.flatMap((each) => ['-p', each])
  throw new PawlError('not-found', `cannot import: it needs the image ${name}, which is not here`, {
    hint: prose`make it with ${packages ? cli`image build ${name} ${packages}` : cli`image import FILE --as ${name}`}`,
  })
}

/**
 * Validates an imported saved machine, and rewrites its record for this host. `event` must have this store's tree ids.
 */
export function admitMemory(store: Store, event: Remembered, images: Map<string, Image>): Remembered {
  const given = vet(snapshotInfoShape, openRecord(store, event.heritage), 'a saved machine')
  const [system, own] = [given.needs.system, given.needs.image].map(({ id }) => images.get(id))
  if (!system || !own) throw unusable('a saved machine lacks its image')
  const { project, skipped } = given.layout
  const layout: Layout = { project, zones: [{ key: PROJECT, path: project }], skipped, gitDir: `${PROJECT}/.git` }
  const heirs = given.heirs.map(({ started: { agent: _agent, session: _session, ...start }, ...resumed }) => ({
    ...resumed,
    started: start as ResumedStep['started'],
    fetched: 'an import',
    session: undefined,
    placeholders: {},
  }))
  const mountRules = { hidden: [], writable: [] }
  const world = guestMounts(layout, given.disk.world.recordReads)
  const snapshotInfo: VmSnapshotInfo = {
    ...given,
    layout,
    heirs,
    needs: { ...given.needs, system, image: own },

    disk: { ...given.disk, world, mountRules, floor: event.floor },
    told: { provided: [], gates: undefined, by: '' },
  }
  return { ...event, heritage: store.writeRecord(JSON.stringify(snapshotInfo)) }
}

function imagesIn(store: Store, saved: Remembered[]): Image[] {
  const needs = saved.map(({ heritage }) => (JSON.parse(store.readRecord(heritage).toString()) as VmSnapshotInfo).needs)
  return [...new Map(needs.flatMap((each) => [each.system, each.image]).map((each) => [each.id, each])).values()]
}

function importedId({ root }: Manifest['images'][number]): string {
  return shortHash(`imported ${root.content}`, 16)
}

function knownAs(given: Manifest['images'][number]): Image | undefined {
  return [given.id, importedId(given)].map((id) => findImage(id)).find((found) => found?.size === given.root.size)
}
