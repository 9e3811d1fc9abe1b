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
  /** What the agent writes there goes to the host. */
  isLogin?: true | undefined
  /** The host's file that is read in its place. */
  source?: BytePath | undefined
  /** The agent has written the workspace's copy, when the host's had this digest. */
  writtenOver?: string | undefined
  /** The agent has given the host a new login. */
  isRenewed?: true | undefined
}

/** How much of a file of history the host has got. */
export interface CopiedOut {
  length: number
  /** Of the end of that much, or of all of a file that `isNew`. */
  digest: string
  /** The running session made it. */
  isNew?: true | undefined
  wasRewritten?: true | undefined
}

/** A session, from its start until its handoff is written. */
export interface SessionRecord {
  step: number
  agent: string
  /** The built-in agent that it is. That has hooks, which say when it fetches. */
  profile?: KnownAgent | undefined
  /** Host patterns of its model's provider. What comes from there is the agent's own thinking. */
  provider: string[]
  /** The host's owner started it, so it has the host's keys and login, and can reach its provider. */
  isOwners?: true | undefined
  /** Paths that its calls are not blamed for. */
  own: BytePath[]
  scratch: BytePath[]
  /** Rules for its settings and history, which hold while it runs. */
  lent: Pick<Gate, 'path' | 'rule'>[]
  privateFiles?: PrivateFile[] | undefined
  /** Beginnings of the paths whose new files and appends go to the host, and of those among them that do not. */
  history?: BytePath[] | undefined
  guarded?: BytePath[] | undefined
  /** opencode's database, whose new rows go to the host. */
  database?: BytePath | undefined
  /** The fields of a JSON file that go to the host along with a login. */
  account?: { path: BytePath; fields: string[] } | undefined
  renewal?: Pick<Renewal, 'urls' | 'lock'> | undefined
  /** The values of its placeholders, encrypted with a key that only its processes have. */
  sealed?: string | undefined
  /** The only MCP servers that it may use. */
  mcp?: string[] | undefined
  /** As whom each of its calls is applied. */
  applier?: Pick<Caller, 'actor' | 'role' | 'isScoped'> | undefined
  /** The agent's own ids for the conversations in it. */
  conversations: string[]
  /** The last event of the log that it was told of. */
  told: number
  /** What it could not be told when it happened. */
  untold?: string | undefined
}

/** What E2B's protocol knows of a sandbox, beyond what any workspace has. */
export interface SandboxRecord {
  template: string
  timeoutSeconds: number
  /** The ids of the tokens that were given access to it. */
  tokens: number[]
  /** A command or a visitor ends its pause. */
  autoResume?: boolean | undefined
  /** Its ports need the traffic token. */
  isPrivate?: boolean | undefined
}

/** A workspace that only keeps a sandbox's checkpoint, so that this outlasts the sandbox. */
export interface SnapshotRecord {
  name?: string | undefined
  /** Its name holds for every identity that reaches it. */
  isShared: boolean
}

/** What is known of the files that could not be stored, beyond the first few that the disk's record names. */
export interface LeftOutRecord {
  counts: Partial<Record<UnstoredReason, number>>
  /** The deleted files and directories from which they may have been moved. */
  sources: Key[]
}

export interface Settings {
  /** Absent for one that is native without anybody having asked for that. */
  engine?: EngineName | undefined
  image?: Image | undefined
  follow: boolean
  /** A sync was undone. */
  followSuspended?: boolean | undefined
  /** What the keys of its trees mean. It catches up with the project's in `adoptLayout`. */
  layout: Layout
  /** Files into which a sync wrote conflict markers. */
  marked?: Key[] | undefined
  /** The closed keys that its trees were last brought into line with. */
  closed?: Record<Key, PathRule> | undefined
  /** Git's index has, or in some checkpoint had, closed files marked. */
  indexMarked?: true | undefined
  /** The snapshot to mount next. */
  layer: number | undefined
  /** Steps that have started and not ended. */
  open: number[]
  disk?: DiskRecord | undefined
  /** It holds only while `disk.unstored` is set. */
  leftOut?: LeftOutRecord | undefined
  labels?: Record<string, string> | undefined
  /** Variables that every command gets. */
  env?: Record<string, string> | undefined
  /** The variables whose secrets it has said that commands do not get. */
  withheld?: string[] | undefined
  /** The PATH of the last command from outside, for those that start when no caller is there. */
  path?: string | undefined
  /** Set by `resize`, over those of the policy. */
  resources?: Resources | undefined
  forkedFrom?: Source | undefined
  /** The workspace from which its line of forks began. */
  family?: number | undefined
  /** The identities that reach it because one of them made it. */
  owners?: string[] | undefined
  expiresAt?: string | undefined
  /** What happens then, in place of its removal. */
  onExpiry?: 'pause' | 'stop' | undefined
  sandbox?: SandboxRecord | undefined
  snapshot?: SnapshotRecord | undefined
  sessions?: Record<string, SessionRecord> | undefined
  copiedOut?: Record<BytePath, CopiedOut> | undefined
  /** Adding its opencode chats to the host's database failed, and is tried again after the next session. */
  owesChats?: true | undefined
  /** The agent in pawl.yaml that it was forked for, and a digest of that one's rules. */
  forAgent?: { name: string; rules: string } | undefined
  /** Agents' logins, history and scratch files. No checkpoint holds a key that begins like one of these. */
  unkept?: Key[] | undefined
  /** Directories that agents make whether or not they use them. */
  unkeptIfEmpty?: Key[] | undefined
}

export interface WorkspaceRow {
  id: number
  project: number
  name: string
  created_at: string
  base: string
  head: string
  settings: string
}
