import type { Readable } from 'node:stream'
import type { Step } from '../protocol/api.ts'
import type { Artifact } from '../protocol/record.ts'
import type { Connection } from './connection.ts'
import type { Link } from './link.ts'

interface InProject {
  /** Any directory in the project, or null for no project. */
  project?: string | null | undefined
  /** Uses this workspace's artifact store, for a workspace whose own policy stores artifacts somewhere else. */
  workspace?: string | undefined
}

/** A project's artifacts: files that were copied out of a workspace, and are kept after it is gone. */
export class Artifacts {
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
  }

  /** Lists the latest version of each artifact, or every version with `all`. */
  list(options: InProject & { all?: boolean | undefined } = {}): Promise<Artifact[]> {
    return this.#connection.json('POST /artifacts/list', this.#asking(options))
  }

  /** Returns a stream of an artifact's bytes, which have been checked against its hash. */
  open(name: string, options: InProject & { version?: number | undefined } = {}): Promise<Readable> {
    return this.#connection.stream('POST /artifacts/content', this.#asking({ ...options, name }))
  }

  /** Deletes every version of an artifact. */
  async remove(name: string, options: InProject = {}): Promise<void> {
    await this.#connection.json('DELETE /artifacts', this.#asking({ ...options, name }))
  }

  #asking<Options extends InProject>(options: Options): Options & { ambient: Connection['ambient'] } {
    return { ...options, project: this.#connection.where(options.project), ambient: this.#connection.ambient }
  }
}

/** Copies files between one workspace and its project's artifacts. */
export class WorkspaceArtifacts {
  readonly #link: Link

  constructor(link: Link) {
    this.#link = link
  }

  /**
   * Stores a file of the workspace as an artifact, by default under the file's name. If the name is already in use,
   * this adds a new version.
   */
  put(path: string, options: { name?: string | undefined } = {}): Promise<Artifact> {
    return this.#link.post('artifacts', { ...options, path, ambient: this.#link.connection.ambient })
  }

  /** Writes an artifact to the path `to` in the workspace, as a step. */
  get(name: string, options: { to: string; version?: number | undefined }): Promise<Step> {
    return this.#link.post('artifacts/get', { ...options, name, ambient: this.#link.connection.ambient })
  }
}
