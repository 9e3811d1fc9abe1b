// Forwards an SSH client's connections to servers in the workspace, and to no other place.
import type { Duplex } from 'node:stream'
import type { ServerChannel } from 'ssh2'
import { TUNNELS } from '../../model/limits.ts'
import { logFault } from '../../store/index.ts'
import type { Workspace } from '../../workspace/index.ts'
import { Sender } from './sender.ts'
import type { Visit } from './visit.ts'

const LOOPBACK = ['localhost', '127.0.0.1', '::1', '0.0.0.0']

interface Opening {
  accept(): ServerChannel
  reject(): void
}

export function forwardToPort(visit: Visit, opening: Opening, host: string, port: number): void {
  if (!LOOPBACK.includes(host.toLowerCase()) || port < 1 || port > 65_535) opening.reject()
  else void forward(visit, opening, async ({ workingCopy }) => workingCopy?.reach(port))
}

/** Wakes the workspace, and joins a new channel to the stream that `reach` opens. Never rejects. */
export async function forward(
  visit: Visit,
  { accept, reject }: Opening,
  reach: (workspace: Workspace) => Promise<Duplex | undefined>,
): Promise<void> {
  const { closed, close } = visit.lifetime()
  let tunnel: Duplex | undefined
  try {
    tunnel = await visit.admit(closed, async (workspace) => {
      const notices = await visit.wake(workspace)
      workspace.pendingNotices.push(...notices)
      const stream = (workspace.workingCopy?.tunnels.size ?? 0) < TUNNELS ? await reach(workspace) : undefined
      // These bytes already count as usage on the SSH connection.
      if (stream) workspace.workingCopy?.tunnels.leaveUncounted(stream)
      return stream
    })
    if (!tunnel || closed.aborted) return reject()
    await carry(visit, accept(), tunnel, { closed, close })
  } catch (error) {
    logFault('could not forward a connection over SSH', error)
    reject()
  } finally {
    tunnel?.destroy()
    close()
  }
}

/** Carries data both ways until both have ended, or one side breaks off. */
async function carry(
  { socket }: Visit,
  channel: ServerChannel,
  tunnel: Duplex,
  { closed, close }: ReturnType<Visit['lifetime']>,
): Promise<void> {
  const sender = new Sender(channel, socket, closed)
  // The library reports a closed channel only after its data has been read, and the tunnel then holds the last of that.
  channel.once('close', () => tunnel.end(close)).pipe(tunnel)
  tunnel.on('data', (bytes: Buffer) => {
    tunnel.pause()
    void sender.send('stdout', bytes).then(() => tunnel.resume())
  })
  // The channel's `end` would close both directions.
  tunnel.once('end', () => void sender.flushed().then(() => closed.aborted || channel.eof()))
  await new Promise((resolve) => {
    closed.addEventListener('abort', resolve)
    if (tunnel.once('close', resolve).destroyed) resolve(undefined)
  })
  await sender.flushed()
  channel.unpipe(tunnel).resume().close()
}
