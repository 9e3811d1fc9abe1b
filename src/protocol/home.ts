// Where pawl keeps its data, and how its sockets are reached.
import { closeSync, openSync } from 'node:fs'
import { createConnection, type Socket } from 'node:net'
import { homedir } from 'node:os'
import { basename, dirname, isAbsolute, join, resolve } from 'node:path'

const MAX_SOCKET_PATH = 100

export function pawlHome(env: NodeJS.ProcessEnv = process.env): string {
  const data = env.XDG_DATA_HOME && isAbsolute(env.XDG_DATA_HOME) ? env.XDG_DATA_HOME : join(homedir(), '.local/share')
  return resolve(env.PAWL_HOME || join(data, 'pawl'))
}

/** The name prefix of the CLI's compile cache files in `run/`. */
export const COMPILED = 'compiled-'

export function daemonSocket(home: string): string {
  return join(home, 'run/daemon.sock')
}

/**
 * An address for a Unix socket, even if its path exceeds the kernel's length limit. The address works until `release`
 * is called, so a server must not release it before closing.
 */
export function socketAddress(path: string): { address: string; release(): void } {
  return Buffer.byteLength(path) <= MAX_SOCKET_PATH
    ? { address: path, release: () => undefined }
    : indirectAddress(path)
}

/** As `socketAddress`, but it always names the directory by a descriptor, and so does not show where that is. */
export function indirectAddress(path: string): { address: string; release(): void } {
  const directory = openSync(dirname(path), 'r')
  return { address: `/proc/self/fd/${directory}/${basename(path)}`, release: () => closeSync(directory) }
}

/** Connects to a Unix socket. Returns undefined if nothing listens there. */
export async function connectTo(path: string): Promise<Socket | undefined> {
  let release = (): void => undefined
  try {
    const found = socketAddress(path)
    release = found.release
    return await new Promise<Socket>((connected, failed) => {
      const socket = createConnection(found.address, () => connected(socket)).once('error', failed)
    })
  } catch (error) {
    if (['ENOENT', 'ECONNREFUSED', 'ECONNRESET'].includes((error as NodeJS.ErrnoException).code ?? '')) return undefined
    throw error
  } finally {
    release()
  }
}

/** pawl's own directory in a workspace, which is read-only there, and what is in it. */
export const INSIDE = {
  directory: '/run/pawl',
  bin: '/run/pawl/bin',
  node: '/run/pawl/node',
  api: '/run/pawl/api.sock',
  'ssh-agent': '/run/pawl/ssh-agent.sock',
  'gpg-agent': '/run/pawl/gpg-agent.sock',
  about: '/run/pawl/about.json',
}

/** Where a workspace with no project has the Node that its `pawl` needs, unless the system's directories have it. */
export const MOVED_NODE = '/.node'

/** The content of `INSIDE.about`, which tells a command which workspace it runs in. */
export interface About {
  home: string
  workspace: string
  id: number
  directory: string
}

/** Where hooks that can only use TCP reach the daemon from a workspace. Nothing but hooks is served there. */
export const HOOK_ADDRESS = { host: '127.112.97.119', port: 80 }

/** The address, inside a workspace, of its DNS server. */
export const NAME_SERVER = '198.18.0.1'

export const GUEST_HOME = '/root'

/** A random id that a client sends with each request. `GET /activity` lists only the work for that id. */
export const CLIENT_ID_HEADER = 'pawl-client-id'
