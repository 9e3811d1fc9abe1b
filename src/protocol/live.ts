// The JSON of long-lived workspaces: their terminals, previews, triggers, files and identities.
import type { ErrorJson } from '../model/errors.ts'
import type { WorkspaceEvent } from './schemas/events.ts'
import type { AttachEvent, Stream } from './schemas/run.ts'
import type { Started } from './schemas/steps.ts'
import type { Limits } from './schemas/tenants.ts'

export type { TokenInfo } from './schemas/daemon.ts'
export type { StreamEvent, WorkspaceEvent } from './schemas/events.ts'
export type { FileInfo, OpenedTerminal, Preview, Screen, TerminalInfo, Trigger } from './schemas/live.ts'
export type { AttachOrder } from './schemas/run.ts'
export type { SecretInfo } from './schemas/secrets.ts'
export type { Branch } from './schemas/steps.ts'
export type { TemplateInfo } from './schemas/templates.ts'
export type { Limits, TenantInfo, Usage } from './schemas/tenants.ts'
export type { Created, ImageInfo, Resources, Transition } from './schemas/workspaces.ts'

/** Null lifts a limit, and `default` takes it back to the default. */
export type LimitChanges = { [Name in keyof Limits]?: Limits[Name] | 'default' | undefined }

/** What an attached client gets. On a WebSocket `output` is a binary frame, and the others are JSON. */
export type OutputEvent = { type: 'output'; offset: number; stream: Stream; bytes: Uint8Array } | AttachEvent

export type AttachMessage =
  AttachEvent | ({ type: 'attached' } & Pick<Started, 'step'>) | { type: 'error'; error: ErrorJson }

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

/** An event about a workspace, before the event bus adds its id, its time and the workspace. */
export type EventBody<Event = WorkspaceEvent> = Event extends { at: string }
  ? Omit<Event, 'id' | 'at' | 'workspace'>
  : never
