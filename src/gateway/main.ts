// The gateway's bundle. The CLI loads it by path for `--cluster`, so that no other command pays for it.
import { errorToJson } from '../model/errors.ts'
import type { GatewayProgram } from '../protocol/requests.ts'
import { createOperatorsToken } from './first-token.ts'
import { runGateway } from './gateway.ts'

export const serve: GatewayProgram['serve'] = (...given) => runGateway(...given).catch(rejectAsJson)
export const createToken: GatewayProgram['createToken'] = (...given) =>
  createOperatorsToken(...given).catch(rejectAsJson)

/** Each bundle has a `PawlError` class of its own, so an error crosses to the CLI as data. */
function rejectAsJson(error: unknown): Promise<never> {
  return Promise.reject(errorToJson(error))
}
