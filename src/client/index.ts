// The package's one entry point. Whatever is exported here must keep working.
import { Connection, type ConnectOptions } from './connection.ts'
import { Pawl } from './pawl.ts'

export { PawlError } from '../model/errors.ts'
export type { Change, Effect, Question, Status, Step, StepDetail } from '../protocol/api.ts'
export type { ExecOptions, ExecResult, Workspace } from './workspace.ts'
export type { ConnectOptions, Pawl }

/** Connects to a daemon. The local one is started if it is not running. */
export async function connect(options: ConnectOptions = {}): Promise<Pawl> {
  const connection = new Connection('sdk', options)
  await connection.json('GET', '/daemon')
  return new Pawl(connection)
}
