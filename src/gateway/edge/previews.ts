// Previews and webhooks. They share the API's port, and have host names of their own. Only a request that the worker
// would serve wakes a home.
import type { IncomingMessage, ServerResponse } from 'node:http'
import {
  badSignature,
  checkPass,
  hostNameOf,
  isPreviewName,
  noSuchPreview,
  readSigned,
  refuseVisitor,
  triggerSecret,
  type Webhook,
} from '../../api/index.ts'
import type { Located, Route } from '../../control/index.ts'
import { noteRequest, noteWorkspace } from '../../model/request-context.ts'
import { answered, passed } from '../routes/ways.ts'
import { type GatewayServices, route } from '../services.ts'

export const previewRoutes = [
  answered(
    route({
      at: 'GET /previews/authority',
      summary: 'The certificate to trust for previews below `localhost`',
      needs: 'viewer',
      handle: ({ previewCertificates }) => ({ certificate: `${previewCertificates.authority.certificate}\n` }),
    }),
  ),
  passed('POST /hooks/:trigger', 'nothing', async (call) => {
    const trigger = await call.directory.route('trigger', String(Number(call.param('trigger'))))
    await deliver(call, trigger, call.request, call.response)
    return undefined
  }),
]

/** Answers a request for the host name of a preview or a webhook. Returns false if it is for another name. */
export async function answerPreview(
  services: GatewayServices,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<boolean> {
  const host = hostNameOf(request)
  if (!isPreviewName(host, services.cluster.previews.domain)) return false
  noteRequest({ protocol: 'preview' })
  await visit(services, host, request, response).catch((failure) => refuseVisitor(request, response, failure))
  return true
}

async function visit(
  services: GatewayServices,
  host: string,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const { directory, derive, tokens, workers } = services
  // As on one machine, a name below `localhost` never leaves the loopback.
  if (host.endsWith('.localhost') && !/^(::1$|(::ffff:)?127\.)/.test(request.socket.remoteAddress ?? ''))
    throw noSuchPreview()
  const preview = await directory.route('preview', host)
  const webhook = !preview && request.method === 'POST' && (await directory.route('webhook', host))
  if (webhook) return deliver(services, webhook, request, response)
  if (!preview || !request.url?.startsWith('/')) throw noSuchPreview()
  const { port, isPublic } = preview.detail as { port: number; isPublic: boolean }
  noteWorkspace({ id: preview.workspace, tenant: preview.tenant })
  noteRequest({ port })
  if (!isPublic) await checkPass(derive, host, request, (token) => tokens.isValid(token))
  await workers.passOn(preview.home, request, response)
}

async function deliver(
  { derive, workers }: GatewayServices,
  found: Located<Route> | undefined,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const webhook = found?.detail as Webhook | undefined
  noteRequest({ protocol: 'webhook', subject: webhook && { trigger: webhook.id } })
  if (!found || !webhook) throw badSignature()
  const { body } = await readSigned(triggerSecret(derive, webhook), request)
  noteWorkspace({ id: found.workspace, tenant: found.tenant })
  await workers.passOn(found.home, request, response, { body })
}
