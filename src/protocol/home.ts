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

/** How the names of the CLI's compiled forms in `run/` begin. */
export const COMPILED = 'compiled-'

export function daemonSocket(home: string): string {
  return join(home, 'run/daemon.sock')
}

/** An address for a socket at any depth. It works until `release`, which a server must put off until it closes. */
export function socketAddress(path: string): { address: string; release(): void } {
  if (Buffer.byteLength(path) <= MAX_SOCKET_PATH) return { address: path, release: () => undefined }
  const directory = openSync(dirname(path), 'r')
  return { address: `/proc/self/fd/${directory}/${basename(path)}`, release: () => closeSync(directory) }
}

/** Undefined if nothing listens there. */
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
  about: '/run/pawl/about.json',
}

/** What `INSIDE.about` holds: where the workspace belongs. */
export interface About {
  home: string
  workspace: string
  id: number
  directory: string
}

/** Where an agent's hooks reach the daemon, for those that speak only TCP. Nothing else is served there. */
export const HOOK_ADDRESS = { host: '127.112.97.119', port: 80 }

/** Where the stub that answers for every name listens in a workspace. */
export const NAME_SERVER = '198.18.0.1'

export const GUEST_HOME = '/root'
