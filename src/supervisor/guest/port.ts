// The guest's end of the virtio-serial port that connects it to the daemon.
import { openSync, read, write } from 'node:fs'
import type { Duplex } from 'node:stream'
import { KiB } from '../../model/units.ts'
import { GUEST, PORTS } from '../../protocol/guest.ts'
import { GuestLink } from '../../protocol/link.ts'

/** How long to wait before retrying. While no daemon is connected, a read returns at once with no data. */
const ALONE_MS = 20

/**
 * Calls `accept` with the stream of each daemon that connects. Node cannot poll a virtio port, so each read and write
 * takes a thread of its pool.
 */
export function listen(accept: (stream: Duplex) => void): void {
  const port = openSync(`${GUEST.runtime}/${PORTS.stream}`, 'r+')
  const queue: { bytes: Buffer; sent(): void }[] = []
  const writeNext = (): void => {
    const [first] = queue
    if (!first) return
    write(port, first.bytes, (error, written) => {
      if (error) return void setTimeout(writeNext, ALONE_MS)
      first.bytes = first.bytes.subarray(written)
      const done = first.bytes.length === 0 ? queue.shift() : undefined
      writeNext()
      done?.sent()
    })
  }
  const link = new GuestLink((bytes, sent) => queue.push({ bytes, sent }) === 1 && writeNext(), accept)
  const window = Buffer.allocUnsafe(64 * KiB)
  const readNext = (): void =>
    read(port, window, 0, window.length, null, (error, length) => {
      if (error || length === 0) return void setTimeout(readNext, ALONE_MS)
      const data = Buffer.from(window.subarray(0, length))
      readNext()
      link.receive(data)
    })
  readNext()
}
