// Writes a home from S3 into a directory, which is then a PAWL_HOME that lacks only its keys.
import { appendFileSync, existsSync, mkdirSync, renameSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import type { BlobStore } from '../blob/index.ts'
import { PawlError } from '../model/errors.ts'
import { inLanes } from '../model/locks.ts'
import { toBytes } from '../model/paths.ts'
import { applyRowChanges } from '../store/index.ts'
import { allEnded } from './all-ended.ts'
import { unpack } from './archive.ts'
import { BlobReader } from './blobs.ts'
import { BlobCache } from './cache.ts'
import { type BlobRef, type HomeState, manifestSchema, parseHead, parseJson, segmentsOf } from './format.ts'
import { takeOverMachines } from './machines.ts'

const LANES = 2

export interface FetchOptions {
  /** A directory on this machine that keeps the fetched blobs for the next fetch. */
  cache?: string | undefined
}

/**
 * Checks every blob against its hash. The catalog appears last, so a fetch that fails leaves nothing that opens as a
 * store; delete the directory then. Nothing is flushed, because a home is fetched again after a reboot.
 */
export async function fetchHome(
  blobs: BlobStore,
  headText: string,
  directory: string,
  { cache }: FetchOptions = {},
): Promise<HomeState> {
  const catalog = join(directory, 'catalog.db')
  if (existsSync(catalog)) throw new PawlError('conflict', `cannot fetch a home into ${directory}, which holds a store`)
  const reader = new BlobReader(blobs, cache ? new BlobCache(cache) : undefined)
  const head = parseHead(headText)
  const manifest = parseJson((await reader.read(head.manifest)).toString(), manifestSchema, 'its manifest')
  const draft = `${catalog}.draft`
  mkdirSync(join(directory, 'packs'), { recursive: true, mode: 0o700 })
  await allEnded([
    fetchCatalog(reader, { head, manifest }, draft),
    inLanes(LANES, manifest.packs, ({ pack, blobs }) =>
      fetchFile(reader, blobs, join(directory, `packs/${pack}.pack`)),
    ),
    inLanes(LANES, manifest.archives, ({ path, blobs }) =>
      unpack(reader.readAll(blobs), toBytes(join(directory, path))),
    ),
  ])
  await takeOverMachines(directory)
  renameSync(draft, catalog)
  return { head, manifest }
}

async function fetchCatalog(reader: BlobReader, state: HomeState, file: string): Promise<void> {
  const changes: string[] = []
  const readSegments = async (): Promise<void> => {
    for await (const segment of reader.readAll(segmentsOf(state))) changes.push(segment.toString())
  }
  await allEnded([fetchFile(reader, state.manifest.catalog, file), readSegments()])
  applyRowChanges(file, changes)
}

async function fetchFile(reader: BlobReader, blobs: BlobRef[], file: string): Promise<void> {
  writeFileSync(file, '', { mode: 0o600, flag: 'wx' })
  for await (const run of reader.readAll(blobs)) appendFileSync(file, run)
}
