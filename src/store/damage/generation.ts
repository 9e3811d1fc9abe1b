// Tells whether catalog.db is the latest one. A catalog from a backup does not know the newer packs, layers and working
// files, so garbage collection would delete them.
import { randomUUID } from 'node:crypto'
import { closeSync, constants, openSync, readFileSync, writeSync } from 'node:fs'
import { join } from 'node:path'
import { tolerate } from '../../model/errors.ts'
import { logError } from '../../system/index.ts'

const COUNT_DIGITS = 16

/** How many durable transactions a store has had. The catalog holds it, and the file `generation` has a copy. */
export interface Generation {
  store: string
  count: number
}

/**
 * A copy of the generation, outside the catalog. It is written after each commit and never flushed, so it may lag
 * behind the true catalog but is never ahead of it.
 */
export class GenerationFile {
  private readonly path: string
  private fd: number | undefined

  constructor(home: string) {
    this.path = join(home, 'generation')
  }

  /** Undefined if the file is missing or illegible, which proves nothing about the catalog. */
  read(): Generation | undefined {
    const text = tolerate(['ENOENT'], () => readFileSync(this.path, 'latin1')) ?? ''
    const [, store, count] = /^([0-9a-f-]{36}) (\d+)\n/.exec(text) ?? []
    return store ? { store, count: Number(count) } : undefined
  }

  /** Never throws, because the transaction before it is already stored and must not look as if it had failed. */
  write({ store, count }: Generation): void {
    try {
      this.fd ??= openSync(this.path, constants.O_WRONLY | constants.O_CREAT, 0o600)
      writeSync(this.fd, `${store} ${String(count).padStart(COUNT_DIGITS, '0')}\n`, 0)
    } catch (error) {
      logError('could not write the generation of the catalog', error)
    }
  }

  close(): void {
    if (this.fd !== undefined) closeSync(this.fd)
    this.fd = undefined
  }
}

export function firstGeneration(): Generation {
  return { store: randomUUID(), count: 0 }
}

/** Whether the catalog, at generation `own`, is older than the rest of the store or belongs to another. */
export function isOutdated(own: Generation | undefined, copy: Generation | undefined): boolean {
  return copy !== undefined && (own?.store !== copy.store || own.count < copy.count)
}
