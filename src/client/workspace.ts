import type { PolicySettings } from '../model/policy/settings.ts'
import type { EngineName, Notice, Preserved, Source, WorkspaceInfo } from '../protocol/api.ts'
import type { Created } from '../protocol/live.ts'
import { WorkspaceArtifacts } from './artifacts.ts'
import { Comments } from './comments.ts'
import type { Connection } from './connection.ts'
import { Previews, Triggers } from './exposure.ts'
import { Files } from './files.ts'
import { Forks } from './forks.ts'
import { Link } from './link.ts'
import { Terminals } from './terminals.ts'

/** Options for a new workspace. For a fork, they are added to what its parent has. */
export interface WorkspaceOptions {
  /** The workspace's name, by default a random one. */
  name?: string | undefined
  labels?: Record<string, string> | undefined
  /** Variables for every command. They are stored, so a secret belongs under `secrets` in `policy`. */
  env?: Record<string, string> | undefined
  /** The workspace is removed after this many seconds, even if it has pending changes. */
  ttlSeconds?: number | undefined
  /** Settings in the shape of pawl.yaml, laid on top of the project's. Only an admin may use them to allow more. */
  policy?: PolicySettings | undefined
  /** If false, `setup:` and `services:` do not run until the workspace is first used. */
  start?: boolean | undefined
  /** The engine that runs the workspace, by default the one in the policy. A fork has its parent's engine. */
  engine?: EngineName | undefined
  /** The image for a virtual machine. Setting it implies the `vm` engine. */
  image?: string | undefined
}

/** A workspace. Most methods do the same as the CLI verb of the same name. */
export class Workspace extends Forks {
  /** Where commands start, and what paths are relative to. */
  readonly directory: string
  /** The repository that it comes from, if it was made from a Git URL. */
  readonly git: WorkspaceInfo['git']
  readonly engine: EngineName
  /** The workspace's labels when this object was created. `info` returns the current ones. */
  readonly labels: Record<string, string>
  readonly forkedFrom: Source | undefined
  /** For a fork that was just created, which parts of its parent it kept. */
  readonly preserved: Preserved | undefined
  /** Warnings from creating the workspace, such as what went wrong in starting it. */
  readonly notices: Notice[]
  readonly #link: Link

  constructor(connection: Connection, info: WorkspaceInfo & Partial<Created>) {
    super(connection, info)
    this.directory = info.directory
    this.git = info.git
    this.engine = info.engine
    this.labels = info.labels
    this.forkedFrom = info.forkedFrom
    this.preserved = info.preserved
    this.notices = info.notices ?? []
    this.#link = new Link(connection, info)
  }

  /** @internal For the adapters. */
  get link(): Link {
    return this.#link
  }

  get files(): Files {
    return new Files(this.#link)
  }

  get terminals(): Terminals {
    return new Terminals(this.#link)
  }

  get artifacts(): WorkspaceArtifacts {
    return new WorkspaceArtifacts(this.#link)
  }

  get comments(): Comments {
    return new Comments(this.#link)
  }

  get previews(): Previews {
    return new Previews(this.#link)
  }

  get triggers(): Triggers {
    return new Triggers(this.#link)
  }
}
