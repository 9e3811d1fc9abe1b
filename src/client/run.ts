import { Channel, type Handlers } from '../protocol/channel.ts'
import type { RunCalls, RunEvents } from '../protocol/run.ts'
import type { Connection } from './connection.ts'

export type RunChannel = Channel<RunCalls, RunEvents>

/** Opens a channel on which one command can be run in a workspace. */
export async function openRun(
  connection: Connection,
  workspace: number,
  events: Handlers<RunEvents>,
): Promise<RunChannel> {
  return new Channel(await connection.upgrade(`/workspaces/${workspace}/run`), 'the daemon', events)
}
