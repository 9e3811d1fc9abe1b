// What a daemon and a gateway share of serving previews and webhooks on host names of their own.
import { readFileSync, statSync } from 'node:fs'
import type { IncomingMessage, ServerResponse } from 'node:http'
import { PawlError, toPawlError } from '../../model/errors.ts'
import { noteRequest } from '../../model/request-context.ts'
import { logFault } from '../../system/index.ts'
import { loadCertificate } from '../serve.ts'

export function hostNameOf({ headers }: IncomingMessage): string {
  return headers.host?.toLowerCase().replace(/:\d+$/, '') ?? ''
}

/** Whether a name has the form of those that pawl makes up below `domain`. The API never answers for such a name. */
export function isPreviewName(name: string, domain: string): boolean {
  return /^[^.]*-[\da-f]{16}\.(.*)$/.exec(name)?.[1] === domain
}

export function noSuchPreview(): PawlError {
  return new PawlError('not-found', 'there is no such preview')
}

/** Reports a failure in plain text, because a visitor reads it in a browser. */
export function refuseVisitor(request: IncomingMessage, response: ServerResponse, failure: unknown): void {
  logFault('a request to a preview or a webhook failed', failure)
  const { code, status, message, hint } = toPawlError(failure)
  noteRequest({ failure: code })
  if (response.headersSent) request.socket.destroy()
  else
    response
      .writeHead(status, { 'content-type': 'text/plain; charset=utf-8', 'x-content-type-options': 'nosniff' })
      .end(`pawl: ${message}\n${hint ? `hint: ${hint}\n` : ''}`)
}

/** Loads certificates with their keys, and again whenever the files change, so that renewal needs no restart. */
export class CertificateFiles {
  private readonly loaded = new Map<string, { stamp: string } & ReturnType<typeof loadCertificate>>()

  load({
    cert,
    key,
  }: {
    cert?: string | undefined
    key?: string | undefined
  }): ReturnType<typeof loadCertificate> | undefined {
    if (!cert || !key) return undefined
    const known = this.loaded.get(`${cert}\0${key}`)
    try {
      const stamp = [cert, key].map((file) => statSync(file).ctimeMs).join()
      const current =
        known?.stamp === stamp
          ? known
          : { stamp, ...loadCertificate(readFileSync(cert, 'utf8'), readFileSync(key, 'utf8')) }
      this.loaded.set(`${cert}\0${key}`, current)
      return current
    } catch (cause) {
      // Keep the previous pair, because a renewal replaces one file after the other.
      if (known) return known
      throw cause instanceof PawlError
        ? cause
        : new PawlError('invalid', `cannot read the certificate: ${(cause as Error).message}`)
    }
  }
}
