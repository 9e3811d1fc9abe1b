// Parsers for the values of options and operands.
import { InvalidArgumentError } from 'commander'

export function seconds(text: string): number {
  if (Number(text) > 0 && Number.isFinite(Number(text))) return Number(text)
  throw new InvalidArgumentError('It takes a number of seconds above 0.')
}

export function wholeNumber(what: string, least = 1, most = Number.MAX_SAFE_INTEGER): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text)
    throw new InvalidArgumentError(`It takes ${what}.`)
  }
}

export const port = wholeNumber('a port from 1 to 65535', 1, 65_535)

/** Parses `NAME=VALUE` for an option that can be repeated, and adds it to the earlier pairs. */
export function pairs(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [name, value] = text.split(/=(.*)/s)
  if (!name || value === undefined) throw new InvalidArgumentError('It takes NAME=VALUE.')
  return { ...earlier, [name]: value }
}

export function repeated(text: string, earlier: string[] = []): string[] {
  return [...earlier, text]
}
