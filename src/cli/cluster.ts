// Loads the gateway's bundle into this process, for the verbs that take `--cluster`.
import { createRequire } from 'node:module'
import { type ErrorJson, errorFromJson } from '../model/errors.ts'
import { packagePath } from '../model/programs.ts'
import type { GatewayProgram } from '../protocol/requests.ts'

export function withGateway<T>(use: (gateway: GatewayProgram) => Promise<T>): Promise<T> {
  const gateway = createRequire(import.meta.url)(packagePath('dist/gateway.cjs')) as GatewayProgram
  return use(gateway).catch((error: ErrorJson) => Promise.reject(errorFromJson(error)))
}
