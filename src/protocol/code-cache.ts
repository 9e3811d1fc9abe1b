// Loads one of pawl's programs with V8's code cache, which is its compiled form, so that it starts sooner.
import { readFileSync } from 'node:fs'
import { basename } from 'node:path'
import { Script } from 'node:vm'
import { crc32 } from 'node:zlib'

/** The space for the checksum. It is 8 bytes, and not 4, because V8 copies data that is not aligned. */
const CHECKSUM_BYTES = 8

export class CachedScript {
  /** False if there was no cache, or it was damaged, or it was made for other source or another Node. */
  readonly usedCache: boolean
  private readonly file: string
  private readonly script: Script
  private readonly origin: number

  constructor(file: string, cacheFile?: string) {
    const source = readFileSync(file)
    this.file = file
    // V8 itself checks only the source's length.
    this.origin = crc32(source, crc32(`${process.version} ${process.arch}`))
    const cachedData = cacheFile ? ifPossible(() => this.read(cacheFile)) : undefined
    // The cache keeps this name for stack traces, so it must hold wherever pawl is installed.
    const filename = `pawl/dist/${basename(file)}`
    this.script = new Script(`(function (require, __filename) {${source}\n})`, { filename, cachedData })
    this.usedCache = cachedData !== undefined && !this.script.cachedDataRejected
  }

  run(require: NodeJS.Require): void {
    this.script.runInThisContext()(require, this.file)
  }

  /** The content for a cache file. It has the functions that V8 has compiled so far. */
  toCache(): Buffer {
    const cache = Buffer.concat([Buffer.alloc(CHECKSUM_BYTES), this.script.createCachedData()])
    cache.writeUInt32LE(crc32(cache.subarray(CHECKSUM_BYTES), this.origin))
    return cache
  }

  /** Verifies the checksum, because damaged data crashes V8. */
  private read(cacheFile: string): Buffer | undefined {
    const cache = readFileSync(cacheFile)
    const data = cache.subarray(CHECKSUM_BYTES)
    return data.length > 0 && cache.readUInt32LE() === crc32(data, this.origin) ? data : undefined
  }
}

/** Runs `action` and ignores any error, because without its cache a program is only slower. */
export function ifPossible<T>(action: () => T): T | undefined {
  try {
    return action()
  } catch {
    return undefined
  }
}
