// The types of a workspace's settings, which the catalog stores as JSON.
import type { Renewal } from '../egress/index.ts'
import type { DiskRecord, Image, UnstoredReason } from '../engines/index.ts'
import type { KnownAgent } from '../model/agents.ts'
import type { BytePath } from '../model/paths.ts'
import type { Gate, PathRule } from '../model/rules.ts'
import type { EngineName, Source } from '../protocol/api.ts'
import type { Resources } from '../protocol/live.ts'
import type { Layout } from '../tree/layout.ts'
import type { Key } from '../tree/tree.ts'
import type { Caller } from './workspace.ts'

/** A file that opens only to an agent's own processes. */
export interface PrivateFile {
  path: BytePath
  /** The file is the agent's login, so what the agent writes to it is copied to the host. */
  isLogin?: true | undefined
  /** The host's file that is read in its place. */
  source?: BytePath | undefined
  /** Set once the agent has written the workspace's copy: the digest that the host's file had at that time. */
  writtenOver?: string | undefined
  /** The agent has renewed its login, and the new one was copied to the host. */
  isRenewed?: true | undefined
}

/** How much of one of an agent's history files has been copied to the host. */
export interface CopiedOut {
  length: number
  /** A digest of the last bytes before `length`, or of the whole file if it `isNew`. */
  digest: string
  /** The running session created the file. */
  isNew?: true | undefined
  /** The agent changed the file other than by appending to it. */
  wasRewritten?: true | undefined
}

/** A session, from its start until its handoff is written. */
export interface SessionRecord {
  step: number
  agent: string
  /** Which built-in agent this is, if any. A built-in agent has hooks, which report when it fetches from the web. */
  profile?: KnownAgent | undefined
  /**
   * Host patterns of the model's provider. Text from those hosts is the agent's own output, and not foreign content.
   */
  provider: string[]
  /** The host's owner started the session, so it gets the host's keys and login, and can reach its provider. */
  isOwners?: true | undefined
  /** The agent's own paths. Writes to them are not attributed to its tool calls. */
  own: BytePath[]
  scratch: BytePath[]
  /** Rules for the agent's settings and history files, which hold only while the session runs. */
  lent: Pick<Gate, 'path' | 'rule'>[]
  privateFiles?: PrivateFile[] | undefined
  /** Path prefixes under which new files and appended text are copied to the host, except under those in `guarded`. */
  history?: BytePath[] | undefined
  guarded?: BytePath[] | undefined
  /** opencode's database, whose new rows go to the host. */
  database?: BytePath | undefined
  /** The fields of a JSON file that go to the host along with a login. */
  account?: { path: BytePath; fields: string[] } | undefined
  renewal?: Pick<Renewal, 'urls' | 'lock'> | undefined
  /** The secrets behind the session's placeholders, encrypted with a key that only the session's processes have. */
  sealed?: string | undefined
  /** The only MCP servers that the agent may use. */
  mcp?: string[] | undefined
  /** If set, the changes of each tool call are applied to the host at once, as this caller. */
  applier?: Pick<Caller, 'actor' | 'role' | 'isScoped'> | undefined
  /** The agent's own ids for the conversations in this session. */
  conversations: string[]
  /** The sequence number of the last log event that the agent was told about. */
  told: number
  /** Feedback that could not be given to the agent when it arose, kept for the next chance. */
  untold?: string | undefined
}

/** What E2B's protocol knows of a sandbox, beyond what any workspace has. */
export interface SandboxRecord {
  template: string
  timeoutSeconds: number
  /** The ids of the tokens that were given access to the sandbox. */
  tokens: number[]
  /** A command or a request to one of its ports resumes the paused sandbox. */
  autoResume?: boolean | undefined
  /** Requests to the sandbox's ports need the traffic token. */
  isPrivate?: boolean | undefined
}

/**
 * Marks a workspace that exists only to keep a checkpoint of an E2B sandbox, so that the checkpoint outlasts the
 * sandbox.
 */
export interface SnapshotRecord {
  name?: string | undefined
  /** Every identity that can access the snapshot can find it by its name, and not only the one that made it. */
  isShared: boolean
}

/** More about the files that could not be stored, of which `DiskRecord.unstored` names only the first few. */
export interface LeftOutRecord {
  counts: Partial<Record<UnstoredReason, number>>
  /** The deleted files and directories from which the unstored files may have been moved. */
  sources: Key[]
}

export interface Settings {
  /** Absent if the workspace is native by default, and nobody chose an engine. */
  engine?: EngineName | undefined
  image?: Image | undefined
  follow: boolean
  /** The workspace has stopped following the host, because a sync was undone. */
  followSuspended?: boolean | undefined
  /** Maps the keys of the workspace's trees to paths. `adoptLayout` updates it when the project's layout changes. */
  layout: Layout
  /** Files into which a sync wrote conflict markers. */
  marked?: Key[] | undefined
  /** The closed keys and their rules, as of the last time that `settleClosed` updated the workspace's trees. */
  closed?: Record<Key, PathRule> | undefined
  /** pawl has marked closed files in Git's index, in the head or in an earlier checkpoint. */
  indexMarked?: true | undefined
  /** The snapshot to mount next. */
  layer: number | undefined
  /** Steps that have started and not ended. */
  open: number[]
  disk?: DiskRecord | undefined
  /** Details of the files that could not be stored. Valid only while `disk.unstored` is set. */
  leftOut?: LeftOutRecord | undefined
  labels?: Record<string, string> | undefined
  /** Variables that every command gets. */
  env?: Record<string, string> | undefined
  /** The variables whose secrets commands do not get, and about which the user has already had a notice. */
  withheld?: string[] | undefined
  /** The PATH of the last command from outside, for commands that start with no caller, such as triggers. */
  path?: string | undefined
  /** Resource limits that `resize` has set. They override the policy's. */
  resources?: Resources | undefined
  forkedFrom?: Source | undefined
  /** The id of the first workspace in this one's chain of forks. */
  family?: number | undefined
  /** The identities that can access the workspace because one of them created it. */
  owners?: string[] | undefined
  expiresAt?: string | undefined
  /** What happens to the workspace at `expiresAt`. By default it is removed. */
  onExpiry?: 'pause' | 'stop' | undefined
  sandbox?: SandboxRecord | undefined
  snapshot?: SnapshotRecord | undefined
  sessions?: Record<string, SessionRecord> | undefined
  copiedOut?: Record<BytePath, CopiedOut> | undefined
  /** Copying the workspace's opencode chats to the host's database failed, and is retried after the next session. */
  owesChats?: true | undefined
  /** The agent in pawl.yaml that the workspace was forked for, and a digest of that agent's rules. */
  forAgent?: { name: string; rules: string } | undefined
  /**
   * Key prefixes of agents' logins, history and scratch files. No checkpoint holds a key with one of these prefixes.
   */
  unkept?: Key[] | undefined
  /** Directories that agents create whether or not they use them. Checkpoints leave them out while they are empty. */
  unkeptIfEmpty?: Key[] | undefined
}

export interface WorkspaceRow {
  id: number
  /** A UUID, which means the same workspace in every store. */
  global_id: string
  tenant: string
  project: number
  name: string
  created_at: string
  base: string
  head: string
  settings: string
}
