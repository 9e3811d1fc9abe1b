// Parses JSON files that people may have edited by hand, and builds the errors for those that are damaged.
import { EncodingError } from './encoding.ts'
import { PawlError } from './errors.ts'
import { type Hint, NOTHING_CHANGED, prose } from './hints.ts'
import { plain, tidyText } from './text.ts'

export function parseJson(given: string): unknown {
  const text = tidyText(given)
  try {
    return JSON.parse(text)
  } catch (error) {
    if (text.trim() === '') throw malformed('it is empty')
    const at = /position (\d+)/.exec((error as Error).message)?.[1]
    throw malformed(`it is not JSON${at ? ` (line ${text.slice(0, Number(at)).split('\n').length})` : ''}`)
  }
}

/**
 * Returns the fields of a JSON object. A name that differs from one in `known` only in case or separators gets the
 * spelling in `known`. `what` names the object in errors.
 */
export function fieldsOf(value: unknown, what: string, known: string[]): Record<string, unknown> {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) throw malformed(`${what} is no object`)
  const fields = Object.entries(value).map(([name, each]) => [known.find((own) => own === plain(name)) ?? name, each])
  if (new Set(fields.map(([name]) => name)).size < fields.length) throw malformed(`${what} has a field twice`)
  return Object.fromEntries(fields)
}

export function checkFormat(version: unknown, known: number): void {
  if (Number(version) > known)
    throw new PawlError('newer-format', `it has format ${version}, and this pawl reads ${known}`)
}

/** The error that a parser throws for bad content. `unreadable` later puts "FILE is damaged: " before `why`. */
export function malformed(why: string): PawlError {
  return new PawlError('damaged', why)
}

/** Turns a parser's error into one that names the file. `repair` supplies the hint if the file is damaged. */
export function unreadable(file: string, cause: PawlError, repair: () => Hint, paths = [file]): PawlError {
  if (cause instanceof EncodingError)
    return new PawlError('damaged', prose`${cause.message}.${NOTHING_CHANGED}`, { hint: repair(), paths })
  const [state, hint] = cause.code === 'damaged' ? ['is damaged', repair()] : ['cannot be read', 'upgrade pawl']
  return new PawlError(cause.code, prose`${file} ${state}: ${cause.message}.${NOTHING_CHANGED}`, { hint, paths })
}
