// Removes secrets from text before it is stored: values that the redactor has learned, and anything in a well-known
// token format. Each replacement is as long as the secret, so offsets and timings stay valid.
import { blanked, findTokens } from '../model/tokens.ts'

const SHORTEST = 6
/** Values that are not treated as secrets, because they turn up in too much output by chance. */
const COMMONPLACE =
  /^(\D{1,7}|\d{1,7}|password|postgres|changeme|undefined|disabled|required|optional|localhost|production|development)$|^-----|^pawl_placeholder_/i
const MOST_FORMS = 5000
/** How much of a word is blanked on each side of a cut. */
const AT_A_CUT = 256
const PART_OF_TOKEN = 20
const SPACE = 0x20

/** Redacts secrets. The values that it learns are kept only in the daemon's memory. */
export class Redactor {
  private readonly values = new Set<string>()
  /** The encodings of the learned values, as Latin-1 strings, oldest first. */
  private readonly forms = new Set<string>()

  learn(values: Iterable<string>): void {
    for (const value of values) {
      if (this.values.has(value)) continue
      if (this.values.add(value).size > MOST_FORMS) this.values.clear()
      for (const form of formsOf(value)) {
        this.forms.delete(form)
        this.forms.add(form)
      }
    }
    for (const form of this.forms) if (this.forms.size <= MOST_FORMS || !this.forms.delete(form)) break
  }

  /**
   * Redacts a buffer. `cuts` are offsets at which bytes were dropped, perhaps part of a secret. The words at a cut are
   * always blanked: if that happened only for the start of a real secret, a program could guess it a letter at a time.
   */
  bytes(given: Buffer, cuts: number[] = []): Buffer {
    const text = given.toString('latin1')
    const tokens = findTokens(text)
    if (this.forms.size + tokens.length + cuts.length === 0) return given
    const clean = Buffer.from(given)
    for (const form of this.forms) {
      for (let at = given.indexOf(form, 0, 'latin1'); at >= 0; at = given.indexOf(form, at + form.length, 'latin1'))
        clean.write(blanked(form), at, 'latin1')
    }
    for (const { secret } of tokens) clean.write(blanked(text.slice(...secret)), secret[0], 'latin1')
    // With no learned secret to guess at, blank only a word that is long enough to be the rest of a token.
    const shortest = this.forms.size > 0 ? 0 : PART_OF_TOKEN
    for (const cut of cuts) {
      let [start, end] = [cut, cut]
      while (start > cut - AT_A_CUT && (clean[start - 1] ?? 0) > SPACE) start--
      while (end < cut + AT_A_CUT && (clean[end] ?? 0) > SPACE) end++
      if (end > start && end - start >= shortest) clean.fill('*', start, end)
    }
    return clean
  }

  text(given: string): string {
    if (given.length < SHORTEST) return given
    const bytes = Buffer.from(given)
    const clean = this.bytes(bytes)
    return clean.equals(bytes) ? given : clean.toString()
  }

  /** Whether the text holds a value that was learned. */
  knowsOneIn(text: string): boolean {
    const bytes = Buffer.from(text)
    return [...this.forms].some((form) => bytes.includes(form, 0, 'latin1'))
  }

  /** Redacts a command's words. They are searched as one line, because `--token` marks the next word as a secret. */
  words(given: string[]): string[] {
    const line = Buffer.from(given.join(' '))
    const clean = this.bytes(line)
    if (clean.equals(line)) return given
    let end = -1
    return given.map((word) => {
      const start = end + 1
      end = start + Buffer.byteLength(word)
      return clean.toString('utf8', start, end)
    })
  }
}

/**
 * The encodings in which a secret may appear: plain, in a URL, in JSON and in base64. Each line is matched separately,
 * because a terminal changes line ends.
 */
function formsOf(value: string): string[] {
  const lines = value.split(/\s*\n\s*/).map((line) => line.trim())
  const telling = lines.filter((line) => line.length >= SHORTEST && !COMMONPLACE.test(line))
  return telling.flatMap((line) => {
    const bytes = Buffer.from(line)
    const texts = [line, encodeURIComponent(bytes.toString()), JSON.stringify(line).slice(1, -1)]
    return [...texts.map((text) => Buffer.from(text).toString('latin1')), ...inBase64(bytes)]
  })
}

/** For each of the three alignments that `bytes` can have in base64, the characters that depend on `bytes` alone. */
function inBase64(bytes: Buffer): string[] {
  return [0, 1, 2].map((before) => {
    const encoded = Buffer.concat([Buffer.alloc(before), bytes]).toString('base64')
    return encoded.slice(Math.ceil((4 * before) / 3), Math.floor((4 * (before + bytes.length)) / 3))
  })
}
