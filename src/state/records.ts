// Stores JSON values by key, one file for each key, so that changes to different keys merge without conflict.
import { PawlError } from '../model/errors.ts'
import { checkFormat, fieldsOf, malformed, parseJson } from '../model/json.ts'
import { type Folder, fileNameFor } from './folder.ts'
import type { Locks } from './locks.ts'

const RECORD_FORMAT = 1

interface Stored {
  key: string
  value: unknown
}

export class Records {
  private readonly folder: Folder
  private readonly locks: Locks
  private readonly directory: string

  constructor(folder: Folder, locks: Locks, directory: string) {
    this.folder = folder
    this.locks = locks
    this.directory = directory
  }

  find(key: string): Promise<Stored | undefined> {
    return this.folder.load(this.pathOf(key), parseRecord)
  }

  async all(): Promise<Stored[]> {
    const found: Stored[] = []
    for (const path of (await this.folder.list(this.directory)).filter((each) => /\.json$/i.test(each))) {
      const record = await this.folder.load(path, parseRecord)
      if (record) found.push(record)
    }
    return found
  }

  /** Stores a value, and returns it as it will be read back. Call this only while holding the key's lock. */
  async put<T>(key: string, value: T): Promise<T> {
    const stored = asJson(key, value)
    await this.folder.save(
      this.pathOf(key),
      `${JSON.stringify({ version: RECORD_FORMAT, key, value: stored }, undefined, 2)}\n`,
    )
    return stored
  }

  remove(key: string): Promise<void> {
    return this.folder.remove(this.pathOf(key))
  }

  /** Locks a key, and calls `work` with its record. A damaged record throws first, so `work` cannot overwrite it. */
  hold<T>(key: string, work: (found: Stored | undefined) => T | Promise<T>): Promise<T> {
    return this.locks.hold(this.pathOf(key), async () => work(await this.find(key)))
  }

  isHeld(key: string): Promise<boolean> {
    return this.locks.isHeld(this.pathOf(key))
  }

  private pathOf(key: string): string {
    return `${this.directory}/${fileNameFor(key)}.json`
  }
}

/** Round-trips a value through JSON, so that a first run sees the same value as a resumed run will. */
export function asJson<T>(key: string, value: T): T {
  try {
    const text = JSON.stringify(value)
    return text === undefined ? (undefined as T) : (JSON.parse(text) as T)
  } catch (cause) {
    throw new PawlError(
      'invalid',
      `the value of ${JSON.stringify(key)} cannot be kept as JSON: ${(cause as Error).message}`,
      { cause },
    )
  }
}

export function parseRecord(text: string | undefined): Stored | undefined {
  if (text === undefined) return undefined
  const { version, key, value } = fieldsOf(parseJson(text), 'it', ['version', 'key', 'value'])
  checkFormat(version, RECORD_FORMAT)
  if (typeof key !== 'string') throw malformed('it has no `key`')
  return { key, value }
}
