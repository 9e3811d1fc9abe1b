import type { Records } from './records.ts'

/** A key-value store for small values, which are kept as JSON. */
export class Store {
  readonly #records: Records

  /** @internal */
  constructor(records: Records) {
    this.#records = records
  }

  async get<T = unknown>(key: string): Promise<T | undefined> {
    return (await this.#records.find(key))?.value as T | undefined
  }

  async set(key: string, value: unknown): Promise<void> {
    await this.update(key, () => value)
  }

  /**
   * Replaces a value with the result of `change`, holding a lock so that no other process writes in between. If
   * `change` returns undefined, the key is deleted.
   */
  async update<T>(key: string, change: (value: T | undefined) => T | Promise<T>): Promise<T> {
    return this.#records.hold(key, async (found) => {
      const value = await change(found?.value as T | undefined)
      if (value !== undefined) return this.#records.put(key, value)
      await this.#records.remove(key)
      return value
    })
  }

  delete(key: string): Promise<void> {
    return this.set(key, undefined)
  }

  async keys(): Promise<string[]> {
    return (await this.#records.all()).map(({ key }) => key)
  }
}
