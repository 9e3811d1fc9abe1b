// Verifies and delivers webhook requests, which are signed in the manner of Standard Webhooks or of GitHub.

import { createHmac } from 'node:crypto'
import type { IncomingHttpHeaders, IncomingMessage } from 'node:http'
import { isSameSecret, readBody } from '../api/index.ts'
import type { KnownTrigger, Triggers } from '../exec/index.ts'
import { PawlError } from '../model/errors.ts'
import { WEBHOOK_BODY_BYTES } from '../model/limits.ts'
import { noteChangeFor, noteRequest } from '../model/request-context.ts'
import type { Catalog } from '../store/index.ts'
import { sha256 } from '../tree/content.ts'
import type { Registry } from '../workspace/index.ts'
import { derive } from './signing.ts'

const PREFIX = 'whsec_'
const TOLERANCE_SECONDS = 300

export function secretOf(catalog: Catalog, { id, host }: KnownTrigger): string {
  return webhookSecret(catalog, `${id} ${host}`)
}

export function webhookSecret(catalog: Catalog, purpose: string): string {
  return PREFIX + derive(catalog, `webhook ${purpose}`).toString('base64')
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

/** Verifies a request and fires its trigger. Returns the step that it started, or null for a repeated delivery. */
export async function deliver(
  registry: Registry,
  triggers: Triggers,
  trigger: KnownTrigger | undefined,
  request: IncomingMessage,
): Promise<{ step: number | null }> {
  noteRequest({ protocol: 'webhook', subject: trigger && { trigger: trigger.id } })
  if (trigger?.kind !== 'webhook') throw badSignature()
  const { body, ...delivery } = await readSigned(secretOf(registry.store.catalog, trigger), request)
  noteChangeFor(registry.get(trigger.workspace).tenant, { trigger: trigger.id })
  return {
    step: (await triggers.fire(trigger.id, { id: delivery.id && sha256(delivery.id).slice(0, 24), body })) ?? null,
  }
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
