// Reaches Unix sockets through a relay that runs in the workspace, so that the rules decide each connection. One relay,
// and so one step, serves a whole SSH connection.
import type { Duplex } from 'node:stream'
import { RELAY } from '../../protocol/ssh.ts'
import type { WorkingCopy, Workspace } from '../../workspace/index.ts'
import { helperJob } from './jobs.ts'
import type { Visit } from './visit.ts'

const GREETING = new RegExp(`^(\\d{1,5}) ([\\da-f]{${RELAY.passwordLength}})\\n$`)

interface Relay {
  workingCopy: WorkingCopy
  port: number
  password: string
}

export class Sockets {
  private readonly visit: Visit
  private relay: Promise<Relay | undefined> | undefined

  constructor(visit: Visit) {
    this.visit = visit
  }

  /** Returns undefined if nothing listens there, or the rules do not allow the connection. */
  async reach(workspace: Workspace, path: string): Promise<Duplex | undefined> {
    const isValid = /^\/[^\0]*$/.test(path) && RELAY.passwordLength + Buffer.byteLength(path) < RELAY.requestBytes
    if (!isValid) return undefined
    this.relay ??= this.start(workspace).catch((error) => {
      this.relay = undefined
      throw error
    })
    const relay = await this.relay
    const tunnel = await relay?.workingCopy.reach(relay.port)
    if (!relay || !tunnel) return undefined
    const request = Buffer.alloc(RELAY.requestBytes)
    request.write(relay.password + path)
    tunnel.write(request)
    if (await isConnected(tunnel)) return tunnel
    return void tunnel.destroy()
  }

  private async start(workspace: Workspace): Promise<Relay | undefined> {
    const { call, caller, socket } = this.visit
    let greet: (line: string) => void
    const greeting = new Promise<string>((resolve) => (greet = resolve))
    const { workingCopy, step, result } = await call.launch(workspace, caller, helperJob('forward'), {
      started: (_, notices) => workspace.pendingNotices.push(...notices),
      output: async (_, bytes) => greet(bytes.toString()),
      suspended: () => undefined,
      isGone: () => socket.destroyed,
    })
    // That closes the relay's input, which ends it.
    const end = (): void => void workingCopy.channel.tell('detach', { tag: step })
    const forget = (): void => {
      socket.off('close', end)
      this.relay = undefined
      greet('')
    }
    if (socket.once('close', end).destroyed) end()
    result.then(forget, forget)
    const [, port, password] = GREETING.exec(await greeting) ?? []
    return password ? { workingCopy, port: Number(port), password } : void end()
  }
}

function isConnected(tunnel: Duplex): Promise<boolean> {
  return new Promise((resolve) => {
    const take = (): void => {
      const answer = tunnel.read(RELAY.connected.length)
      if (!answer) return
      tunnel.off('readable', take)
      resolve(true)
    }
    const refuse = (): void => resolve(false)
    if (tunnel.on('readable', take).once('end', refuse).once('close', refuse).destroyed) refuse()
  })
}
