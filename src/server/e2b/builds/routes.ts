// The calls of E2B's `Template` API. A template's id is its name.

import { randomUUID } from 'node:crypto'
import { createWriteStream, rmSync } from 'node:fs'
import type { IncomingMessage } from 'node:http'
import { pipeline } from 'node:stream/promises'
import { z } from 'zod'
import { parse, savingAs, templateUser, text, unsupported } from '../../../api/index.ts'
import { PawlError } from '../../../model/errors.ts'
import { beyondLimit } from '../../../model/limits.ts'
import { native } from '../../../model/paths.ts'
import { noteCaller, outsideRequest } from '../../../model/request-context.ts'
import { formatBytes, GiB } from '../../../model/units.ts'
import { checkMaySave, findTemplate, noSuchTemplate } from '../../../templates/index.ts'
import type { DaemonServices } from '../../route.ts'
import type { ControlRoute, E2bCall } from '../call.ts'
import { checkNotBuiltIn } from '../templates.ts'
import { awaitedUpload, Build, openBuild, type Upload } from './build.ts'
import { recipe, runBuild } from './steps.ts'

export const UPLOADS = '/template-files/'
const MOST_UPLOADS = 100
const UPLOADED_BYTES = GiB
const DEFAULT_TAG = 'default'

/** How many bytes each build has been sent. */
const received = new WeakMap<Build, number>()

export const BUILD_ROUTES: ControlRoute[] = [
  {
    at: 'POST /v3/templates',
    needs: 'agent',
    status: 201,
    async handle({ registry, identity }, _id, body) {
      const given = parse(z.object({ name: text, tags: z.array(text).default([]) }), body)
      const [name = '', ...tags] = [...given.name.split(':'), ...given.tags]
      if (tags.some((tag) => tag !== DEFAULT_TAG)) throw unsupported('tags on templates', 'give each its own name')
      checkNotBuiltIn(name)
      await checkMaySave(registry, savingAs(identity, name))
      const { id } = new Build(name, identity)
      return { templateID: name, buildID: id, names: [name], aliases: [name], tags: [DEFAULT_TAG], public: false }
    },
  },
  {
    at: 'GET /templates/aliases/:id',
    needs: 'viewer',
    async handle({ registry, identity }, name) {
      const found = await findTemplate(registry, templateUser(identity), name)
      if (!found) throw noSuchTemplate(name)
      return { templateID: name, public: found.isShared }
    },
  },
  {
    at: 'GET /templates/:id/files/:hash',
    needs: 'agent',
    status: 201,
    handle(call, name) {
      const { registry, identity, request } = call
      const [{ uploads }, hash] = [openBuild(identity, name), partOfPath(call, 4)]
      if (uploads.size >= MOST_UPLOADS) throw beyondLimit(`a template can have ${MOST_UPLOADS} COPY steps`)
      if (uploads.has(hash)) return { present: true }
      const file = native(registry.store.path('tmp', randomUUID())).toString()
      const upload: Upload = { secret: randomUUID(), file, state: 'awaited' }
      uploads.set(hash, upload)
      return { present: false, url: `${schemeOf(request)}://${request.headers.host}${UPLOADS}${upload.secret}` }
    },
  },
  {
    at: 'POST /v2/templates/:id/builds/:build',
    needs: 'agent',
    handle(call, name, body) {
      const build = openBuild(call.identity, name, partOfPath(call, 5))
      if (build.status !== 'waiting') throw new PawlError('conflict', 'the build has started already')
      const given = parse(recipe, body)
      build.status = 'building'
      void outsideRequest(() => runBuild(call, build, given))
    },
  },
  {
    at: 'GET /templates/:id/builds/:build/status',
    needs: 'agent',
    handle(call, name) {
      const { id, status, reason, entries } = openBuild(call.identity, name, partOfPath(call, 4))
      const logEntries = entries.slice(Number(call.query.get('logsOffset')) || 0)
      return { templateID: name, buildID: id, status, reason, logEntries, logs: logEntries.map((each) => each.message) }
    },
  },
]

/** Takes the archive of a COPY step. The SDK sends no key with it, so the secret in the path stands in for one. */
export async function receiveUpload({ quotas }: DaemonServices, request: IncomingMessage, path: string): Promise<void> {
  const { build, upload } = (request.method === 'PUT' && awaitedUpload(path.slice(UPLOADS.length))) || {}
  if (!build || !upload) throw new PawlError('not-found', 'no build waits for this upload')
  noteCaller(build.identity)
  const limited = async function* (chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      const bytes = (received.get(build) ?? 0) + chunk.length
      received.set(build, bytes)
      if (bytes > UPLOADED_BYTES) throw beyondLimit(`a template's COPY steps can have ${formatBytes(UPLOADED_BYTES)}`)
      yield chunk
    }
  }
  upload.state = 'arriving'
  const file = createWriteStream(upload.file, { mode: 0o600 })
  try {
    await pipeline(quotas.meter(build.identity, limited(request.iterator({ destroyOnReturn: false }))), file)
    if (![...build.uploads.values()].includes(upload)) throw new PawlError('not-found', 'the build has ended')
  } catch (error) {
    request.resume()
    await new Promise((closed) => file.close(closed))
    rmSync(upload.file, { force: true })
    upload.state = 'awaited'
    throw error
  }
  upload.state = 'complete'
  upload.release = quotas.hold(build.identity, file.bytesWritten)
}

function partOfPath({ request }: E2bCall, index: number): string {
  return request.url?.split(/[/?]/)[index] ?? ''
}

function schemeOf({ socket, headers }: IncomingMessage): string {
  return 'encrypted' in socket || headers['x-forwarded-proto'] === 'https' ? 'https' : 'http'
}
