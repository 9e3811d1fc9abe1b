// Verifies webhook requests, which are signed in the manner of Standard Webhooks or of GitHub.
import { createHmac } from 'node:crypto'
import type { IncomingHttpHeaders, IncomingMessage } from 'node:http'
import { PawlError } from '../../model/errors.ts'
import { WEBHOOK_BODY_BYTES } from '../../model/limits.ts'
import { readBody } from '../answers.ts'
import { isSameSecret } from '../same-secret.ts'
import type { Derive } from '../signing.ts'

const PREFIX = 'whsec_'
const TOLERANCE_SECONDS = 300

/** A trigger, as far as its secret depends on it. */
export interface Webhook {
  id: number
  host?: string | undefined
}

export function triggerSecret(derive: Derive, { id, host }: Webhook): string {
  return webhookSecret(derive, `${id} ${host}`)
}

export function webhookSecret(derive: Derive, purpose: string): string {
  return PREFIX + derive(`webhook ${purpose}`).toString('base64')
}

/** A webhook that does not exist gives this error too. */
export function badSignature(): PawlError {
  return new PawlError('unauthorized', 'the signature is missing, wrong or too old')
}

/** Reads the body of a request, which must be signed with `secret`. */
export async function readSigned(
  secret: string,
  request: IncomingMessage,
): Promise<{ id: string | undefined; body: Buffer }> {
  const { headers } = request
  const isSigned = headers['webhook-signature'] ?? headers['x-hub-signature-256']
  const body = isSigned ? await readBody(request, WEBHOOK_BODY_BYTES) : undefined
  const delivery = body && verify(secret, headers, body)
  if (!body || !delivery) throw badSignature()
  return { ...delivery, body }
}

function verify(secret: string, headers: IncomingHttpHeaders, body: Buffer): { id: string | undefined } | undefined {
  const [id, time, signatures, hub, delivery] = [
    'webhook-id',
    'webhook-timestamp',
    'webhook-signature',
    'x-hub-signature-256',
    'x-github-delivery',
  ].map((name) => headers[name]?.toString())
  if (hub)
    return isSameSecret(hub, `sha256=${createHmac('sha256', secret).update(body).digest('hex')}`)
      ? { id: delivery }
      : undefined
  const key = Buffer.from(secret.slice(PREFIX.length), 'base64')
  const expected = `v1,${createHmac('sha256', key).update(`${id}.${time}.`).update(body).digest('base64')}`
  const isFresh = Math.abs(Date.now() / 1000 - Number(time)) <= TOLERANCE_SECONDS
  return id && isFresh && signatures?.split(' ').some((each) => isSameSecret(each, expected)) ? { id } : undefined
}
