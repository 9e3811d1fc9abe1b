import type { Notice } from '../protocol/api.ts'
import type { TemplateInfo } from '../protocol/live.ts'
import { type Connection, segment } from './connection.ts'
import type { GitSource } from './pawl.ts'

export interface SaveTemplateOptions {
  /** The workspace to save as it is now. */
  workspace?: { id: number } | undefined
  /** Or a repository, which is fetched and has its `setup:` run. */
  git?: GitSource | undefined
  /** Lets every tenant use it. Only the server's operator may. */
  shared?: boolean | undefined
}

export interface SavedTemplate extends TemplateInfo {
  /** For a template from a Git URL: where on the server to send pushes, and the secret to sign them with. */
  webhook?: { path: string; secret: string } | undefined
  notices: Notice[]
}

/** The templates of the caller's tenant, and those that the operator shares. */
export class Templates {
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
  }

  /** Saves a template, or replaces the one of that name. */
  save(name: string, { workspace, git, shared }: SaveTemplateOptions): Promise<SavedTemplate> {
    return this.#connection.json(`PUT /templates/${segment('template', name)}`, {
      workspace: workspace?.id,
      git,
      shared,
    })
  }

  list(): Promise<TemplateInfo[]> {
    return this.#connection.json('GET /templates')
  }

  /** Removes a template. The workspaces that were made from it stay as they are. */
  async remove(name: string): Promise<void> {
    await this.#connection.json(`DELETE /templates/${segment('template', name)}`)
  }
}
