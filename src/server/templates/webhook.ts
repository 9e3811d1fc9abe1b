// The webhook that rebuilds a template after a push.

import type { IncomingMessage } from 'node:http'
import { z } from 'zod'
import { badSignature, readSigned, webhookSecret } from '../../api/index.ts'
import type { TemplateRow } from '../../control/index.ts'
import { PawlError } from '../../model/errors.ts'
import { noteChangeFor, noteRequest } from '../../model/request-context.ts'
import type { Catalog } from '../../store/index.ts'
import type { DaemonServices } from '../route.ts'
import { deriverOf } from '../signing.ts'

const push = z.looseObject({ ref: z.string().optional(), deleted: z.boolean().optional() })

export function webhookOf(catalog: Catalog, { id }: Pick<TemplateRow, 'id'>): { path: string; secret: string } {
  return { path: `/v1/template-hooks/${id}`, secret: webhookSecret(deriverOf(catalog), `template ${id}`) }
}

/** Verifies a request, and returns whether a build follows. */
export async function deliverPush(
  { registry, templateBuilds }: DaemonServices,
  id: string,
  request: IncomingMessage,
): Promise<boolean> {
  const template = await registry.control.templates.withId(id)
  noteRequest({ protocol: 'webhook', subject: template && { template: template.name } })
  if (!template?.git || !template.follows) throw badSignature()
  const { body } = await readSigned(webhookOf(registry.store.catalog, template).secret, request)
  if ((request.headers['x-github-event'] ?? 'push') !== 'push') return false
  const { ref, deleted } = readPush(body.toString())
  const { origin, branch } = template.git
  const followed = branch ? [`refs/heads/${branch}`] : [origin.ref, `refs/tags/${origin.ref}`]
  if (deleted || (ref !== undefined && !followed.includes(ref))) return false
  noteChangeFor(template.tenant, { template: template.name })
  await templateBuilds.notePush(template)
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
