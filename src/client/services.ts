import { StringDecoder } from 'node:string_decoder'
import { PawlError } from '../model/errors.ts'
import { MiB } from '../model/units.ts'
import { Attachment } from './attachment.ts'
import { aborted, segment } from './connection.ts'
import { stepPath } from './exec.ts'
import type { Link } from './link.ts'

/** How far back `tail` looks for its lines. */
const LOOK_BACK = 1 * MiB

export interface TailOptions {
  /** How many of the last lines to begin with, by default 100. */
  lines?: number | undefined
  /** Goes on with new output until the service is stopped. */
  follow?: boolean | undefined
  /** Aborting this signal ends the iteration with the code `aborted`. The service keeps running. */
  signal?: AbortSignal | undefined
}

/** The commands of `services:`, by name. */
export class Services {
  readonly #link: Link

  constructor(link: Link) {
    this.#link = link
  }

  /** Yields the end of a service's output as text, with stdout and stderr interleaved. It may have stopped already. */
  async *tail(name: string, { lines = 100, follow, signal }: TailOptions = {}): AsyncGenerator<string> {
    if (!Number.isInteger(lines) || lines < 0) throw new PawlError('invalid', '`lines` is a whole number, 0 or more')
    const { step, outputBytes } = await this.#link.get(`services/${segment('service', name)}`, {}, signal)
    const attachment = await Attachment.open(this.#link, stepPath(step), Math.max(0, outputBytes - LOOK_BACK))
    const close = (): void => attachment.close()
    signal?.addEventListener('abort', close)
    const decoder = new StringDecoder()
    /** The output from before this call, for as long as it is still arriving. */
    let earlier = outputBytes > 0 ? '' : undefined
    try {
      if (!signal?.aborted && (follow || earlier !== undefined))
        for await (const event of attachment) {
          const bytes = event.type === 'output' ? event.bytes : Buffer.alloc(0)
          const oldBytes = event.type === 'output' ? Math.max(0, outputBytes - event.offset) : 0
          if (earlier !== undefined) {
            earlier += decoder.write(bytes.subarray(0, oldBytes))
            if (event.type !== 'exit' && (attachment.offset ?? 0) < outputBytes) continue
            yield* lastLines(earlier, lines)
            earlier = undefined
            if (!follow) return
          }
          const text = decoder.write(bytes.subarray(oldBytes))
          if (text) yield text
        }
      if (signal?.aborted) throw aborted(signal)
    } finally {
      signal?.removeEventListener('abort', close)
      close()
    }
  }
}

function lastLines(text: string, count: number): string[] {
  const last =
    count > 0
      ? text
          .split(/(?<=\n)/)
          .slice(-count)
          .join('')
      : ''
  return last ? [last] : []
}
