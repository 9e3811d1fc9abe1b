// The JSON of long-lived workspaces: their terminals, previews, triggers, files and identities.

import type { ErrorJson } from '../model/errors.ts'
import type { Role } from '../model/roles.ts'
import type { Notice, Preserved, Question, Step, WorkspaceInfo, WorkspaceState } from './api.ts'
import type { REMARKS } from './record.ts'
import type { Stream, TerminalSize } from './run.ts'

export interface Resources {
  cpus?: number | undefined
  /** Bytes. */
  memory?: number | undefined
}

/** The answer to `pause`, `resume`, `stop` and `resize`. */
export interface Transition {
  workspace: string
  state: WorkspaceState
  preserved: Preserved
  resources?: (Resources & { enforced: boolean }) | undefined
  notices: Notice[]
}

export interface ImageInfo {
  id: string
  name: string
  /** For an image that pawl built, its packages beyond the default ones. Absent for an imported image. */
  packages?: string[] | undefined
  /** Bytes. */
  size: number
  createdAt: string
  /** A newer image has taken this one's name. Workspaces that were made from this one keep using it. */
  replaced?: true | undefined
}

export interface Created extends WorkspaceInfo {
  /** For a fork: which parts of its parent it inherited. */
  preserved?: Preserved | undefined
  notices: Notice[]
}

/** One workspace's part of the history graph. */
export interface Branch {
  id: number
  name: string
  forkedFrom?: WorkspaceInfo['forkedFrom']
  createdAt: string
  steps: Step[]
}

export interface TerminalInfo extends TerminalSize {
  name: string
  step: number
  command: string[]
  clients: number
  /** Absent while the terminal's command runs. */
  exitCode?: number | undefined
}

export interface Screen extends TerminalSize {
  /** The visible screen, as lines of plain text. */
  text: string
  /** Output that redraws the screen on a blank terminal of the same size, with its scrollback, colours and modes. */
  ansi: string
  cursor: { row: number; column: number }
  /** How many bytes of the command's output the screen reflects. */
  offset: number
}

/** What an attached client gets. On a WebSocket `output` is a binary frame, and the others are JSON. */
export type OutputEvent =
  | { type: 'output'; offset: number; stream: Stream; bytes: Uint8Array }
  /** A snapshot of the screen, which replaces all earlier output. */
  | ({ type: 'screen' } & Screen)
  /** The bytes from `from` up to `to` are no longer buffered. */
  | { type: 'gap'; from: number; to: number }
  | ({ type: 'resize' } & TerminalSize)
  | { type: 'exit'; step: number; exitCode?: number | undefined }

export type AttachMessage =
  Exclude<OutputEvent, { type: 'output' }> | { type: 'attached'; step: number } | { type: 'error'; error: ErrorJson }

export type AttachOrder = ({ type: 'resize' } & TerminalSize) | { type: 'signal'; signal: number } | { type: 'end' }

export const ATTACH_PROTOCOL = 'pawl-attach.1'
/** A browser cannot set headers on a WebSocket, so it offers its token as a further protocol with this prefix. */
export const TOKEN_PROTOCOL = 'pawl-token.'
/** An output frame starts with the stream's descriptor in one byte, and the offset in eight. */
export const FRAME_HEAD = 9

export function encodeOutput({ stream, offset, bytes }: OutputEvent & { type: 'output' }): Buffer {
  const head = Buffer.alloc(FRAME_HEAD, stream === 'stdout' ? 1 : 2)
  head.writeBigUInt64BE(BigInt(offset), 1)
  return Buffer.concat([head, bytes])
}

export function decodeOutput(frame: Buffer): OutputEvent {
  const stream = frame[0] === 1 ? 'stdout' : 'stderr'
  return { type: 'output', stream, offset: Number(frame.readBigUInt64BE(1)), bytes: frame.subarray(FRAME_HEAD) }
}

export interface Preview {
  port: number
  public: boolean
  /** For a private preview this is a signed link, except in a listing. */
  url: string
  expiresAt?: string | undefined
}

export interface Trigger {
  id: number
  kind: 'cron' | 'webhook'
  command: string[]
  cron?: string | undefined
  nextAt?: string | undefined
  url?: string | undefined
  /** The secret that signs a webhook's requests. It is returned only when the webhook is created. */
  secret?: string | undefined
  lastStep?: number | undefined
  /** Why the trigger last failed to start its command. */
  problem?: string | undefined
}

export interface TokenInfo {
  id: number
  name: string
  role: Role
  /** The ids of the workspaces that the token was given. Null means all of them. */
  workspaces: number[] | null
  createdAt: string
  expiresAt: string | null
  /** The token that created this one. When the parent ends, so does this token. */
  parent: number | null
}

export interface FileInfo {
  name: string
  path: string
  type: 'file' | 'directory' | 'symlink' | 'other'
  size: number
  mode: number
  owner: string
  group: string
  modifiedAt: string
  target?: string | undefined
}

export type EventBody =
  | { type: 'created' | 'removed' }
  | { type: 'state'; state: WorkspaceState }
  | { type: 'step-started'; step: number; kind: Step['kind'] }
  | { type: 'step-ended'; step: number; exitCode?: number | undefined }
  | { type: 'question'; question: Question }
  | { type: 'recorded'; step: number; what: (typeof REMARKS)[number] }

/** `ready` comes first. `gap` means that events were missed, so the client should reload its state. */
export type WorkspaceEvent =
  | (EventBody & { id: string; at: string; workspace: { id: number; name: string } })
  | { type: 'ready' | 'gap'; id: string }
