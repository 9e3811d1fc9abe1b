// What passes between workers and gateways as it happens: events, open questions, and who attends to them. A worker's
// writes carry its lease, and do nothing once that is void.

import type { Question } from '../protocol/api.ts'
import type { EventBody } from '../protocol/live.ts'
import type { Lease, Selection } from './homes.ts'

export interface LiveStore {
  readonly events: EventStore
  readonly questions: QuestionStore
  /** Returns ids for triggers and questions, which are higher than all that it has returned to any process. */
  newIds(count: number): Promise<number[]>
}

/** Enough of a workspace to decide who may learn of it, even after its removal. */
export interface Subject {
  id: number
  name: string
  tenant: string
  ownership: { owners?: string[] | undefined }
}

export interface StoredEvent {
  body: EventBody
  at: string
  about: Subject
}

/** A place in a tenant's stream. The `era` is random, so that a place in another stream is not taken for one in this. */
export interface StreamPosition {
  era: string
  count: number
}

/** Each tenant has one stream, whose events are numbered in the order of their arrival. Only the latest are kept. */
export interface EventStore {
  /**
   * Appends events to the streams of those who reach the `tenant`'s workspaces. A null stands for events that were lost,
   * and leaves a hole in the numbers. A `batch` that is stored already is ignored, so a call can be repeated.
   */
  append(lease: Lease, tenant: string, batch: string, events: (StoredEvent | null)[]): Promise<void>
  /** Where a stream ends now. It begins the stream if there is none. */
  end(tenant: string): Promise<StreamPosition>
  /** Returns the kept events whose numbers are above `count`, and the stream's end at that moment. */
  after(tenant: string, count: number): Promise<{ end: StreamPosition; events: (StoredEvent & { number: number })[] }>
  /** Calls `changed` when the stream may have grown. Returns how to stop. */
  watch(tenant: string, changed: () => void): () => void
}

export interface OpenQuestion {
  question: Question
  about: Subject
}

/** A client of a gateway that shows questions to a person. */
export interface Attendant extends Pick<Selection, 'tenant' | 'scope'> {
  id: string
  /** It attends only to this workspace. */
  workspace?: number | undefined
}

/** A copy of the open questions of all homes. The catalog of each home has the originals. */
export interface QuestionStore {
  /** Stores the `changed` questions of a home, and deletes those whose ids are not among the `open` ones. */
  publish(lease: Lease, tenant: string, changed: OpenQuestion[], open: number[]): Promise<void>
  /** In the order of workspaces, then of ids. A question is `waiting` only while the worker that asked it lives. */
  list(among: Pick<Selection, 'tenant' | 'scope'>, state?: 'waiting'): Promise<OpenQuestion[]>
  find(id: number): Promise<(OpenQuestion & { home: string }) | undefined>
  /** Calls `changed` when the questions that a tenant reaches may have changed. Returns how to stop. */
  watch(tenant: string, changed: () => void): () => void
  /** Adds or renews attendants, who count for the next `ms`. */
  attend(attendants: Attendant[], ms: number): Promise<void>
  leave(attendant: Attendant): Promise<void>
  /** The attendants whose tenant reaches the workspaces of this one. */
  attendants(tenant: string): Promise<Attendant[]>
  /** Calls `changed` when one of `attendants(tenant)` may have left. Returns how to stop. */
  watchAttendants(tenant: string, changed: () => void): () => void
}
