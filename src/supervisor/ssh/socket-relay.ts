// Joins connections to a loopback port with Unix sockets in the workspace. `protocol/ssh.ts` has the messages.
import { randomBytes, timingSafeEqual } from 'node:crypto'
import { once } from 'node:events'
import { realpathSync } from 'node:fs'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'
import type { Readable, Writable } from 'node:stream'
import { isWithin } from '../../model/paths.ts'
import { INSIDE } from '../../protocol/home.ts'
import { RELAY } from '../../protocol/ssh.ts'
import { join } from '../../protocol/tunnels.ts'

/** Prints the port and the password, and serves until `input` ends. */
export async function relayToSockets(input: Readable, output: Writable): Promise<void> {
  const password = randomBytes(RELAY.passwordLength / 2).toString('hex')
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    client.on('error', () => client.destroy())
    // The daemon sees the connection close, and tells its client.
    relay(client, password).catch(() => client.destroy())
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  output.write(`${(server.address() as AddressInfo).port} ${password}\n`)
  await once(input.resume(), 'end')
  process.exit()
}

async function relay(client: Socket, password: string): Promise<void> {
  const request = await new Promise<Buffer>((resolve, reject) => {
    const take = (): void => {
      const bytes = client.read(RELAY.requestBytes)
      if (!bytes) return
      client.off('readable', take)
      resolve(bytes)
    }
    client.on('readable', take).once('end', reject)
  })
  if (!timingSafeEqual(request.subarray(0, password.length), Buffer.from(password))) throw new Error('wrong password')
  const path = request.subarray(password.length, request.indexOf(0)).toString()
  // pawl's own sockets lead out of the workspace.
  if (isWithin(realpathSync(path), INSIDE.directory)) throw new Error("the socket is pawl's own")
  const server = connect({ path, allowHalfOpen: true })
  await once(server, 'connect')
  client.write(RELAY.connected)
  join(client, server)
}
