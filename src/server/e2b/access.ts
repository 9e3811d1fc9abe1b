// Finds the sandbox and the token that an inner call stands for.
import { setImmediate } from 'node:timers/promises'
import { signerOf, tokenBehind } from '../../api/index.ts'
import { Mutex } from '../../model/locks.ts'
import { deriverOf } from '../signing.ts'
import type { E2bCall } from './call.ts'

type Asked = Pick<E2bCall, 'registry' | 'request' | 'query' | 'gone'>

/** How many sandboxes are tried for signed links in one turn of the event loop, however many links are waiting. */
const BATCH = 20
const turns = new Mutex()

export async function addressee(asked: Asked): Promise<{ id: string; token: number | undefined }> {
  const { headers, method } = asked.request
  const derive = deriverOf(asked.registry.store.catalog)
  const id = headers['e2b-sandbox-id']?.toString()
  if (id === undefined) return signerOf(derive, method, asked.query, usableSandboxes(asked))
  return { id, token: tokenBehind(derive, id, 'access', headers['x-access-token']) }
}

/**
 * The sandboxes that could answer a signed link, newest first. Anybody can send a link, so the search gives way to the
 * daemon's other work, and ends when the sender has gone.
 */
async function* usableSandboxes({ registry, gone }: Asked): AsyncGenerator<{ id: string; tokens: number[] }> {
  for (let before = Number.MAX_SAFE_INTEGER; !gone.aborted; ) {
    await turns.run(() => setImmediate())
    const batch = registry.table.usableSandboxes(before, BATCH)
    for (const { name, tokens } of batch) yield { id: name, tokens: JSON.parse(tokens) }
    const last = batch[BATCH - 1]
    if (!last) return
    before = last.id
  }
}
