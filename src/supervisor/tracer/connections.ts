// Which connections leave the workspace, and which step's server takes the others.
// Nothing can leave by itself: the workspace's network namespace has no route out.

import { close } from '../../linux/libc.ts'
import {
  boundAddress,
  type InternetAddress,
  isListening,
  isUnconnected,
  takeStreamSocket,
} from '../../linux/sockets.ts'
import type { BytePath } from '../../model/paths.ts'
import type { Server } from '../../protocol/effects.ts'
import { HOOK_ADDRESS, NAME_SERVER } from '../../protocol/home.ts'
import type { Caller } from './callers.ts'

const LOOPBACK = /^(127|0)\.|^(0000:){7}000[01]$/

export class Connections {
  /** Every port that was listened on, with the process that did so last. 0 stands for one that the kernel chose at the last moment. */
  private readonly ports = new Map<number, Server>()
  /** The same for Unix sockets, by their real paths, or by `@` and an abstract name. */
  private readonly sockets = new Map<BytePath, Server>()

  /** Gives the port, for a TCP socket. `resolve` gives the real path of a path of the caller's. */
  listen(caller: Caller, fd: number, resolve: (path: BytePath) => BytePath | undefined): number | undefined {
    const address = boundAddress(caller.process, fd)
    const server = { tag: caller.tag, pid: caller.pid }
    if (!address) return undefined
    if ('port' in address) {
      this.ports.set(address.port, server)
      return address.port
    }
    this.sockets.set(address.name === undefined ? (resolve(address.path) ?? '') : `@${address.name}`, server)
    return undefined
  }

  /** The server in the workspace that listens at an address. */
  serverAt({ host, port }: InternetAddress): Server | undefined {
    const server = LOOPBACK.test(host) && host !== HOOK_ADDRESS.host && (this.ports.get(port) ?? this.ports.get(0))
    return server && isListening(port) ? server : undefined
  }

  serverOfSocket(name: BytePath): Server | undefined {
    return this.sockets.get(name)
  }

  /** The caller's socket, if it is for a TCP connection. Call it for an address at which no server listens. */
  leaving(caller: Caller, fd: number, { host }: InternetAddress): number | undefined {
    const socket = host === NAME_SERVER ? undefined : takeStreamSocket(caller.process, fd)
    if (socket === undefined || isUnconnected(socket)) return socket
    close(socket)
    return undefined
  }
}
