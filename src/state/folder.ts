// Reads and writes the files of `.agent/`. Each write is atomic, and is flushed to disk before it returns.

import { createHash, randomBytes } from 'node:crypto'
import { mkdir, open, readdir, readFile, rename, rm, stat } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { AGENT_FILES } from '../model/agent-files.ts'
import { decodeText } from '../model/encoding.ts'
import { errnoOf, PawlError } from '../model/errors.ts'
import { unreadable } from '../model/json.ts'
import { spelling } from '../model/text.ts'

const GOOD = `${AGENT_FILES.local}/good`
const DRAFT = /^\.pawl-\w+\.tmp$/
const ABANDONED_MS = 60_000
/** How to retry a rename on Windows, which refuses to replace a file that a virus scanner or an editor has open. */
const BUSY = { codes: process.platform === 'win32' ? ['EPERM', 'EBUSY', 'EACCES'] : [], tries: 40, pauseMs: 50 }

/** A directory of state files. Paths are relative to `root`, use forward slashes, and match in any letter case. */
export class Folder {
  readonly root: string
  private readonly swept = new Set<string>()

  constructor(root: string) {
    this.root = root
  }

  async locate(path: string): Promise<string> {
    if (await unlessAbsent(stat(join(this.root, path)))) return join(this.root, path)
    let found = this.root
    for (const name of path.split('/'))
      found = join(found, spelling((await unlessAbsent(readdir(found))) ?? [], name) ?? name)
    return found
  }

  async bytes(path: string): Promise<Buffer | undefined> {
    return unlessAbsent(readFile(await this.locate(path)))
  }

  /** Reads a file as text, or returns undefined if it is absent. Fails if the file is not UTF-8. */
  async read(path: string): Promise<string | undefined> {
    const file = await this.locate(path)
    const bytes = await unlessAbsent(readFile(file))
    return bytes && decodeText(bytes, file)
  }

  /** Lists every file at any depth below a directory, apart from hidden ones. */
  async list(directory: string): Promise<string[]> {
    const entries = (await unlessAbsent(readdir(await this.locate(directory), { withFileTypes: true }))) ?? []
    const found = entries
      .filter(({ name }) => !name.startsWith('.'))
      .map((entry) =>
        entry.isDirectory()
          ? this.list(`${directory}/${entry.name}`)
          : entry.isFile()
            ? [`${directory}/${entry.name}`]
            : [],
      )
    return (await Promise.all(found)).flat().sort()
  }

  async write(path: string, data: string | Uint8Array, mode?: number): Promise<void> {
    const ignore = `${AGENT_FILES.local}/.gitignore`
    if (path !== ignore && path.startsWith(`${AGENT_FILES.local}/`)) await this.prepareLocal()
    const file = await this.locate(path)
    const directory = dirname(file)
    const firstMade = await mkdir(directory, { recursive: true })
    await this.sweep(directory)
    const draft = join(directory, `.pawl-${randomBytes(8).toString('hex')}.tmp`)
    try {
      const handle = await open(draft, 'wx', mode ?? (await unlessAbsent(stat(file)))?.mode)
      await handle
        .writeFile(data)
        .then(() => handle.sync())
        .finally(() => handle.close())
      await replace(draft, file)
    } catch (error) {
      await rm(draft, { force: true })
      throw error
    }
    for (let at = directory; ; at = dirname(at)) {
      await syncDirectory(at)
      if (!firstMade || at.length < firstMade.length || at === dirname(at)) break
    }
  }

  async remove(path: string): Promise<void> {
    for (const each of [path, `${GOOD}/${path}`]) {
      const file = await this.locate(each)
      await rm(file, { force: true })
      await unlessAbsent(syncDirectory(dirname(file)))
    }
  }

  async prepareLocal(): Promise<void> {
    const ignore = `${AGENT_FILES.local}/.gitignore`
    if (!(await this.bytes(ignore))) await this.write(ignore, '*\n')
  }

  /**
   * Reads a file and parses it. `parse` gets undefined if the file is absent. If the file is damaged, the error points
   * to its last good version, if there is one.
   */
  async load<T>(path: string, parse: (text: string | undefined) => T): Promise<T> {
    try {
      return parse(await this.read(path))
    } catch (cause) {
      if (!(cause instanceof PawlError)) throw cause
      const [file, good] = [await this.locate(path), await this.locate(`${GOOD}/${path}`)]
      const offer = (await unlessAbsent(stat(good))) ? `, or copy its last good version over it: ${good}` : ''
      throw unreadable(file, cause, () => `correct it${offer}`, offer ? [file, good] : [file])
    }
  }

  /** Writes a file that `load` reads, and keeps a copy as its last good version. */
  async save(path: string, text: string): Promise<void> {
    await this.write(path, text)
    await this.write(`${GOOD}/${path}`, text)
  }

  /** Deletes old temporary files that killed writers left in a directory. */
  private async sweep(directory: string): Promise<void> {
    if (this.swept.has(directory)) return
    this.swept.add(directory)
    for (const name of (await readdir(directory)).filter((each) => DRAFT.test(each))) {
      const changedAt = (await unlessAbsent(stat(join(directory, name))))?.mtimeMs ?? Date.now()
      if (Date.now() - changedAt > ABANDONED_MS) await rm(join(directory, name), { force: true })
    }
  }
}

/** Returns a file name for `key` that is valid on every filesystem, and unique even where case is ignored. */
export function fileNameFor(key: string): string {
  if (typeof key !== 'string' || key === '') throw new PawlError('invalid', 'a key is a string that is not empty')
  if (/^[a-z0-9][a-z0-9_-]{0,63}$/.test(key) && !/^(con|prn|aux|nul|(com|lpt)\d)$/.test(key)) return key
  const hash = createHash('sha256').update(key, 'utf16le').digest('hex').slice(0, 16)
  return `${key
    .slice(0, 40)
    .toLowerCase()
    .replace(/[^a-z0-9_]+/g, '-')}~${hash}`
}

export function unlessAbsent<T>(attempt: Promise<T>): Promise<T | undefined> {
  return attempt.catch((error) =>
    ['ENOENT', 'ENOTDIR'].includes(errnoOf(error) ?? '') ? undefined : Promise.reject(error),
  )
}

async function replace(draft: string, file: string, tries = BUSY.tries): Promise<void> {
  try {
    await rename(draft, file)
  } catch (error) {
    if (tries === 0 || !BUSY.codes.includes(errnoOf(error) ?? '')) throw error
    await setTimeout(BUSY.pauseMs)
    await replace(draft, file, tries - 1)
  }
}

async function syncDirectory(path: string): Promise<void> {
  // Windows cannot flush a directory, and nor can some network filesystems.
  if (process.platform === 'win32') return
  const handle = await open(path, 'r')
  await handle
    .sync()
    .catch((error) => (['EINVAL', 'ENOTSUP'].includes(errnoOf(error) ?? '') ? undefined : Promise.reject(error)))
    .finally(() => handle.close())
}
