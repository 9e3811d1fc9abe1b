// Makes the next state of a home: takes what the store holds at one moment, and uploads what the last state lacks.
import { randomUUID } from 'node:crypto'
import { rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { toBytes, toText } from '../model/paths.ts'
import { KiB } from '../model/units.ts'
import { RowChanges, type Store } from '../store/index.ts'
import { allEnded } from './all-ended.ts'
import { archive } from './archive.ts'
import type { BlobWriter } from './blobs.ts'
import { ChangedMeanwhile } from './changed-meanwhile.ts'
import { listFiles } from './files.ts'
import { type Archive, type BlobRef, HOME_FORMAT, type HomeState, segmentsOf, sizeOf } from './format.ts'
import { isOfMachine } from './machines.ts'
import { planPacks, pushPack, runsOf } from './packs.ts'

/** Beyond this many, a head's segments move into the manifest, so that the head stays small. */
const SEGMENTS_IN_HEAD = 16
const MOST_SEGMENTS = 256
/** Segments may grow to the size of the catalog's snapshot, or to this if that is less. */
const SEGMENT_ALLOWANCE = 256 * KiB
/** About what a row takes in a segment. */
const ROW_BYTES = 64

/** The slow work that not every push does. */
export interface Extras {
  /** Uploads the catalog whole if it has many segments, or if they hold what was erased. */
  compact?: boolean
  /** Uploads the virtual machines that have hibernated since the last such push. */
  withMachines?: boolean
}

export interface Upload {
  state: HomeState
  /** Call it once `state` is published. */
  confirm(): void
}

/** What the catalog's part of a state consists of. */
interface CatalogBlobs {
  catalog: BlobRef[]
  segments: BlobRef[]
}

export class Uploader {
  private readonly store: Store
  private readonly writer: BlobWriter
  private readonly changes: RowChanges
  private published: HomeState | undefined
  /** The catalog's count of erasures when the published state was taken. */
  private erasures = 0
  /** The blobs of archives by their versions. Those of a failed push are here too, so that the next one goes on from it. */
  private archived = new Map<string, BlobRef[]>()

  constructor(store: Store, writer: BlobWriter, from: HomeState | undefined, onChange: () => void) {
    this.store = store
    this.writer = writer
    this.changes = new RowChanges(store.catalog, onChange)
    if (from) this.adopt(from)
  }

  get state(): HomeState | undefined {
    return this.published
  }

  /** Reads the catalog before it first waits, so the state is that of the moment of the call. */
  async upload({ compact, withMachines = false }: Extras): Promise<Upload> {
    const { store, writer, changes, published: last } = this
    const { erasures } = store.catalog
    const { count, mark } = changes.pending()
    const holdsErased = erasures > this.erasures || last?.head.holdsErased === true
    const isWorthCompacting =
      holdsErased || (last !== undefined && (last.manifest.segments.length > 0 || needsCompacting(last)))
    const base = last && !(compact && isWorthCompacting) && hasRoomFor(last, count) ? last : undefined
    const plans = planPacks(store, last?.manifest.packs ?? [])
    const [rows, packs, archives] = await allEnded([
      base ? this.pushSegment(base, count) : this.pushSnapshot(),
      inTurn(plans, (plan) => pushPack(store, writer, plan)),
      this.pushArchives(withMachines),
    ])

    const listed = base?.manifest.segments.length ?? 0
    const inManifest = rows.segments.length - listed > SEGMENTS_IN_HEAD ? rows.segments.length : listed
    const manifest = { catalog: rows.catalog, segments: rows.segments.slice(0, inManifest), packs, archives }
    const isSame = last !== undefined && isDeepStrictEqual(manifest, last.manifest)
    const head: HomeState['head'] = {
      format: HOME_FORMAT,
      manifest: isSame ? last.head.manifest : await writer.write(JSON.stringify(manifest)),
      segments: rows.segments.slice(inManifest),
      holdsErased: holdsErased && base !== undefined,
    }
    const confirm = (): void => {
      changes.forget(mark)
      this.erasures = erasures
      this.adopt({ head, manifest })
    }
    return { state: { head, manifest }, confirm }
  }

  private adopt(state: HomeState): void {
    this.published = state
    this.archived = new Map(state.manifest.archives.map(({ version, blobs }) => [version, blobs]))
  }

  private async pushSegment(base: HomeState, count: number): Promise<CatalogBlobs> {
    const added = count > 0 ? [await this.writer.write(this.changes.read())] : []
    return { catalog: base.manifest.catalog, segments: [...segmentsOf(base), ...added] }
  }

  private async pushSnapshot(): Promise<CatalogBlobs> {
    const file = toText(this.store.path('tmp', randomUUID()))
    try {
      writeFileSync(file, '', { mode: 0o600 })
      this.store.catalog.copyTo(file)
      return { catalog: await this.writer.writeAll(runsOf(file, 0, statSync(file).size)), segments: [] }
    } finally {
      rmSync(file, { force: true })
    }
  }

  private async pushArchives(withMachines: boolean): Promise<Archive[]> {
    const { store, archived } = this
    const files = [...listFiles(store)].filter(
      ([path, version]) => withMachines || !isOfMachine(path) || this.isPublished(version),
    )
    const added = files.filter(([, version]) => !archived.has(version))
    for (const [path, version] of added)
      archived.set(version, await this.writer.writeAll(archive(toBytes(join(store.home, path)))))
    // A version never comes back, so the blobs of a file that changed are never used.
    const now = added.length > 0 ? listFiles(store) : undefined
    for (const [path, version] of added) if (now?.get(path) !== version) throw new ChangedMeanwhile(path)
    return files.map(([path, version]) => ({ path, version, blobs: archived.get(version) ?? [] }))
  }

  private isPublished(version: string): boolean {
    return this.published?.manifest.archives.some((each) => each.version === version) ?? false
  }
}

/** Whether a snapshot of the catalog should soon replace the segments. No step waits for that if it can be helped. */
export function needsCompacting(state: HomeState): boolean {
  const segments = segmentsOf(state)
  return state.head.holdsErased || segments.length > MOST_SEGMENTS / 2 || sizeOf(segments) > allowanceOf(state)
}

/** Whether a segment of `count` rows can be added. A larger one would cost about as much as a snapshot. */
function hasRoomFor(state: HomeState, count: number): boolean {
  return segmentsOf(state).length < MOST_SEGMENTS && count * ROW_BYTES <= allowanceOf(state)
}

function allowanceOf({ manifest }: HomeState): number {
  return Math.max(SEGMENT_ALLOWANCE, sizeOf(manifest.catalog))
}

async function inTurn<T, Result>(items: T[], work: (item: T) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = []
  for (const item of items) results.push(await work(item))
  return results
}
