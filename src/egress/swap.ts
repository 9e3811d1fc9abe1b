// Placeholders become values on the way out, and values become placeholders on the way back.
import { Transform } from 'node:stream'
import type { Issued } from './secrets.ts'

const BASIC = /^(basic +)([\w+/=]+)$/i

/** Whether a request's target or one of its headers has the placeholder, also inside a Basic login. */
export function carries(texts: string[], placeholder: string): boolean {
  const decoded = (text: string): string => Buffer.from(BASIC.exec(text)?.[2] ?? '', 'base64').toString('latin1')
  return texts.some((text) => text.includes(placeholder) || decoded(text).includes(placeholder))
}

/** Swaps the secrets of one request and its response. */
export class Swap {
  private readonly secrets: Issued[]
  /** From each form in which a value may come back, to what the workspace sees in its place. */
  private readonly back = new Map<string, string>()

  constructor(secrets: Issued[]) {
    this.secrets = secrets
    for (const { value, placeholder } of secrets) {
      const json = JSON.stringify(value).slice(1, -1)
      for (const form of [value, encodeURIComponent(value), json, json.replaceAll('/', '\\/')])
        this.back.set(form, placeholder)
    }
  }

  get isEmpty(): boolean {
    return this.secrets.length === 0
  }

  header(text: string): string {
    const [, scheme, encoded] = BASIC.exec(text) ?? []
    if (!encoded) return this.fill(text)
    const pair = Buffer.from(encoded, 'base64').toString('latin1')
    if (this.fill(pair) === pair) return text
    const real = Buffer.from(this.fill(pair), 'latin1').toString('base64')
    this.back.set(real, encoded)
    return scheme + real
  }

  target(url: string): string {
    return this.fill(url, (value) => encodeURIComponent(value).replaceAll('%3A', ':'))
  }

  scrub(text: string): string {
    return [...this.back].reduce((clean, [real, shown]) => clean.replaceAll(real, shown), text)
  }

  /**
   * A stream that replaces values with placeholders. It holds back only a tail that could be the start of a value, so
   * that streamed answers still stream.
   */
  scrubbing(): Transform {
    let held = ''
    return new Transform({
      transform: (chunk: Buffer, _, done) => {
        const text = this.scrub(held + chunk.toString('latin1'))
        const cut = text.length - Math.max(0, ...[...this.back.keys()].map((real) => overlap(text, real)))
        held = text.slice(cut)
        done(null, Buffer.from(text.slice(0, cut), 'latin1'))
      },
      flush: (done) => done(null, Buffer.from(held, 'latin1')),
    })
  }

  private fill(text: string, encode = (value: string): string => value): string {
    return this.secrets.reduce((filled, { placeholder, value }) => {
      if (filled.includes(placeholder)) this.back.set(encode(value), placeholder)
      return filled.replaceAll(placeholder, () => encode(value))
    }, text)
  }
}

/** The length of the longest end of `text` that begins `word`. */
function overlap(text: string, word: string): number {
  for (let length = Math.min(text.length, word.length - 1); length > 0; length--)
    if (text.endsWith(word.slice(0, length))) return length
  return 0
}
