// What a home's head and manifest hold. docs/format.md describes the whole format.
import { z } from 'zod'
import { PawlError } from '../model/errors.ts'

export const HOME_FORMAT = 1

/** A blob's key is `homes/HOME/EPOCH.NUMBER.SHA256`. The number counts the blobs of one epoch, so no key is used twice. */
const KEY = /^homes\/([\w-]+)\/(\d+)\.(\d+)\.([\w-]{43})$/

const blobRef = z.object({ key: z.string().regex(KEY), size: z.int() })
export type BlobRef = z.infer<typeof blobRef>
const blobRefs = z.array(blobRef)

const headSchema = z.object({
  format: z.literal(HOME_FORMAT),
  manifest: blobRef,
  /** The changes to the catalog that came after those in the manifest. */
  segments: blobRefs,
  /** Whether the blobs of the catalog still hold rows that were erased or collected. */
  holdsErased: z.boolean(),
})
export type Head = z.infer<typeof headSchema>

/** The first `length` bytes of a pack. */
const packSchema = z.object({ pack: z.int(), length: z.int(), blobs: blobRefs })
export type PushedPack = z.infer<typeof packSchema>

/** A file or directory of PAWL_HOME. It is uploaded again when its `version` changes. */
const archiveSchema = z.object({ path: z.string(), version: z.string(), blobs: blobRefs })
export type Archive = z.infer<typeof archiveSchema>

export const manifestSchema = z.object({
  /** A snapshot of `catalog.db`, and the changes to its rows since then, in order. */
  catalog: blobRefs,
  segments: blobRefs,
  packs: z.array(packSchema),
  archives: z.array(archiveSchema),
})
export type Manifest = z.infer<typeof manifestSchema>

/** A published state of a home. */
export interface HomeState {
  head: Head
  manifest: Manifest
}

export function parseHead(text: string): Head {
  const { format } = parseJson(text, z.object({ format: z.int() }), 'its head')
  if (format > HOME_FORMAT) {
    const message = `the workspace's home has format ${format}; this pawl reads ${HOME_FORMAT}. Nothing was changed.`
    throw new PawlError('newer-format', message, { hint: 'upgrade pawl on this machine' })
  }
  return parseJson(text, headSchema, 'its head')
}

export function parseJson<T>(text: string, schema: z.ZodType<T>, what: string): T {
  try {
    return schema.parse(JSON.parse(text))
  } catch (cause) {
    throw damagedHome(`${what} is illegible`, cause)
  }
}

export function damagedHome(problem: string, cause?: unknown): PawlError {
  const hint = 'restore the missing or changed object from a backup or an earlier version of the bucket'
  return new PawlError('damaged', `the workspace's home in S3 is damaged: ${problem}`, { hint, cause })
}

export function directoryOf(home: string): string {
  if (!/^[\w-]+$/.test(home)) throw new PawlError('invalid', `${JSON.stringify(home)} is not the id of a home`)
  return `homes/${home}/`
}

/** Undefined for a key that pawl did not make. */
export function parseKey(key: string): { home: string; epoch: number; number: number; hash: string } | undefined {
  const [, home, epoch, number, hash] = KEY.exec(key) ?? []
  return home && hash ? { home, epoch: Number(epoch), number: Number(number), hash } : undefined
}

export function segmentsOf({ head, manifest }: HomeState): BlobRef[] {
  return [...manifest.segments, ...head.segments]
}

/** Every blob that a state needs. */
export function blobsOf(state: HomeState): BlobRef[] {
  const { catalog, packs, archives } = state.manifest
  const files = [...packs, ...archives].flatMap(({ blobs }) => blobs)
  return [state.head.manifest, ...catalog, ...segmentsOf(state), ...files]
}

export function sizeOf(blobs: BlobRef[]): number {
  return blobs.reduce((sum, { size }) => sum + size, 0)
}
