// A command's stdin, for a client that wants to know afterwards how many bytes the command read.
import { closeSync, writeSync } from 'node:fs'
import { Socket } from 'node:net'
import { bytesInPipe, offsetOf, openInMemory } from '../linux/processes/input.ts'
import { makePipe } from '../linux/processes/spawn.ts'
import { errnoOf } from '../model/errors.ts'
import type { Sink } from './streams.ts'

export interface MeteredInput {
  /** The descriptor that the command reads. It stays open until `finish`. */
  fd: number
  sink?: Sink
  /** Gives how many bytes the command has read. Call once, when it has ended. */
  finish(): number
}

/** Stdin from an in-memory file, in which a command such as `head -n 1` can seek back over what it did not use. */
export function copiedInput(content: Buffer): MeteredInput {
  const fd = openInMemory(content)
  const { length } = content
  return {
    fd,
    finish() {
      const offset = offsetOf(fd)
      closeSync(fd)
      return Math.min(offset, length)
    },
  }
}

export function pipedInput(): MeteredInput {
  const { read, write } = makePipe()
  // This also makes the descriptor non-blocking.
  const stream = new Socket({ fd: write, readable: false, writable: true })
  stream.on('error', () => stream.destroy())
  let written = 0
  let queue = Promise.resolve()
  const send = async (bytes: Buffer): Promise<void> => {
    for (let at = 0; at < bytes.length && stream.writable; ) {
      // A Socket does not report partial writes, so it is given only one byte, as a way to wait for room in the pipe.
      const length = tryToWrite(write, bytes, at) || (await whenWritten(stream, bytes.subarray(at, at + 1)))
      at += length
      written += length
    }
  }
  return {
    fd: read,
    sink: {
      write(bytes) {
        queue = queue.then(() => send(bytes))
        return queue
      },
      end() {
        queue = queue.then(() => stream.destroySoon())
      },
    },
    finish() {
      const taken = written - bytesInPipe(read)
      closeSync(read)
      // The `pawl` inside may have put back input that it had read before.
      return Math.max(0, taken)
    },
  }
}

function tryToWrite(fd: number, bytes: Buffer, from: number): number {
  try {
    return writeSync(fd, bytes, from)
  } catch (error) {
    if (errnoOf(error) === 'EAGAIN' || errnoOf(error) === 'EPIPE') return 0
    throw error
  }
}

function whenWritten(stream: Socket, bytes: Buffer): Promise<number> {
  return new Promise((resolve) => stream.write(bytes, (error) => resolve(error ? 0 : bytes.length)))
}
