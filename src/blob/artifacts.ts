// Artifacts in a blob store: `NAME/SHA256` has the bytes, and `NAME/VERSION.json` says what they are.
import { createHash } from 'node:crypto'
import { z } from 'zod'
import { errnoOf, PawlError } from '../model/errors.ts'
import { cli, cliOption, prose } from '../model/hints.ts'
import { inLanes } from '../model/locks.ts'
import type { Artifact } from '../protocol/record.ts'
import * as shapes from '../protocol/shapes.ts'
import type { BlobStore } from './blob-store.ts'

const ARTIFACT_FORMAT = 1
const LONGEST_KEY = 240
const VERSION_KEY = /^([^/]+)\/(\d{1,9})\.json$/
const AT_ONCE = 8

const labelShape = shapes.artifact.extend({
  format: z.literal(ARTIFACT_FORMAT),
  sha256: z.string().regex(/^[\da-f]{64}$/),
  /** Decides who may see the artifact: the signing key of its PAWL_HOME, and the workspace and its owners there. */
  origin: z.object({ key: z.string(), id: z.int(), owners: z.array(z.string()).optional() }),
})

export type Label = z.output<typeof labelShape>

export function checkArtifactName(name: string): void {
  if (/^[^/\p{Cc}\p{Cs}]+$/u.test(name) && keyOf(name).length <= LONGEST_KEY) return
  throw new PawlError('invalid', `${JSON.stringify(name)} cannot be the name of an artifact`, {
    hint: prose`give a short one with ${cliOption('--name', '`name`')}, without slashes or control characters`,
  })
}

export class Artifacts {
  private readonly blobStore: BlobStore
  private readonly isVisible: (label: Label) => boolean

  constructor(blobStore: BlobStore, isVisible: (label: Label) => boolean) {
    this.blobStore = blobStore
    this.isVisible = isVisible
  }

  /** Adds a new version of an artifact. Earlier versions stay. */
  async put(file: string, about: Omit<Label, 'format' | 'version'>): Promise<Artifact> {
    const directory = keyOf(about.name)
    await this.blobStore.addFile(`${directory}/${about.sha256}`, file, about.size)
    const taken = (await this.versions(about.name)).at(-1)?.version ?? 0
    for (let version = taken + 1; ; version++) {
      const label: Label = { ...about, format: ARTIFACT_FORMAT, version }
      if (await this.blobStore.add(`${directory}/${version}.json`, Buffer.from(JSON.stringify(label))))
        return shown(label)
    }
  }

  /** Lists the latest version of each name, or `all` versions. */
  async list({ name, all }: { name?: string | undefined; all?: boolean | undefined }): Promise<Artifact[]> {
    const byName = new Map<string, string[]>()
    for (const { directory, key } of await this.versions(name))
      byName.set(directory, [key, ...(byName.get(directory) ?? [])])
    const found: Artifact[] = []
    await inLanes(AT_ONCE, byName.values(), async (keys) => {
      for (const key of keys) {
        const label = await this.label(key)
        if (label && found.push(shown(label)) && !all) return
      }
    })
    return found.sort((a, b) => a.name.localeCompare(b.name) || a.version - b.version)
  }

  async find(name: string, version?: number): Promise<Artifact> {
    checkArtifactName(name)
    const among = await this.list({ name, all: version !== undefined })
    const found = among.find((each) => each.version === (version ?? each.version))
    if (found) return found
    const what =
      among.length > 0
        ? `the artifact ${name} has no version ${version}`
        : `there is no artifact named ${JSON.stringify(name)}`
    throw new PawlError('not-found', what, { hint: prose`list them with ${cli`artifact ls --all`}` })
  }

  /** Yields an artifact's bytes. They can be trusted only once the last has come without an error. */
  async *read({ name, size, sha256, version }: Artifact): AsyncGenerator<Buffer> {
    const digest = createHash('sha256')
    const damaged = (why: string): PawlError =>
      new PawlError('damaged', `version ${version} of the artifact ${name} is damaged: ${why}`)
    try {
      for await (const bytes of this.blobStore.read(`${keyOf(name)}/${sha256}`, size)) {
        digest.update(bytes)
        yield bytes
      }
    } catch (error) {
      throw errnoOf(error) === 'ENOENT' ? damaged('its file is missing') : error
    }
    if (digest.digest('hex') !== sha256) throw damaged('it does not match its SHA-256')
  }

  /** Removes every version. The labels go first, so that none is left without its file. */
  async remove(name: string): Promise<void> {
    checkArtifactName(name)
    const keys = (await this.blobStore.list(`${keyOf(name)}/`)).map(({ key }) => key)
    if (keys.length === 0) throw new PawlError('not-found', `there is no artifact named ${JSON.stringify(name)}`)
    const [labels, files] = [
      keys.filter((key) => VERSION_KEY.test(key)),
      keys.filter((key) => /\/[\da-f]{64}$/.test(key)),
    ]
    for (const some of [labels, files]) await inLanes(AT_ONCE, some, (key) => this.blobStore.remove(key))
  }

  private async versions(name: string | undefined): Promise<{ key: string; directory: string; version: number }[]> {
    const listed = await this.blobStore.list(name === undefined ? '' : `${keyOf(name)}/`)
    return listed
      .flatMap(({ key }) => {
        const [, directory, version] = VERSION_KEY.exec(key) ?? []
        return directory ? { key, directory, version: Number(version) } : []
      })
      .sort((a, b) => a.version - b.version)
  }

  private async label(key: string): Promise<Label | undefined> {
    const bytes = await this.blobStore.get(key)
    if (!bytes) return undefined
    let given: { format?: unknown } | undefined
    try {
      given = JSON.parse(bytes.toString())
    } catch {
      // The schema check below reports the damage.
    }
    if (Number(given?.format) > ARTIFACT_FORMAT)
      throw new PawlError('newer-format', `the artifact at ${key} has format ${given?.format}`, {
        hint: 'upgrade pawl',
      })
    const { data: label } = labelShape.safeParse(given)
    if (label && key === `${keyOf(label.name)}/${label.version}.json`) return this.isVisible(label) ? label : undefined
    throw new PawlError('damaged', `the label of the artifact at ${key} is damaged`, {
      hint: prose`delete that file, or the artifact with ${cli`artifact rm NAME`}`,
    })
  }
}

function shown({ format: _format, origin: _origin, ...artifact }: Label): Artifact {
  return artifact
}

/** Escapes a name into a key that any filesystem and any object store accepts. */
function keyOf(name: string): string {
  return Buffer.from(name)
    .toString('latin1')
    .replace(/^\.|[^\w.-]/g, (byte) => `=${byte.charCodeAt(0).toString(16).padStart(2, '0')}`)
}
