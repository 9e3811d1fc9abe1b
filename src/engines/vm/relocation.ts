// Translates paths to and from a guest that was saved before its project moved, and so still has it at the old path.
import { type BytePath, isWithin } from '../../model/paths.ts'

export class Relocation {
  private readonly host: BytePath
  private readonly guest: BytePath

  constructor(host: BytePath, guest = host) {
    this.host = host
    this.guest = guest
  }

  toGuest<T>(value: T): T {
    return this.host === this.guest ? value : (moved(value, this.host, this.guest) as T)
  }

  toHost<T>(value: T): T {
    return this.host === this.guest ? value : (moved(value, this.guest, this.host) as T)
  }
}

/**
 * Rewrites the paths below `from` anywhere in a value, including variables and both ends of a rename. A symlink's
 * target is content, and stays as it is.
 */
function moved(value: unknown, from: BytePath, to: BytePath): unknown {
  if (typeof value === 'string')
    return value.replace(/(?<=^|^\w+=|\0)\/[^\0]*/g, (path) =>
      isWithin(path, from) ? to + path.slice(from.length) : path,
    )
  if (Array.isArray(value)) return value.map((each) => moved(each, from, to))
  if (typeof value !== 'object' || value === null || Buffer.isBuffer(value)) return value
  const isLink = 'type' in value && value.type === 'link'
  return isLink ? value : Object.fromEntries(Object.entries(value).map(([name, each]) => [name, moved(each, from, to)]))
}
