// Routes requests to a sandbox's port, by the host name `PORT-ID.DOMAIN` or by two headers.

import type { IncomingMessage, ServerResponse } from 'node:http'
import { admitVisitor, type SandboxPort, sandboxIsGone, TRAFFIC_HEADER } from '../../api/index.ts'
import { PawlError } from '../../model/errors.ts'
import { passOn } from '../previews/pass-on.ts'
import type { DaemonServices } from '../route.ts'
import { deriverOf } from '../signing.ts'
import { ensureRunning, findSandbox } from './sandboxes.ts'

/** How long a request waits for the port to listen. It is brief, because programs written for E2B poll. */
const HOLD_MS = 5000
const NOT_PASSED_ON = [TRAFFIC_HEADER, 'x-access-token', 'e2b-sandbox-id', 'e2b-sandbox-port']

export async function visit(
  parts: DaemonServices,
  { id, port }: SandboxPort,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const { registry, tokens } = parts
  const sandbox = findSandbox(registry, id)
  const access = sandbox && { ...sandbox.ownership.sandbox, tenant: sandbox.tenant }
  const token = await admitVisitor({ derive: deriverOf(registry.store.catalog), tokens }, { id, port }, request, access)
  if (!sandbox) throw sandboxIsGone()
  const lifetime = request.headers.upgrade ? request.socket : response
  if (token !== undefined)
    lifetime.once(
      'close',
      tokens.hold(token, () => request.socket.destroy()),
    )
  for (const name of NOT_PASSED_ON) delete request.headers[name]
  await ensureRunning(parts, sandbox)
  // Close the connection on a pause, because its traffic would wake the workspace again.
  const stopListening = registry.eventBus.listen((event, about) => {
    if (about.id === sandbox.id && event.type === 'state' && event.state === 'paused') request.socket.destroy()
  })
  lifetime.once('close', stopListening)
  await passOn(sandbox, port, request, response, {
    holdMs: HOLD_MS,
    isTls: sandbox.ownership.sandbox.httpsPorts?.includes(port),
    closed: new PawlError('unavailable', 'The sandbox is running but port is not open'),
    host: sandbox.ownership.sandbox.maskRequestHost?.replace(/\$\{PORT\}/g, String(port)),
  })
}
