// Makes the daemon, or a cluster's gateway, serve the API on TCP until this process is interrupted.

import { setTimeout } from 'node:timers/promises'
import { Connection } from '../client/connection.ts'
import { toPawlError } from '../model/errors.ts'
import { pawlHome } from '../protocol/home.ts'
import type { Input } from '../protocol/requests.ts'
import { withGateway } from './cluster.ts'
import { leftUnclean } from './commands/daemon.ts'
import { ownEnvironment } from './invocation.ts'
import { warn } from './output.ts'

const RETRY_MS = 200

type Serving = Omit<Input<'POST /serve'>, 'listen' | 'env'> & { listen: string | undefined; usual: string }

/** Returns a connection to this host's daemon, even if PAWL_URL points to another. */
export function ownDaemon(): Connection {
  return new Connection('cli', process.env.PAWL_URL ? { home: pawlHome() } : {})
}

/**
 * Serves the API, and calls `announce` with its URL. Without `listen` it uses the `usual` address, or any port if that
 * is in use.
 */
export async function serveUntilInterrupted(
  daemon: Connection,
  { usual, ...given }: Serving,
  announce: (url: string) => void,
): Promise<void> {
  const request = { ...given, listen: given.listen ?? usual, env: ownEnvironment() }
  const interrupted = whenInterrupted()
  let isAnnounced = false
  // If the daemon crashes, start it again and serve at the same address. After `pawl daemon stop`, the loop ends.
  while (!interrupted.aborted && (!isAnnounced || leftUnclean(daemon.home))) {
    try {
      for await (const { url, warning } of daemon.lines('POST /serve', request, interrupted)) {
        Object.assign(request, {
          listen: request.listen.replace(/\d+$/, url.slice(url.lastIndexOf(':') + 1)),
          ticket: undefined,
        })
        if (!isAnnounced) announce(url)
        if (warning) warn({ message: warning })
        isAnnounced = true
      }
    } catch (error) {
      const { code } = toPawlError(error)
      if (code === 'conflict' && !isAnnounced && !given.listen && request.listen === usual)
        request.listen = '127.0.0.1:0'
      else if (isAnnounced && code === 'unavailable') await setTimeout(RETRY_MS)
      else throw error
    }
  }
}

/** Runs a gateway of the cluster in this process. A load balancer must find it, so it never takes another port. */
export function serveCluster(
  file: string,
  { usual, ...given }: Serving,
  announce: (url: string) => void,
): Promise<void> {
  const options = { ...given, listen: given.listen ?? usual, env: {} }
  return withGateway(({ serve }) =>
    serve(
      file,
      options,
      ({ url, warning }) => (warning ? warn({ message: warning }) : announce(url)),
      whenInterrupted(),
    ),
  )
}

function whenInterrupted(): AbortSignal {
  const interrupted = new AbortController()
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => interrupted.abort())
  return interrupted.signal
}
