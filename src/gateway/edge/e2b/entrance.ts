// Serves E2B's protocol on a gateway, and words its errors so that the SDK can tell an outage from a sandbox's end.
import type { IncomingMessage, ServerResponse } from 'node:http'
import {
  e2bCallOf,
  pathAndQuery,
  refuseControl,
  refuseInner,
  refuseRpc,
  refuseWithStatus,
  type Served,
  sandboxIsGone,
  sandboxIsPaused,
  sandboxPortOf,
  sendFailure,
  servedBy,
  whenGone,
} from '../../../api/index.ts'
import type { PawlError } from '../../../model/errors.ts'
import { noteRequest } from '../../../model/request-context.ts'
import type { GatewayServices } from '../../services.ts'
import type { E2bRequest } from './call.ts'
import { answerControl } from './control.ts'
import { answerInner, visit } from './inner.ts'

/** Passes on a request for a sandbox's port. Returns false if the request is for something else. */
export async function proxySandboxPort(
  services: GatewayServices,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<boolean> {
  const served = servedBy(request)
  const port = served && sandboxPortOf(request, served)
  if (!served || !port) return false
  noteRequest({ protocol: 'preview', port: port.port })
  await visit(requestOf(services, served, request, response), port).catch((failure) =>
    sendFailure(request, response, failure, (error) =>
      refuseEnvd(response, error, { sandboxId: port.id, port: port.port }),
    ),
  )
  return true
}

/** Answers a request in E2B's protocol. Returns false if the request is not in that protocol. */
export async function answerE2b(
  services: GatewayServices,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<boolean> {
  const [served, kind] = [servedBy(request), e2bCallOf(request)]
  if (!served || !kind) return false
  noteRequest({ protocol: 'e2b' })
  const asked = requestOf(services, served, request, response)
  let mayBeDone = false
  const passOn: E2bRequest['passOn'] = (...given) => {
    mayBeDone = request.method !== 'GET'
    return asked.passOn(...given)
  }
  const refuse = (error: PawlError): void => {
    if (kind === 'inner') (asked.path.includes('.') ? refuseRpc : refuseEnvd)(response, error)
    // The SDK repeats a call after a 503, which is right only if no worker can have acted on it.
    else if (error.code === 'unavailable' && !mayBeDone) refuseWithStatus(response, 503, error)
    else refuseControl(response, error)
  }
  await (kind === 'inner' ? answerInner : answerControl)({ ...asked, passOn }).catch((failure) =>
    sendFailure(request, response, failure, refuse),
  )
  return true
}

function requestOf(
  services: GatewayServices,
  served: Served,
  request: IncomingMessage,
  response: ServerResponse,
): E2bRequest {
  const [path, query] = pathAndQuery(request)
  return {
    ...services,
    served,
    request,
    response,
    path,
    query: new URLSearchParams(query),
    gone: whenGone(request, response),
    passOn: (home, options) => services.workers.passOn(home, request, response, options),
  }
}

/** The SDK takes a 502 to mean that the sandbox is not running, so an outage of the cluster must not be one. */
function refuseEnvd(response: ServerResponse, error: PawlError, details = {}): void {
  const isNotRunning = [sandboxIsGone(), sandboxIsPaused()].some(({ message }) => message === error.message)
  if (error.code === 'unavailable' && !isNotRunning) refuseWithStatus(response, 503, error, details)
  else refuseInner(response, error, details)
}
