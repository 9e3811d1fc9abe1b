// The webhook that rebuilds a template after a push.

import type { IncomingMessage } from 'node:http'
import { z } from 'zod'
import type { TemplateRow } from '../../control/index.ts'
import { PawlError } from '../../model/errors.ts'
import { noteChangeFor, noteRequest } from '../../model/request-context.ts'
import { badSignature, readSigned, webhookSecret } from '../previews/webhook-signatures.ts'
import type { Derive } from '../signing.ts'

const push = z.looseObject({ ref: z.string().optional(), deleted: z.boolean().optional() })

export function webhookOf(derive: Derive, { id }: Pick<TemplateRow, 'id'>): { path: string; secret: string } {
  return { path: `/v1/template-hooks/${id}`, secret: webhookSecret(derive, `template ${id}`) }
}

/** Verifies a request for `template`, and calls `build` if it reports a push to its branch. Returns whether it did. */
export async function deliverPush(
  derive: Derive,
  template: TemplateRow | undefined,
  request: IncomingMessage,
  build: (template: TemplateRow) => Promise<void>,
): Promise<boolean> {
  noteRequest({ protocol: 'webhook', subject: template && { template: template.name } })
  if (!template?.git || !template.follows) throw badSignature()
  const { body } = await readSigned(webhookOf(derive, template).secret, request)
  if ((request.headers['x-github-event'] ?? 'push') !== 'push') return false
  const { ref, deleted } = readPush(body.toString())
  const { origin, branch } = template.git
  const followed = branch ? [`refs/heads/${branch}`] : [origin.ref, `refs/tags/${origin.ref}`]
  if (deleted || (ref !== undefined && !followed.includes(ref))) return false
  noteChangeFor(template.tenant, { template: template.name })
  await build(template)
  return true
}

/** GitHub sends the JSON as it is, or as the field `payload` of a form. */
function readPush(body: string): z.output<typeof push> {
  const json = body.startsWith('payload=') ? new URLSearchParams(body).get('payload') : body.trim()
  try {
    return push.parse(JSON.parse(json || '{}'))
  } catch (cause) {
    throw new PawlError('invalid', 'the body must be empty, or a JSON object such as a push event', { cause })
  }
}
