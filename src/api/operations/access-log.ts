// The access log: a line of JSON in `run/access.log` for each request that arrived on TCP.
import { closeSync, existsSync, fstatSync, openSync, renameSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { MiB } from '../../model/units.ts'
import { logError } from '../../system/index.ts'

const MOST = { bytes: 16 * MiB, olderFiles: 4 }

export class AccessLog {
  /** The number of lines that could not be written, as on a full disk. */
  lost = 0
  private readonly path: string
  private readonly mostBytes: number
  private file: { fd: number; bytes: number } | undefined
  private isFailing = false

  constructor(home: string, mostBytes = MOST.bytes) {
    this.path = join(home, 'run/access.log')
    this.mostBytes = mostBytes
  }

  /** Never throws, because the request has been answered already. */
  add(entry: object): void {
    // A failed write may have left half a line.
    const line = Buffer.from(`${this.isFailing ? '\n' : ''}${JSON.stringify(entry)}\n`)
    try {
      this.file ??= this.open()
      if (this.file.bytes + line.length > this.mostBytes) this.file = this.rotate(this.file.fd)
      writeFileSync(this.file.fd, line)
      this.file.bytes += line.length
      this.isFailing = false
    } catch (error) {
      if (!this.isFailing) logError('could not write the access log', error)
      this.isFailing = true
      this.lost++
    }
  }

  private open(): { fd: number; bytes: number } {
    const fd = openSync(this.path, 'a', 0o600)
    return { fd, bytes: fstatSync(fd).size }
  }

  private rotate(fd: number): { fd: number; bytes: number } {
    this.file = undefined
    closeSync(fd)
    for (let age = MOST.olderFiles; age > 0; age--) {
      const newer = age === 1 ? this.path : `${this.path}.${age - 1}`
      if (existsSync(newer)) renameSync(newer, `${this.path}.${age}`)
    }
    return this.open()
  }
}
