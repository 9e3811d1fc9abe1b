// The ways in which a gateway can serve a route.
import {
  type ApiRoute,
  checkPermitted,
  type InputOf,
  inputOf,
  parse,
  parseJson,
  type Routed,
  readBody,
  sendAnswer,
  subjectOf,
  withHintsFor,
} from '../../api/index.ts'
import { PawlError } from '../../model/errors.ts'
import type { Prose } from '../../model/hints.ts'
import { JSON_BODY_BYTES } from '../../model/limits.ts'
import { noteWorkspace } from '../../model/request-context.ts'
import { ENDPOINTS, type Endpoint, type Endpoints } from '../../protocol/endpoints/all.ts'
import type { Asker, Found } from '../directory.ts'
import type { GatewayRoute, GatewayServices } from '../services.ts'

export type At = keyof Endpoints
export type Passed = GatewayServices & Routed & Asker

/** Where a request goes. `input` replaces its body. */
export interface Destination {
  home: string
  input?: object
}

/** The gateway answers by itself. */
export function answered(route: ApiRoute<GatewayServices>): GatewayRoute {
  const serve: GatewayRoute['serve'] = async (services, routed) => {
    const { identity, request, gone } = routed
    checkPermitted(route, identity, request)
    const input = await inputOf(route, request)
    const call = {
      ...services,
      ...routed,
      input,
      get gone() {
        return gone()
      },
    }
    await sendAnswer(route, routed, subjectOf(identity, undefined, input), () => route.handle(call))
  }
  return { ...route, serve }
}

/**
 * The gateway passes the request on to the home that `locate` finds. If it finds none, it has answered by itself. `needs`
 * only keeps a caller from waking a home in vain: the worker checks the caller again, in full.
 */
export function passed(
  at: At,
  needs: ApiRoute['needs'],
  locate: (call: Passed) => Promise<Destination | undefined>,
): GatewayRoute {
  const serve: GatewayRoute['serve'] = async (services, routed) => {
    const { identity, request, response } = routed
    checkPermitted({ needs }, identity, request)
    const found = await withHintsFor(request, subjectOf(identity, undefined, undefined), () =>
      locate({ ...services, ...routed }),
    )
    if (!found) return
    const body = found.input && Buffer.from(JSON.stringify(found.input))
    await services.workers.passOn(found.home, request, response, { body, token: identity.token?.id })
  }
  return { ...(ENDPOINTS[at] as Endpoint), at, needs, serve }
}

/**
 * As `passed`, where the home depends on the request's JSON body. A cluster has no projects on a host, so the worker is
 * never given a `project`.
 */
export function passedByBody<Which extends At>(
  at: Which,
  needs: ApiRoute['needs'],
  locate: (call: Passed, input: InputOf<Which>) => Promise<Destination | undefined>,
): GatewayRoute {
  return passed(at, needs, async (call) => {
    const given = parseJson(await readBody(call.request, JSON_BODY_BYTES)) as object
    const { input: schema } = ENDPOINTS[at] as Endpoint
    const found = await locate(call, (schema && parse(schema, given)) as InputOf<Which>)
    return (
      found && { home: found.home, input: { ...given, ...('project' in given && { project: null }), ...found.input } }
    )
  })
}

/** The gateway refuses, because a cluster has no such thing. */
export function refused(at: At, message: string, hint?: Prose | string): GatewayRoute {
  return passed(at, 'viewer', () => Promise.reject(new PawlError('refused', message, { hint })))
}

/** The home of a workspace that was found, which the logs then name. */
export function homeOf({ home, tenant, info: { id } }: Found<{ id: number }>): Destination {
  noteWorkspace({ id, tenant })
  return { home }
}
