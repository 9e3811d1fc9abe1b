import type { Readable } from 'node:stream'

/** How many chunks may be on their way. More would only fill buffers; fewer would wait for each round trip. */
const WINDOW = 8

/** Hands each chunk of `source` to `send`, and stops reading while too many have not been acknowledged. */
export function relay(source: Readable, send: (bytes: Buffer) => Promise<unknown>): void {
  let unacknowledged = 0
  source.on('data', (bytes: Buffer) => {
    if (++unacknowledged >= WINDOW) source.pause()
    const acknowledge = (): void => {
      if (unacknowledged-- >= WINDOW) source.resume()
    }
    send(bytes).then(acknowledge, acknowledge)
  })
}
