// Previews and triggers, through which the outside world reaches a workspace.
import type { Notice } from '../protocol/api.ts'
import type { Preview, Trigger } from '../protocol/live.ts'
import type { Link } from './link.ts'

/**
 * Options for serving under your own domain. `cert` and `key` are paths on the host. The daemon remembers them, and
 * `listen`, for the domain.
 */
export interface DomainOptions {
  domain?: string | undefined
  cert?: string | undefined
  key?: string | undefined
  listen?: string | undefined
}

export class Previews {
  readonly #link: Link

  constructor(link: Link) {
    this.#link = link
  }

  /**
   * Returns an HTTPS URL for a port of the workspace. Unless `public` is set, the URL is a signed link, which by
   * default lasts an hour.
   */
  open(
    port: number,
    options: DomainOptions & { public?: boolean | undefined; ttlSeconds?: number | undefined } = {},
  ): Promise<Preview & { notices: Notice[] }> {
    return this.#link.post('previews', { port, ...options })
  }

  list(): Promise<Preview[]> {
    return this.#link.get('previews')
  }

  /** Closes a port's previews, which voids their links and ends their connections. Returns the closed previews. */
  close(port: number): Promise<Preview[]> {
    return this.#link.delete(`previews/${port}`)
  }
}

export type TriggerOptions = ({ cron: string } | ({ webhook: true } & DomainOptions)) & {
  cwd?: string | undefined
  timeoutSeconds?: number | undefined
}

export class Triggers {
  readonly #link: Link

  constructor(link: Link) {
    this.#link = link
  }

  add(command: string[], options: TriggerOptions): Promise<Trigger & { notices: Notice[] }> {
    return this.#link.post('triggers', { command, ...options, ambient: this.#link.connection.ambient })
  }

  list(): Promise<Trigger[]> {
    return this.#link.get('triggers')
  }

  async remove(id: number): Promise<void> {
    await this.#link.delete(`triggers/${id}`)
  }
}
