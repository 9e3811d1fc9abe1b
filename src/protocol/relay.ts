import type { Readable } from 'node:stream'

/** How many chunks may be on their way. More would only fill buffers; fewer would wait for each round trip. */
const WINDOW = 8

/**
 * Hands each chunk of `source` to `send`, and stops reading while too many have not been acknowledged.
 * Gives a function that ends this, and leaves the source paused.
 */
export function relay(source: Readable, send: (bytes: Buffer) => Promise<unknown>): () => void {
  let unacknowledged = 0
  let isStopped = false
  const pass = (bytes: Buffer): void => {
    if (++unacknowledged >= WINDOW) source.pause()
    const acknowledge = (): void => {
      if (unacknowledged-- >= WINDOW && !isStopped) source.resume()
    }
    send(bytes).then(acknowledge, acknowledge)
  }
  source.on('data', pass)
  return () => {
    isStopped = true
    source.off('data', pass).pause()
  }
}
