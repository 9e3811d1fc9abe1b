import type { Readable } from 'node:stream'

/** How many chunks may be in flight. More would only fill buffers; fewer would wait for each round trip. */
const WINDOW = 8

/**
 * Passes each chunk of `source` to `send`, and pauses `source` while too many chunks are unacknowledged. Returns a
 * function that stops relaying and leaves the source paused.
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
