// Takes the files that are sent to a sandbox, as a request's whole body or as a multipart form. What cannot be stored as
// it was sent is refused.
import { posix } from 'node:path'
import { pipeline, Readable } from 'node:stream'
import { createGunzip } from 'node:zlib'
import { z } from 'zod'
import { parse, sendJson, text } from '../../api/index.ts'
import { writeFile } from '../../exec/index.ts'
import { PawlError } from '../../model/errors.ts'
import { beyondLimit } from '../../model/limits.ts'
import { formatBytes, MiB } from '../../model/units.ts'
import type { InnerCall } from './call.ts'
import { pathIn } from './entries.ts'
import { checkRoomFor, metadataIn, setMetadata } from './metadata.ts'

/** The name of the form's field that holds a file. */
const FIELD = 'file'
/** A plain field is held in memory, unlike a part that has a file name. */
const FIELD_BYTES = 16 * MiB
const AS_A_FILE = 'send it as a file, with a file name'
const UNENCODED = ['7bit', '8bit', 'binary']

type Take = (filename: string | undefined, content: Readable) => Promise<void>

export async function upload({ sandbox, identity, quotas, query, request, response }: InnerCall): Promise<void> {
  const { headers } = request
  const metadata = metadataIn(headers)
  const written = new Map<string, object>()
  const write: Take = async (filename, content) => {
    const path = pathIn(sandbox, parse(z.object({ path: text.min(1) }), { path: query.get('path') ?? filename }).path)
    if (written.has(path))
      throw new PawlError('invalid', `the form has several files for ${path}, and only the first was written`)
    checkRoomFor(sandbox, path, metadata)
    await writeFile(sandbox, identity, { path }, quotas.meter(identity, content.iterator({ destroyOnReturn: false })))
    await setMetadata(sandbox, path, metadata)
    written.set(path, { name: posix.basename(path), type: 'file', path, metadata })
  }
  if (/^multipart\//i.test(headers['content-type'] ?? '')) await takeParts(decoded(request), headers, write)
  else await write(undefined, decoded(request))
  if (written.size === 0) throw new PawlError('invalid', `the form has no file, and no field named ${FIELD}`)
  sendJson(response, 200, [...written.values()])
}

function decoded(request: InnerCall['request']): Readable {
  const encoding = request.headers['content-encoding']?.toLowerCase() || 'identity'
  if (encoding === 'identity') return request
  if (encoding !== 'gzip') throw new PawlError('invalid', `an upload cannot have the encoding ${encoding}, only gzip`)
  // An error destroys the last stream, so its reader gets it.
  return pipeline(request, createGunzip(), () => undefined)
}

/** Passes the files of a multipart body to `take`, one after the other. */
async function takeParts(body: Readable, headers: InnerCall['request']['headers'], take: Take): Promise<void> {
  const { default: busboy } = await import('busboy')
  await new Promise<void>((done, fail) => {
    let taken = Promise.resolve()
    const inTurn = (encoding: string, work: () => Promise<void>): void => {
      taken = taken.then(() => {
        if (UNENCODED.includes(encoding)) return work()
        throw new PawlError('invalid', `a part of a form cannot have the transfer encoding ${encoding}`)
      })
      taken.catch(fail)
    }
    const malformed = ({ message }: Error): void => fail(new PawlError('invalid', `bad request: ${message}`))
    try {
      const parser = busboy({
        headers,
        preservePath: true,
        defParamCharset: 'utf8',
        limits: { fieldSize: FIELD_BYTES },
      })
      parser.on('file', (_field, content, { filename, encoding }) => {
        content.on('error', malformed)
        // A multipart form escapes quotes, line feeds and carriage returns in a file's name.
        inTurn(encoding, () => take(filename?.replace(/%(22|0A|0D)/g, decodeURIComponent), content))
      })
      parser.on('field', (name, value, { valueTruncated, encoding }) => {
        if (name !== FIELD) return
        // Read no further until this is written, so that fields do not pile up in memory.
        body.unpipe(parser)
        inTurn(encoding, async () => {
          await take(undefined, contentOf(value, valueTruncated))
          body.unpipe(parser).pipe(parser)
        })
      })
      parser.on('error', malformed).on('close', () => taken.then(done, fail))
      body.on('error', (error) => parser.destroy(error)).pipe(parser)
    } catch (error) {
      malformed(error as Error)
    }
  })
}

/** The bytes of a plain field. The parser has decoded it as text, and has put U+FFFD for the bytes that are not. */
function contentOf(value: string | undefined, isTruncated: boolean): Readable {
  if (isTruncated) throw beyondLimit(`a plain field of a form must be under ${formatBytes(FIELD_BYTES)}`, AS_A_FILE)
  if (value === undefined || value.includes('\uFFFD'))
    throw new PawlError('invalid', 'a plain field of a form must be text in UTF-8', { hint: AS_A_FILE })
  return Readable.from([Buffer.from(value)])
}
