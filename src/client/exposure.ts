// The ways into a workspace from outside.
import type { Notice } from '../protocol/api.ts'
import type { Preview, Trigger } from '../protocol/live.ts'
import type { Link } from './link.ts'

/** `cert` and `key` are paths on the host. They and `listen` are remembered for the domain. */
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

  /** An HTTPS URL that leads to the port. Unless it is `public`, that is a signed link, which by default lasts an hour. */
  open(
    port: number,
    options: DomainOptions & { public?: boolean | undefined; ttlSeconds?: number | undefined } = {},
  ): Promise<Preview & { notices: Notice[] }> {
    return this.#link.post('previews', { port, ...options })
  }

  list(): Promise<Preview[]> {
    return this.#link.get('previews')
  }

  /** Voids its links, and ends its connections. Gives what was closed. */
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
