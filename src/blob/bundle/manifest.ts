// The head of an export: what it is, and the ids from which all its objects are reached. It is signed.
import { z } from 'zod'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { isName, isPackage } from '../../model/names.ts'
import { oneLine } from '../../model/text.ts'
import { ENGINES } from '../../protocol/api.ts'
import { EXPORT_HEAD } from '../../protocol/record.ts'
import * as shapes from '../../protocol/shapes.ts'
import { isSignedBy, type SigningKey } from '../../store/index.ts'

const EXPORT_FORMAT = 1
export const MOST_VIA = 100

export const objectId = z.string().regex(/^[\w-]{43}$/)
export const content = z.object({ content: z.string().regex(/^\+?[\w-]{43}$/), size: z.int().min(0) })
export const name = z.string().refine(isName)
export const image = z.object({
  id: z.string().regex(/^[\da-f]{16}$/),
  name,
  packages: z.array(z.string().refine(isPackage)).optional(),
})

const manifestShape = z.object({
  workspace: name,
  project: z.string().nullable(),
  /** The Git URL that the workspace comes from. `secret` is only a name. */
  git: z
    .object({
      url: z.string().max(2000),
      ref: z.string().optional(),
      secret: z.string().optional(),
      isOperators: z.boolean().optional(),
    })
    .optional(),
  engine: z.enum(ENGINES),
  image: image.optional(),
  exportedAt: z.iso.datetime(),
  key: objectId,
  step: z.int().min(0),
  base: objectId,
  head: objectId,
  via: z
    .array(z.string().regex(/^[\da-f]{16}$/))
    .max(MOST_VIA)
    .optional(),
  indexMarked: z.literal(true).optional(),
  /** The keys of files that were given conflict markers. */
  marked: z.array(z.string()).optional(),
  /** Each is a JSON array of `[step, event]`. */
  pages: z.array(objectId),
  /** The content that holds the ledger, as JSON. */
  ledger: content,
  /** The content that holds the prompts, as JSON, if they were asked for. */
  prompts: content.optional(),
  /** The guest images that the memory checkpoints need. */
  images: z.array(image.extend({ root: content })),
  memory: z.array(z.int()),
  leftBehind: shapes.leftBehind,
})

export type Manifest = z.output<typeof manifestShape>

export function unusable(why: string): PawlError {
  return new PawlError('invalid', `cannot import: ${why}. Nothing was imported.`, { hint: 'export it again' })
}

/** Parses JSON against a schema, or throws an error that says where `what` is malformed. */
export function vet<Shape extends z.ZodType>(shape: Shape, json: Buffer | string, what: string): z.output<Shape> {
  try {
    return shape.parse(JSON.parse(json.toString()))
  } catch (error) {
    const where = error instanceof z.ZodError ? oneLine(error.issues[0]?.path.join('.') ?? '', 100) : ''
    throw unusable(`${what} is malformed${where && ` at ${where}`}`)
  }
}

/** Three lines: the format, the manifest and its signature. */
export function encodeHead(manifest: Manifest, key: SigningKey): Buffer {
  const signed = `${EXPORT_HEAD}${EXPORT_FORMAT}\n${JSON.stringify(manifest)}\n`
  return Buffer.from(`${signed}${key.sign(signed)}\n`)
}

/** Throws unless this first line names an export format that pawl reads. Call it as soon as the line has arrived. */
export function checkFormat(line: string): void {
  const format = line.startsWith(EXPORT_HEAD) ? /^\d{1,9}$/.exec(line.slice(EXPORT_HEAD.length))?.[0] : undefined
  if (!format) throw new PawlError('invalid', prose`cannot import: it is not what ${cli`export`} writes`)
  if (Number(format) !== EXPORT_FORMAT)
    throw new PawlError('newer-format', `the export has format ${format}; this pawl reads ${EXPORT_FORMAT}`, {
      hint: 'upgrade pawl',
    })
}

/**
 * Parses an export's head and checks its signature. That shows only that the manifest is intact and which key signed
 * it, because anyone can make a key.
 */
export function decodeHead([format = '', json = '', signature = '']: string[]): Manifest {
  checkFormat(format)
  const manifest = vet(manifestShape, json, 'its manifest')
  if (isSignedBy(manifest.key, `${format}\n${json}\n`, signature)) return manifest
  throw unusable('its manifest does not match its signature')
}
