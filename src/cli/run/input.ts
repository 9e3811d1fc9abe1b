// Passes stdin to a command, and afterwards leaves what the command did not read to whoever reads it next, as in
// `while read line; do pawl run …; done < list`. The descriptor itself never goes into the workspace.
import { closeSync, constants, createReadStream, fstatSync, openSync, readFileSync, readSync, writeSync } from 'node:fs'
import type { Readable } from 'node:stream'
import { errnoOf } from '../../model/errors.ts'
import { COPIED_INPUT_BYTES } from '../../model/limits.ts'
import { count, KiB } from '../../model/units.ts'
import type { Warning } from '../../protocol/api.ts'
import { relay } from '../../protocol/relay.ts'

/** The usual capacity of a pipe. */
const PIPE_BYTES = 64 * KiB
/** How long the writer of a pipe has to finish, once the command has left some of its input unread. */
const WRITER_MS = 50

/** Sends input to the command. Empty `bytes` mean the end of input. */
type Send = (bytes: Buffer) => Promise<unknown>

export interface Input {
  /** The whole input, if stdin is a small file. */
  copy?: Buffer
  start(send: Send): void
  /**
   * Leaves the input that the command did not read for the next reader of stdin, and returns a warning if that is not
   * possible. `taken` is the number of bytes that the command read, if known.
   */
  giveBack(taken: number | undefined): Promise<Warning[]>
}

/** Opens stdin for a command that gets it as something other than a terminal. */
export function openInput(): Input {
  const stats = fstatSync(0)
  const offset = stats.isFile() ? offsetOfStdin() : undefined
  return offset === undefined ? new StreamInput(stats.isFIFO()) : fileInput(offset, stats.size - offset)
}

/**
 * Input from a regular file. It is read by position, so that stdin's offset moves only at the end, and only past what
 * the command read.
 */
function fileInput(offset: number, length: number): Input {
  const copy = length <= COPIED_INPUT_BYTES ? readRest(offset) : undefined
  let stop: (() => void) | undefined
  let sent = copy?.length ?? 0
  return {
    ...(copy && { copy }),
    start(send) {
      if (copy) return
      stop = pass(createReadStream('', { fd: 0, start: offset, autoClose: false }), (bytes) => {
        sent += bytes.length
        return send(bytes)
      })
    },
    async giveBack(taken = sent) {
      stop?.()
      skip(taken)
      return []
    },
  }
}

/**
 * Input from a pipe or another stream, where reading consumes the data. Unread bytes can be given back only to a pipe
 * whose writers have all closed it, by writing them into it again.
 */
class StreamInput implements Input {
  private readonly isPipe: boolean
  /** The latest chunks, up to about a pipe's capacity, which is all that could be put back. */
  private readonly recent: Buffer[] = []
  private recentBytes = 0
  private total = 0
  private stop: (() => void) | undefined

  constructor(isPipe: boolean) {
    this.isPipe = isPipe
  }

  start(send: Send): void {
    process.stdin.on('data', (bytes: Buffer) => this.remember(bytes))
    this.stop = pass(process.stdin, send)
  }

  async giveBack(taken: number | undefined): Promise<Warning[]> {
    if (!this.stop) return []
    const { stdin } = process
    this.stop()
    const unread = (): number => (taken === undefined ? 0 : this.total + stdin.readableLength - taken)
    if (this.isPipe && unread() > 0) await this.untilEnd(() => unread() > PIPE_BYTES)
    stdin.pause()
    if (unread() <= 0) return []
    const isWhole = this.isPipe && stdin.readableEnded && unread() <= PIPE_BYTES
    const lost = unread() - (isWhole ? putBack(Buffer.concat(this.recent).subarray(-unread())) : 0)
    if (lost === 0) return []
    return [
      {
        message: `dropped ${count(lost, 'byte')} of stdin, which pawl had read ahead and the command did not use`,
        hint: 'if that input was meant for something else, such as a loop, give pawl `< /dev/null`',
      },
    ]
  }

  private remember(bytes: Buffer): void {
    this.total += bytes.length
    this.recentBytes += bytes.length
    this.recent.push(bytes)
    while (this.recentBytes - (this.recent[0]?.length ?? 0) >= PIPE_BYTES)
      this.recentBytes -= this.recent.shift()?.length ?? 0
  }

  private untilEnd(isTooMuch: () => boolean): Promise<void> {
    const { stdin } = process
    if (stdin.readableEnded || isTooMuch()) return Promise.resolve()
    return new Promise((resolve) => {
      const done = (): void => {
        clearTimeout(timer)
        stdin.pause()
        resolve()
      }
      // Allow one more poll, because on a busy machine the timer may fire before this process has read the pipe.
      const timer = setTimeout(() => setImmediate(done), WRITER_MS)
      stdin.on('end', done).on('data', () => isTooMuch() && done())
      stdin.resume()
    })
  }
}

/** Relays `source` to the command, and returns a function that stops the relay. */
function pass(source: Readable, send: Send): () => void {
  const end = (): void => void send(Buffer.alloc(0))
  return relay(source.on('end', end).on('error', end), send)
}

/** Reads stdin's file offset from /proc, because Node has no `lseek`. Returns undefined without /proc. */
function offsetOfStdin(): number | undefined {
  const offset = attempt(() => /^pos:\s*(\d+)/.exec(readFileSync('/proc/self/fdinfo/0', 'latin1'))?.[1])
  return offset === undefined ? undefined : Number(offset)
}

/**
 * Reads stdin from `offset` to its end. Returns undefined if there is too much, which can happen with a file in /proc,
 * because those report no size.
 */
function readRest(offset: number): Buffer | undefined {
  const rest = Buffer.allocUnsafe(COPIED_INPUT_BYTES + 1)
  for (let at = 0; at < rest.length; ) {
    const length = attempt(() => readSync(0, rest, at, rest.length - at, offset + at))
    if (!length) return length === 0 ? rest.subarray(0, at) : undefined
    at += length
  }
  return undefined
}

function skip(bytes: number): void {
  const scratch = Buffer.allocUnsafe(Math.min(bytes, COPIED_INPUT_BYTES))
  for (let left = bytes; left > 0; ) {
    const length = attempt(() => readSync(0, scratch, 0, Math.min(left, scratch.length), null))
    if (!length) return
    left -= length
  }
}

/** Writes bytes back into the stdin pipe, and returns how many were written. */
function putBack(bytes: Buffer): number {
  const fd = attempt(() => openSync('/proc/self/fd/0', constants.O_WRONLY | constants.O_NONBLOCK))
  if (fd === undefined) return 0
  const written = attempt(() => writeSync(fd, bytes)) ?? 0
  closeSync(fd)
  return written
}

/** Returns the result of `call`, or undefined if a system call fails. */
function attempt<T>(call: () => T): T | undefined {
  try {
    return call()
  } catch (error) {
    if (errnoOf(error)) return undefined
    throw error
  }
}
