// A workspace's SSH endpoint. The daemon ends SSH on an upgraded request, which has been authenticated already, so the
// client needs no key.
import { AsyncResource } from 'node:async_hooks'
import type { Socket } from 'node:net'
import type { Connection } from 'ssh2'
import { takeOver } from '../../api/index.ts'
import { SSH_SESSIONS } from '../../model/limits.ts'
import { LONGEST_TIMER_MS } from '../../model/units.ts'
import { SSH_PROTOCOL } from '../../protocol/ssh.ts'
import type { Call } from '../route.ts'
import { forward, forwardToPort } from './forwarding.ts'
import { hostKey } from './host-key.ts'
import { serveSession } from './session.ts'
import { Sockets } from './sockets.ts'
import { Visit } from './visit.ts'

export async function upgradeToSsh(call: Call<unknown>): Promise<void> {
  const { Server } = (await import('ssh2')).default
  const server = new Server({
    hostKeys: [hostKey(call.registry.store.catalog)],
    ident: 'pawl',
    // The library cannot turn its probes off. They would end the connection of a client that is only suspended.
    keepaliveInterval: LONGEST_TIMER_MS,
    // Only what Node computes natively, and no compression, which would cost the daemon's main thread its time.
    algorithms: {
      cipher: ['aes128-gcm@openssh.com', 'aes256-gcm@openssh.com', 'aes128-ctr', 'aes256-ctr'],
      compress: ['none'],
    },
  })
  const socket = takeOver(call.request, call.response, SSH_PROTOCOL) as Socket
  socket.write(`HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: ${SSH_PROTOCOL}\r\n\r\n`)
  // Every channel may wait for the socket. A client that has ended its side can no longer take part in the protocol.
  socket.setMaxListeners(0).once('end', () => socket.destroy())
  const visit = new Visit(call)
  server.on(
    'connection',
    AsyncResource.bind((connection: Connection) => serve(visit, connection)),
  )
  server.injectSocket(socket.setNoDelay())
}

/** The library refuses whatever has no listener: reverse forwarding, and the forwarding of an agent or of X11. */
function serve(visit: Visit, connection: Connection): void {
  const sockets = new Sockets(visit)
  let sessions = 0
  connection
    // The client broke the protocol or left. The library has told it why, if it could.
    .on('error', () => visit.socket.destroySoon())
    .on('authentication', (attempt) => attempt.accept())
    .on('session', (accept, reject) => {
      if (sessions >= SSH_SESSIONS) return reject()
      sessions++
      serveSession(
        visit,
        accept().once('close', () => sessions--),
      )
    })
    .on('tcpip', (accept, reject, { destIP, destPort }) => forwardToPort(visit, { accept, reject }, destIP, destPort))
    .on('openssh.streamlocal', (accept, reject, { socketPath }) =>
      forward(visit, { accept, reject }, (workspace) => sockets.reach(workspace, socketPath)),
    )
}
