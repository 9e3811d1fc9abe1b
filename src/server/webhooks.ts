// Delivers webhook requests to their triggers.

import type { IncomingMessage } from 'node:http'
import { badSignature, readSigned, triggerSecret } from '../api/index.ts'
import type { KnownTrigger, Triggers } from '../exec/index.ts'
import { noteChangeFor, noteRequest } from '../model/request-context.ts'
import { sha256 } from '../tree/content.ts'
import type { Registry } from '../workspace/index.ts'
import { deriverOf } from './signing.ts'

/** Verifies a request and fires its trigger. Returns the step that it started, or null for a repeated delivery. */
export async function deliver(
  registry: Registry,
  triggers: Triggers,
  trigger: KnownTrigger | undefined,
  request: IncomingMessage,
): Promise<{ step: number | null }> {
  noteRequest({ protocol: 'webhook', subject: trigger && { trigger: trigger.id } })
  if (trigger?.kind !== 'webhook') throw badSignature()
  const { body, ...delivery } = await readSigned(triggerSecret(deriverOf(registry.store.catalog), trigger), request)
  noteChangeFor(registry.get(trigger.workspace).tenant, { trigger: trigger.id })
  const { replication } = registry
  // While pushes fail, refuse before the command starts, so that the sender can simply try again.
  if (replication.isFailing) await replication.pushed()
  const step = await triggers.fire(trigger.id, { id: delivery.id && sha256(delivery.id).slice(0, 24), body })
  // A delivery that was acknowledged must not run again on another machine.
  await replication.pushed()
  return { step: step ?? null }
}
