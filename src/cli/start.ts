// Loads the CLI with V8's code cache, which saves a sixth of a short command's time. The cache is kept in PAWL_HOME,
// where no workspace can reach it.
import { readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { Script } from 'node:vm'
import { crc32 } from 'node:zlib'
import { programPath } from '../model/programs.ts'
import { COMPILED, pawlHome } from '../protocol/home.ts'

/** The space for the checksum. It is 8 bytes, and not 4, because V8 copies data that is not aligned. */
const CHECKSUM_BYTES = 8
const file = programPath('cli')
const { ctimeMs, ino } = statSync(file)
const directory = join(pawlHome(), 'run')
// The name identifies the exact source file, because V8 itself checks only the source's length.
const name = `${COMPILED}${ino}-${ctimeMs}-${process.versions.v8}`
const cachedData = ifPossible(load)
const script = new Script(`(function (require, __filename) {${readFileSync(file, 'utf8')}\n})`, {
  filename: file,
  cachedData,
})
// The cache holds only code that has run, so save it after `run`, the verb that is used most.
if ((!cachedData || script.cachedDataRejected) && process.argv[2] === 'run')
  process.once('exit', () => ifPossible(keep))
script.runInThisContext()(require, file)

/** Reads the cache, and verifies its checksum, because damaged data crashes V8. */
function load(): Buffer | undefined {
  const kept = readFileSync(join(directory, name))
  const data = kept.subarray(CHECKSUM_BYTES)
  return data.length > 0 && kept.readUInt32LE() === crc32(data) ? data : undefined
}

function keep(): void {
  for (const old of readdirSync(directory)) if (old.startsWith(COMPILED)) rmSync(join(directory, old), { force: true })
  const draft = join(directory, `${COMPILED}${process.pid}`)
  const kept = Buffer.concat([Buffer.alloc(CHECKSUM_BYTES), script.createCachedData()])
  kept.writeUInt32LE(crc32(kept.subarray(CHECKSUM_BYTES)))
  writeFileSync(draft, kept, { mode: 0o600 })
  renameSync(draft, join(directory, name))
}

/** Runs `action` and ignores any error, because without the cache the CLI is only slower. */
function ifPossible<T>(action: () => T): T | undefined {
  try {
    return action()
  } catch {
    return undefined
  }
}
