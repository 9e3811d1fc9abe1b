// JSON files that people may have edited.
import { EncodingError } from './encoding.ts'
import { PawlError } from './errors.ts'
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

/** An object's fields, with those that are `known` spelt as they are there. */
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

/** Its message completes "FILE is damaged: ". */
export function malformed(why: string): PawlError {
  return new PawlError('damaged', why)
}

/** What to throw when a file's parser threw `cause`. `repair` is the hint for a damaged one. */
export function unreadable(file: string, cause: PawlError, repair: () => string, paths = [file]): PawlError {
  if (cause instanceof EncodingError)
    return new PawlError('damaged', `${cause.message}. Nothing was changed.`, { hint: repair(), paths })
  const [state, hint] = cause.code === 'damaged' ? ['is damaged', repair()] : ['cannot be read', 'upgrade pawl']
  return new PawlError(cause.code, `${file} ${state}: ${cause.message}. Nothing was changed.`, { hint, paths })
}
