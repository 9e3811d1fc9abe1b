// Where a project's files come from. An optional member is absent if the source has no such thing.
import type { Git } from '../git/index.ts'
import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import type { BytePath } from '../model/paths.ts'
import type { Env } from '../model/programs.ts'
import type { Places } from '../policy/pattern.ts'
import type { withPlacesOf } from '../policy/places.ts'
import type { Notice } from '../protocol/api.ts'
import type { Layer, Roots } from '../store/index.ts'
import type { Layout } from '../tree/layout.ts'
import type { Key, Tree } from '../tree/tree.ts'
import type { GitOrigin } from './git/origin.ts'
import type { RemoteAccess } from './git/transport/transport.ts'
import type { resolveRules } from './rules/resolve.ts'
import type { Resolver } from './rules/resolver.ts'
import type { Rulebook } from './rules/rulebook.ts'
import type { Replacement } from './writing/journal.ts'

export interface ProjectRow {
  id: number
  /** A UUID, which means the same project in every store. */
  global_id: string
  tenant: string
  root: BytePath
  identity: string
  layout: string
  layer: number | null
  host: string | null
  /** 1 if the ledger may have side effects under this root. It is set before the first of them is stored. */
  has_effects: number
}

export interface ProjectSource {
  /** The project's root in the catalog. */
  readonly key: BytePath
  /** Where its workspaces see the project and the home directory. */
  readonly places: Places
  /** The project's directory on this machine. */
  readonly directory?: BytePath
  /** The key of what all its workspaces share, such as rules and provenance. Without one, they are unrelated. */
  readonly sharedKey?: string
  /** The root of another project, whose network rules for all its workspaces hold here too. */
  readonly networkRulesOf?: BytePath
  readonly hostAccess?: HostAccess
  readonly writer?: SourceWriter
  readonly repository?: Repository
  readonly remote?: Remote
  /** The files that the project has without a snapshot. */
  initialTree(): Tree
  /** Returns the text of the project's pawl.yaml, which is empty if there is none. */
  readPolicy?(): string
  openSnapshot?(row: ProjectRow, rulebook: Rulebook, resolver: Resolver): Snapshot
}

/** Access to this machine's files, variables and logins. */
export interface HostAccess {
  /** The PAWL_HOME that commands may know of. */
  readonly pawlHome: string
  /** Resolves rules against the host's files. */
  resolveRules: typeof resolveRules
  /** Adds the paths that the host's variables name to those that are known. */
  withPlacesOf: typeof withPlacesOf
  /** Reads the policy that the user has set for all projects. */
  readUserPolicy(): { file: string; text: string }
}

/** Changes the source's own files. */
export interface SourceWriter {
  replaceFiles(replacement: Replacement): Promise<void>
  savePolicy(text: string): void
}

export interface Repository {
  /** The variables with which Git runs for a caller that has these. */
  environment(callers: Env): Env
  /** Returns a workspace's layout with the paths at which this machine has the repository and its checkout. */
  locate(layout: Layout): Layout
  /** Returns a function that runs Git in the repository, with these variables. */
  git(env: Env): Git
}

/** A repository elsewhere, of which the snapshot has the state at the last fetch. */
export interface Remote {
  readonly origin: GitOrigin
  /** Brings the snapshot up to date. */
  fetch(access: RemoteAccess): Promise<void>
  /** Fetches one branch into the `Repository`, and returns its commit. Undefined if there is no such branch. */
  fetchBranch(access: RemoteAccess, branch: string): Promise<string | undefined>
  /** Moves a branch forward to a commit of the `Repository`. */
  push(access: RemoteAccess, branch: string, commit: string): Promise<void>
  /** Refuses a commit of the `Repository` whose files are over the limits of a snapshot. */
  checkSize(commit: string): Promise<void>
  /** Gives a project that was never fetched the files of `tree`, which come from the same URL. */
  seed(tree: Tree): void
  /** The size of what was fetched, or is being fetched: the repository and its checkout. */
  bytes(): number
  /** Frees the `Repository`'s files. They are written again from the snapshot if they are needed. */
  deleteClone(): void
}

/** Hears of a key that may have changed, which is empty if any may have. `isOpen` says that its writer may go on. */
export type ChangeListener = (key: Key, isOpen: boolean) => void

/** A stored copy of the source's files, which follows them as they change. */
export interface Snapshot {
  readonly layout: Layout
  readonly layer: Layer | undefined
  /** The snapshotted zones as they were last seen. */
  readonly tree: Tree
  /** How many directories are being watched. */
  readonly directories: number
  /** These hear of each change when `poll` or `refresh` comes across it. */
  readonly listeners: Set<ChangeListener>
  /** Reports the latest changes to the listeners, and reads no file. Returns false if only `refresh` can find them. */
  poll(): boolean
  /** Makes the next `reload` read the policy and the layout again. */
  expire(): void
  reload(): void
  /** Takes in what has changed, and returns the tree. The keys in `suspect` are read even if no change was reported. */
  refresh(suspect: Key[]): Promise<Tree>
  /** Takes a snapshot that reuses nothing from the last one, for when that is damaged. Workspaces keep theirs. */
  retake(): Promise<void>
  /** Takes the notices about files that could not be copied faithfully. */
  takeNotices(): Notice[]
  /** Stops watching for changes, until the next `refresh`. */
  close(): void
}

export function needsProject(verb: string, source?: ProjectSource): PawlError {
  if (source?.remote)
    return new PawlError(
      'refused',
      `cannot ${verb}: the workspace comes from a Git URL, and has no files on this machine`,
      {
        hint: prose`deliver its work with ${cli`commit --push`}`,
      },
    )
  return new PawlError('refused', `cannot ${verb}: the workspace has no project`, {
    hint: prose`take its work out with ${cli`diff`}, or through the file API`,
  })
}

/** What garbage collection must keep of a snapshot. */
export function rootsOfSnapshot({ layer, tree }: Snapshot): Roots {
  return { trees: layer || tree.entries.size > 0 ? [tree.id] : [], layers: layer ? [layer.id] : [] }
}
