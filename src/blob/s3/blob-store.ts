import { hash } from 'node:crypto'
import { open } from 'node:fs/promises'
import { PawlError } from '../../model/errors.ts'
import { inLanes } from '../../model/locks.ts'
import { MiB } from '../../model/units.ts'
import type { BlobStore } from '../blob-store.ts'
import type { S3Client, Xml } from './client.ts'

/** The part size of a multipart upload. S3 allows ten thousand parts, which hold the largest file that pawl takes. */
const PART_BYTES = 8 * MiB
export const LANES = 4

/** A blob store in the keys of a bucket that begin with a prefix. */
export class S3BlobStore implements BlobStore {
  readonly client: S3Client
  private readonly prefix: string

  constructor(client: S3Client, prefix: string) {
    this.client = client
    this.prefix = prefix
  }

  async add(key: string, body: Buffer): Promise<boolean> {
    const expected = ['PreconditionFailed', 'NotImplemented']
    const { code } = await this.client.request('PUT', this.prefix + key, {
      body,
      headers: { 'if-none-match': '*' },
      expected,
    })
    // Some S3 servers do not support conditional writes.
    if (code === 'NotImplemented') await this.put(key, body)
    // The key may have been taken by an earlier try of this request, whose answer was lost.
    return code === undefined || code === 'NotImplemented' || (await this.get(key))?.equals(body) === true
  }

  async put(key: string, body: Buffer): Promise<void> {
    await this.client.request('PUT', this.prefix + key, { body })
  }

  async addFile(key: string, file: string, size: number): Promise<void> {
    if (await this.has(key, size)) return
    const handle = await open(file, 'r')
    const part = async (number: number): Promise<Buffer> => {
      const start = (number - 1) * PART_BYTES
      return (await handle.read(Buffer.alloc(Math.min(PART_BYTES, size - start)), { position: start })).buffer
    }
    try {
      if (size <= PART_BYTES) await this.put(key, await part(1))
      else await this.putParts(key, size, part)
    } finally {
      await handle.close()
    }
  }

  async get(key: string): Promise<Buffer | undefined> {
    const { code, body } = await this.client.request('GET', this.prefix + key, { expected: ['NoSuchKey'] })
    return code ? undefined : body
  }

  async range(key: string, start: number, length: number): Promise<Buffer> {
    const headers = { range: `bytes=${start}-${start + length - 1}` }
    const { status, body } = await this.client.request('GET', this.prefix + key, { headers })
    return status === 206 ? body : body.subarray(start, start + length)
  }

  /** Reads a blob in parts, so that a broken connection loses only one. */
  async *read(key: string, size: number): AsyncGenerator<Buffer> {
    for (let at = 0; at < size; at += PART_BYTES) yield await this.range(key, at, Math.min(PART_BYTES, size - at))
  }

  async list(start: string): Promise<{ key: string; size: number }[]> {
    const query = { 'list-type': '2', prefix: this.prefix + start }
    const pages = await this.pages('', query, ['continuation-token', 'NextContinuationToken'])
    return pages
      .flatMap(({ Contents = [] }) => Contents)
      .map(({ Key, Size }) => ({ key: (Key?.[0] ?? '').slice(this.prefix.length), size: Number(Size?.[0]) }))
  }

  async remove(key: string): Promise<void> {
    await this.client.request('DELETE', this.prefix + key, { expected: ['NoSuchKey'] })
  }

  private async has(key: string, size: number): Promise<boolean> {
    return (await this.list(key)).some((found) => found.key === key && found.size === size)
  }

  private async putParts(key: string, size: number, part: (number: number) => Promise<Buffer>): Promise<void> {
    const { client } = this
    const path = this.prefix + key
    const earlier = await this.unfinished(path)
    const uploadId =
      earlier ?? (await client.request('POST', path, { query: { uploads: '' } })).xml().UploadId?.[0] ?? ''
    const pages = earlier ? await this.pages(path, { uploadId }, ['part-number-marker', 'NextPartNumberMarker']) : []
    const tags = new Map(
      pages
        .flatMap(({ Part = [] }) => Part)
        .map(({ PartNumber, ETag }) => [Number(PartNumber?.[0]), String(ETag?.[0])]),
    )
    const numbers = Array.from({ length: Math.ceil(size / PART_BYTES) }, (_, at) => at + 1)
    await inLanes(LANES, numbers, async (number) => {
      const body = await part(number)
      if (tags.get(number)?.includes(hash('md5', body, 'hex'))) return
      const { headers } = await client.request('PUT', path, { query: { partNumber: String(number), uploadId }, body })
      tags.set(number, String(headers.etag))
    })
    const parts = numbers.map(
      (number) => `<Part><PartNumber>${number}</PartNumber><ETag>${tags.get(number)}</ETag></Part>`,
    )
    const body = Buffer.from(`<CompleteMultipartUpload>${parts.join('')}</CompleteMultipartUpload>`)
    const { code } = await client.request('POST', path, { query: { uploadId }, body, expected: ['NoSuchUpload'] })
    // An earlier try may have completed the upload, and its answer been lost.
    if (code && !(await this.has(key, size)))
      throw new PawlError('io', `the upload of s3://${client.bucket}/${path} was given up by the server`, {
        hint: 'try again',
      })
  }

  /**
   * The id of an interrupted upload to resume. Without the right to list uploads there is none, so each begins afresh.
   */
  private async unfinished(path: string): Promise<string | undefined> {
    const asking = { query: { uploads: '', prefix: path }, expected: ['AccessDenied', 'NotImplemented'] }
    const { Upload = [] } = (await this.client.request('GET', '', asking)).xml()
    return Upload.findLast(({ Key }) => Key?.[0] === path)?.UploadId?.[0]
  }

  /** Fetches every page of a listing. `element` holds the token for the next page, which is sent as `parameter`. */
  private async pages(
    path: string,
    query: Record<string, string>,
    [parameter, element]: [string, string],
  ): Promise<Xml[]> {
    const pages: Xml[] = []
    for (let next: string | undefined; ; ) {
      const page = (
        await this.client.request('GET', path, { query: { ...query, ...(next && { [parameter]: next }) } })
      ).xml()
      const [isTruncated, following] = [page.IsTruncated?.[0], page[element]?.[0]]
      pages.push(page)
      if (isTruncated === 'false') return pages
      if (!following || following === next)
        throw new PawlError('io', `the server's listing of s3://${this.client.bucket} is not S3's`, {
          hint: 'check AWS_ENDPOINT_URL',
        })
      next = following
    }
  }
}
