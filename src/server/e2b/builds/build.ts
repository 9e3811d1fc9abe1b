// The builds of E2B's `Template.build`. They are kept in memory, so a restart of the daemon forgets those under way.
import { randomUUID } from 'node:crypto'
import { rmSync } from 'node:fs'
import type { Identity } from '../../../api/index.ts'
import { PawlError } from '../../../model/errors.ts'
import { beyondLimit } from '../../../model/limits.ts'
import { BUILD_SECONDS } from '../../../templates/index.ts'

const MOST_OF_A_TENANT = 8
const MOST_LOG_ENTRIES = 10_000
const LONGEST_ENTRY = 2000
const LOG_CHARACTERS = 2_000_000

export interface Upload {
  /** Random, and all that the upload's URL needs. */
  secret: string
  file: string
  state: 'awaited' | 'arriving' | 'complete'
  /** Stops counting the file towards its tenant's disk space. */
  release?: (() => void) | undefined
}

const builds = new Map<string, Build>()

export class Build {
  readonly id = randomUUID()
  readonly name: string
  readonly identity: Identity
  /** The archives for COPY steps, by the SDK's hash of their files. */
  readonly uploads = new Map<string, Upload>()
  readonly entries: { timestamp: string; level: 'info'; message: string }[] = []
  status: 'waiting' | 'building' | 'ready' | 'error' = 'waiting'
  /** `step` is `base`, `finalize`, or the number of a step. */
  reason: { message: string; step: string } | undefined
  private logged = 0
  private readonly expiry: NodeJS.Timeout

  constructor(name: string, identity: Identity) {
    this.name = name
    this.identity = identity
    // A client that left before it started its build is not waited for.
    for (const each of buildsOf(identity, name)) if (each.status !== 'building') each.forget()
    const ofTenant = [...builds.values()].filter((each) => each.identity.tenant === identity.tenant)
    // The logs are in memory, so only those of the latest builds are kept.
    for (const each of ofTenant.filter((build) => !build.isOpen).slice(0, -MOST_OF_A_TENANT)) each.forget()
    const open = ofTenant.filter((each) => each.isOpen)
    if (open.length >= MOST_OF_A_TENANT) throw beyondLimit(`at most ${MOST_OF_A_TENANT} templates are built at once`)
    builds.set(this.id, this)
    this.expiry = setTimeout(() => this.forget(), 2 * BUILD_SECONDS * 1000).unref()
  }

  private get isOpen(): boolean {
    return this.status === 'waiting' || this.status === 'building'
  }

  log(text: string): void {
    const timestamp = new Date().toISOString()
    if (this.logged >= LOG_CHARACTERS) return
    this.logged += text.length
    for (const line of text.split('\n'))
      if (line.trim() && this.entries.length < MOST_LOG_ENTRIES)
        this.entries.push({ timestamp, level: 'info', message: line.slice(0, LONGEST_ENTRY) })
  }

  deleteUploads(): void {
    for (const { file, release } of this.uploads.values()) {
      rmSync(file, { force: true })
      release?.()
    }
    this.uploads.clear()
  }

  private forget(): void {
    this.deleteUploads()
    clearTimeout(this.expiry)
    builds.delete(this.id)
  }
}

/** The builds of one template that this token asked for, oldest first. */
export function buildsOf({ tenant, actor }: Identity, name: string): Build[] {
  return [...builds.values()].filter(
    (each) => each.name === name && each.identity.tenant === tenant && each.identity.actor === actor,
  )
}

/** Finds one of `buildsOf` by its id, or without an id the one that has yet to start. */
export function openBuild(identity: Identity, name: string, id?: string): Build {
  const found = buildsOf(identity, name).find((each) => (id ? each.id === id : each.status === 'waiting'))
  if (found) return found
  throw new PawlError('not-found', `there is no such build of ${JSON.stringify(name)}`, {
    hint: 'the server may have been restarted, so build it again',
  })
}

export function awaitedUpload(secret: string): { build: Build; upload: Upload } | undefined {
  for (const build of builds.values())
    for (const upload of build.status === 'waiting' ? build.uploads.values() : [])
      if (upload.secret === secret && upload.state === 'awaited') return { build, upload }
  return undefined
}
