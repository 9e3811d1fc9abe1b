// Tells the logins that the user made on the host from those that a workspace may have written.
//
// opencode keeps a login for each provider in one file, and such a login opens its provider's hosts. What an agent
// writes to that file reaches the host. Nothing in a workspace can prove that the user asked for it, so every login
// that appears or changes while a workspace can write the file is unconfirmed.

import { existsSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { toBytes, toText } from '../model/paths.ts'
import { replaceFile } from '../sources/index.ts'
import { sha256 } from '../tree/content.ts'
import type { Registry, Workspace } from '../workspace/index.ts'
import { realPathOf } from './host-files.ts'
import { type Logins, parseObject, readSettings } from './profiles/profile.ts'

interface SeenLogin {
  provider: string
  /** A digest of the fields that can choose a host, which are all but the key and the tokens. */
  fields: string
  /** A digest of the API key, if the login has one. */
  key?: string | undefined
  isConfirmed: boolean
}

interface SeenFile {
  logins: SeenLogin[]
  /** The ids of the workspaces that can write the file. */
  writers: number[]
}

export class ProviderLogins {
  private readonly registry: Registry

  constructor(registry: Registry) {
    this.registry = registry
  }

  /** Reads a file of logins. `confirmed` are those among `all` that were made on the host. */
  read(path: string): { all: Logins; confirmed: Logins } {
    const { all, logins } = this.review(path, (writers) => writers)
    const isConfirmed = (id: string): boolean => logins.some((each) => each.provider === id && each.isConfirmed)
    return { all, confirmed: Object.fromEntries(Object.entries(all).filter(([id]) => isConfirmed(id))) }
  }

  /** Call before a workspace can write the file. */
  addWriter(path: string, { id }: Workspace): void {
    this.review(path, (writers) => [...new Set([...writers, id])])
  }

  /** Call once a workspace can write no such file any more. */
  removeWriter({ id }: Workspace): void {
    for (const [path, { writers }] of Object.entries(this.load()))
      if (writers.includes(id)) this.review(path, (others) => others.filter((other) => other !== id))
  }

  /** Judges what has changed in the file since the last look, and then updates its writers. */
  private review(given: string, change: (writers: number[]) => number[]): { all: Logins; logins: SeenLogin[] } {
    // The file's own name is not resolved, because a workspace could make it a link to an unknown file.
    const path = join(toText(realPathOf(dirname(given))), basename(given))
    const files = this.load()
    const before = files[path] ?? { logins: [], writers: [] }
    const all = existsSync(path) ? parseObject(readSettings(path)) : {}
    // A file that does not parse may be half written, and says nothing about the logins.
    const logins = all ? Object.entries(all).map(([id, login]) => judge(id, login, before)) : before.logins
    const after = { logins, writers: change(before.writers).filter((id) => this.registry.has(id)) }
    if (JSON.stringify(after) !== JSON.stringify(before))
      replaceFile(toBytes(this.record), JSON.stringify({ ...files, [path]: after }), 0o600)
    return { all: all ?? {}, logins }
  }

  private get record(): string {
    return join(this.registry.store.home, 'logins.json')
  }

  private load(): Record<string, SeenFile> {
    return (parseObject(readSettings(this.record)) ?? {}) as Record<string, SeenFile>
  }
}

function judge(provider: string, login: unknown, { logins, writers }: SeenFile): SeenLogin {
  const { key: secret, access: _access, refresh: _refresh, expires: _expires, accountId: _id, ...rest } = Object(login)
  const fields = sha256(JSON.stringify(Object.entries(rest).sort()))
  const key = typeof secret === 'string' ? sha256(secret) : undefined
  const earlier = logins.find((each) => each.provider === provider)
  // On the host, opencode renews tokens and rewrites entries by itself. So only a new key confirms an earlier login.
  const isConfirmed =
    writers.length > 0
      ? earlier?.isConfirmed === true && earlier.fields === fields
      : !earlier || earlier.isConfirmed || (key !== undefined && key !== earlier.key)
  return { provider, fields, key, isConfirmed }
}
