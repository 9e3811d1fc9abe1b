// Which connections leave the workspace. Nothing can leave by itself: its network namespace has no route out.

import { close } from '../../linux/libc.ts'
import {
  type InternetAddress,
  isListening,
  isUnconnected,
  localAddress,
  takeStreamSocket,
} from '../../linux/sockets.ts'
import { HOOK_ADDRESS, NAME_SERVER } from '../../protocol/home.ts'
import type { Tag } from '../../protocol/supervisor.ts'
import type { Caller } from './callers.ts'

const LOOPBACK = /^(127|0)\.|^(0000:){7}000[01]$/

export class Connections {
  /** Every port that was listened on, with the step that did so last. 0 stands for one that the kernel chose at the last moment. */
  private readonly ports = new Map<number, Tag>()

  /** Gives the port. */
  listen(caller: Caller, fd: number): number | undefined {
    const socket = takeStreamSocket(caller.process, fd)
    if (socket === undefined) return undefined
    const port = localAddress(socket)?.port ?? 0
    close(socket)
    this.ports.set(port, caller.tag)
    return port
  }

  isOthers({ tag }: Caller, port: number): boolean {
    return (this.ports.get(port) ?? tag) !== tag
  }

  /** The caller's socket, if it is a TCP connection that nothing in the workspace would take. */
  leaving(caller: Caller, fd: number, { host, port }: InternetAddress): number | undefined {
    const mayBeOwn = LOOPBACK.test(host) && host !== HOOK_ADDRESS.host && (this.ports.has(port) || this.ports.has(0))
    if (host === NAME_SERVER || (mayBeOwn && isListening(port))) return undefined
    const socket = takeStreamSocket(caller.process, fd)
    if (socket === undefined || isUnconnected(socket)) return socket
    close(socket)
    return undefined
  }
}
