// Previews and webhooks in a cluster. The gateways listen for them, under the domain that the cluster file names.
import type { IncomingMessage, ServerResponse } from 'node:http'
import { hostNameOf, isPreviewName, servedBy } from '../../api/index.ts'
import type { PreviewSettings } from '../../cluster/index.ts'
import { PawlError } from '../../model/errors.ts'
import type { Notice } from '../../protocol/api.ts'
import type { Domain } from '../previews/domains.ts'
import { Previews } from '../previews/previews.ts'

const HTTPS_PORT = 443

export class PreviewsBehindGateways extends Previews {
  override readonly usualDomain: string

  constructor({ domain }: PreviewSettings, ...parts: ConstructorParameters<typeof Previews>) {
    super(...parts)
    this.usualDomain = domain
  }

  override async start(): Promise<void> {
    // A worker listens only for gateways.
  }

  /** Previews are served on the API's port, so it notes the port at which the caller reached a gateway. */
  override async prepare(name: string, given: Domain, request: IncomingMessage): Promise<Notice[]> {
    if (name !== this.usualDomain || Object.values(given).some((value) => value !== undefined))
      throw new PawlError('refused', `this cluster serves previews and webhooks only below ${this.usualDomain}`, {
        hint: 'its domain and certificate are set under `previews:` in the cluster file',
      })
    const port = Number(/:(\d+)$/.exec(request.headers.host ?? '')?.[1] ?? HTTPS_PORT)
    if (port !== (await this.portOf())) this.catalog.keepFact('preview port', port)
    return []
  }

  override async answerPassedOn(request: IncomingMessage, response: ServerResponse): Promise<boolean> {
    const host = hostNameOf(request)
    if (!servedBy(request)?.isLink || !isPreviewName(host, this.usualDomain)) return false
    await this.answer(host, request, response, request.headers.upgrade ? request.socket : response)
    return true
  }

  protected override async portOf(): Promise<number> {
    return this.catalog.fact<number>('preview port') ?? HTTPS_PORT
  }
}
