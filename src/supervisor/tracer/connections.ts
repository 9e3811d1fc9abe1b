// Decides which connections leave the workspace, and which step's server receives the others. None can leave without
// the supervisor, because the workspace's network namespace has no route out.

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
  /** The process that last listened on each port. Port 0 stands for any that the kernel picked during `listen`. */
  private readonly ports = new Map<number, Server>()
  /** The same for Unix sockets, by their real paths, or by `@` and an abstract name. */
  private readonly sockets = new Map<BytePath, Server>()

  /** Records a `listen`, and returns the port if it is TCP. `resolve` turns a caller's path into a real path. */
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

  /**
   * Returns a copy of the caller's socket if it is an unconnected TCP socket, whose connection the daemon must make.
   * Call it for an address at which no server in the workspace listens.
   */
  leaving(caller: Caller, fd: number, { host }: InternetAddress): number | undefined {
    const socket = host === NAME_SERVER ? undefined : takeStreamSocket(caller.process, fd)
    if (socket === undefined || isUnconnected(socket)) return socket
    close(socket)
    return undefined
  }
}
