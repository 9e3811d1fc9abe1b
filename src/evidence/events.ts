// A workspace's log is a series of these. They never change; a step is a view of the events with its number.
import type { Answered, Source, Step, StepKind } from '../protocol/api.ts'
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
}

/** A checkpoint of some workspace, from which work came. */
export interface Point {
  workspace: number
  step: number
  at: string
  base: string
  head: string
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
  exitCode?: number | undefined
  cutOff?: Step['cutOff']
  output?: { record: Content; bytes: number; cut: number } | undefined
  commit?: { branch: string; id: string } | undefined
}

export type Event =
  | Started
  | Changed
  | Observed
  | Ended
  /** A name belongs to the step that was given it last. */
  | { type: 'named'; name: string; by?: string; removed?: true | undefined }
  | ({ type: 'answered' } & Answered)
  | { type: 'undid'; target: number }
  /** A fork or a merge brought in all the work up to these checkpoints. */
  | { type: 'joined'; points: Point[] }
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
  return event.type === 'ended' ? [event.changes, event.output?.record].filter((record) => record !== undefined) : []
}

export function treesOf(event: Event): string[] {
  if (event.type === 'ended') return [event.base, event.head]
  return event.type === 'changed' ? [event.head, event.base, event.host].flatMap((slice) => slice ?? []) : []
}

/** Trees that a later merge may need, and which therefore do not expire. */
export function ancestorsOf(event: Event): string[] {
  return event.type === 'joined' ? event.points.flatMap(({ base, head }) => [base, head]) : []
}

/** Whether it is an apply, or the undoing of one. */
export function isApplied(event: Changed): boolean {
  return event.host !== undefined
}

export function hasExpired(events: Event[]): boolean {
  return events.some((event) => event.type === 'expired')
}

/** Whether pawl took the step for `setup:` or `services:`, and nobody asked for it. */
export function isProvision({ trigger }: Started): boolean {
  return trigger === 'setup' || trigger === 'service'
}
