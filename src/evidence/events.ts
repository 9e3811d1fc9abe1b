// A workspace's log is a series of these. They never change; a step is a view of the events with its number.

import type { Answered, MemoryNeeds, Source, Step, StepKind } from '../protocol/api.ts'
import { type Approval, type Artifact, type Provenance, REMARKS } from '../protocol/record.ts'
import type { Content } from '../tree/content.ts'
import type { Key } from '../tree/tree.ts'

/** The ids of a tree before and after. */
export type Slice = [before: string, after: string]

export interface Started {
  type: 'started'
  kind: StepKind
  at: string
  actor: string
  trigger: string
  command?: string[] | undefined
  cwd?: string | undefined
  timeoutSeconds?: number | undefined
  policy?: string | undefined
  dropped?: string[] | undefined
  parent?: number | undefined
  target?: number | undefined
  triggerId?: number | undefined
  terminal?: string | undefined
  service?: string | undefined
  merged?: Source | undefined
  session?: string | undefined
  /** No person watches it, so what it notes waits for one. */
  unattended?: true | undefined
  agent?: string | undefined
  check?: string | undefined
  once?: string | undefined
}

/** The result of a check. The latest for each name stands. */
export interface CheckResult {
  type: 'checked'
  name: string
  command: string[]
  /** The command as it is shown and exported, if it holds a secret. */
  redacted?: string[] | undefined
  cwd: string
  at: string
  passed: boolean
  external: boolean
  /** The tests among its inputs that the workspace had changed. */
  changedTests?: string[] | undefined
  /** A record: what it read, and what was there. */
  inputs: Content
  /** Where it ran, if a fork or a merge brought it. */
  source?: Pick<Source, 'name' | 'step'> | undefined
  /** Only an export says so, which proves nothing. */
  imported?: true | undefined
}

/** A step that runs beside others makes several. */
export interface Changed {
  type: 'changed'
  head?: Slice | undefined
  base?: Slice | undefined
  host?: Slice | undefined
  /** Keys that another step wrote in the same interval. */
  shared?: Key[] | undefined
}

export interface Observed {
  type: 'observed'
  /** A record: an `EffectTable`, as JSON. */
  effects: Content
  dropped?: number | undefined
}

/** Step 0 has this event, and no `Started`. */
export interface Ended {
  type: 'ended'
  at: string
  /** The checkpoint. */
  base: string
  head: string
  /** A record: the step's `changes` and `git`, as JSON. Absent if it changed nothing. */
  changes?: Content | undefined
  changeCount?: number | undefined
  /** `changes` takes in those of its children. */
  withChildren?: true | undefined
  exitCode?: number | undefined
  cutOff?: Step['cutOff']
  output?: { record: Content; bytes: number; cut: number } | undefined
  /** A record: its terminal, as asciicast. */
  recording?: { record: Content; seconds: number } | undefined
  commit?: { branch: string; id: string } | undefined
}

/** What the step's children printed after it had ended. A step has at most one. */
export interface Printed {
  type: 'printed'
  output: NonNullable<Ended['output']>
}

/** The step's checkpoint holds a virtual machine's memory. */
export interface Remembered {
  type: 'remembered'
  needs: MemoryNeeds
  /** The ids of two trees: the saved machine, and the files of its read-only disk. */
  pages: string
  floor: string
  /** A record: what ran in it. */
  heritage: Content
}

/** A reviewer's word on the step's checkpoint. */
export interface Reviewed extends Pick<Approval, 'verdict' | 'by' | 'at' | 'comment' | 'imported'> {
  type: 'reviewed'
}

/** Where things stood at a commit, or when the workspace was removed. */
export interface Reported {
  type: 'reported'
  /** The log's hash until then, by which a commit's trailer finds it. */
  id: string
  /** A record: the `ReviewSummary`, as JSON. */
  standing: Content
}

export type Event =
  | Reviewed
  | Reported
  | ({ type: 'kept' } & Artifact)
  /** All that is before it came from an export. */
  | ({ type: 'imported' } & Provenance)
  /** The log's head did not hold when this was added. */
  | { type: 'broken' }
  | Remembered
  | Started
  | Changed
  | Observed
  | Ended
  | Printed
  | CheckResult
  /** Text from outside has reached the step. `direct`: its own processes connected. */
  | { type: 'fetched'; from: string; direct?: true | undefined }
  /** A name belongs to the step that was given it last. */
  | { type: 'named'; name: string; by?: string; removed?: true | undefined }
  | ({ type: 'answered' } & Answered)
  | { type: 'undid'; target: number }
  /** Another workspace applied work that this one has too, or undid that, which moved this one's base. */
  | { type: 'applied-elsewhere'; base: Slice }
  /** `setup:` is done. `inputs` stands for what the base had at the paths that it read. */
  | { type: 'prepared'; setup: number; commands: string; inputs: string }
  /** The whole workspace went back to that step; -1 is the base. */
  | { type: 'rewound'; to: number }
  /** The step's trees are no longer kept. */
  | { type: 'expired' }

export type EventOf<T extends Event['type']> = Extract<Event, { type: T }>
export type Logged<E extends Event = Event> = E & { seq: number; step: number }

export function recordsOf(event: Event): Content[] {
  if (event.type === 'observed') return [event.effects]
  if (event.type === 'printed') return [event.output.record]
  if (event.type === 'remembered') return [event.heritage]
  if (event.type === 'checked') return [event.inputs]
  if (event.type === 'reported') return [event.standing]
  if (event.type !== 'ended') return []
  return [event.changes, event.output?.record, event.recording?.record].filter((record) => record !== undefined)
}

/** Whether it says something of a step, which may have ended long before. */
export function isRemark(event: Event): event is EventOf<(typeof REMARKS)[number]> {
  return REMARKS.some((type) => type === event.type)
}

export function treesOf(event: Event): string[] {
  if (event.type === 'ended') return [event.base, event.head]
  if (event.type === 'remembered') return [event.pages, event.floor]
  if (event.type === 'applied-elsewhere') return event.base
  return event.type === 'changed' ? [event.head, event.base, event.host].flatMap((slice) => slice ?? []) : []
}

/** Whether it is an apply, or the undoing of one. */
export function isApplied(event: Changed): boolean {
  return event.host !== undefined
}

export function hasExpired(events: Event[]): boolean {
  return events.some((event) => event.type === 'expired')
}

/** Whether pawl took the step for `setup:`, `services:` or a handoff note, and nobody asked for it. */
export function isUnasked({ trigger }: Started): boolean {
  return trigger === 'setup' || trigger === 'service' || trigger === 'handoff'
}
