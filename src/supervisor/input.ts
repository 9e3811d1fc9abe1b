// A command's stdin, where its client wants to know afterwards how much of it was read.
import { closeSync, writeSync } from 'node:fs'
import { Socket } from 'node:net'
import { bytesInPipe, offsetOf, openInMemory } from '../linux/processes/input.ts'
import { makePipe } from '../linux/processes/spawn.ts'
import { errnoOf } from '../model/errors.ts'
import type { Sink } from './streams.ts'

export interface MeteredInput {
  /** The command's end. It stays open until `finish`. */
  fd: number
  sink?: Sink
  /** Gives how many bytes the command has read. Call once, when it has ended. */
  finish(): number
}

/** A copy of a file, in which a command such as `head -n 1` can seek back over what it did not want. */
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
      // A socket does not say how much of a write is done, so it gets only one byte, with which to wait for room.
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
