// The events that make up a workspace's log. Events never change, and a step is a view of those with its number.

import type { Answered, MemoryNeeds, Source, Step, StepKind } from '../protocol/api.ts'
import { type Approval, type Artifact, type Comment, type Provenance, REMARKS } from '../protocol/record.ts'
import type { Content } from '../tree/content.ts'
import type { Key } from '../tree/tree.ts'

/** The ids of a tree before and after a change. */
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
  /** The timeout kills only the command's first process, and the processes that it started run on. */
  sparesChildren?: true | undefined
  policy?: string | undefined
  dropped?: string[] | undefined
  parent?: number | undefined
  target?: number | undefined
  triggerId?: number | undefined
  terminal?: string | undefined
  service?: string | undefined
  merged?: Source | undefined
  session?: string | undefined
  /** For a session, the session that started it, which may run in another workspace. */
  startedBy?: string | undefined
  /** No person watches the step, so the notes that it writes wait for a person's review. */
  unattended?: true | undefined
  agent?: string | undefined
  check?: string | undefined
  once?: string | undefined
}

/** The result of a check. Only the latest result for each name counts. */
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
  /** The tests among the check's inputs that the workspace had changed. */
  changedTests?: string[] | undefined
  /** A stored record of the files that the check read, and of their state at the time. */
  inputs: Content
  /** Where the check ran, if the result came through a fork or a merge. */
  source?: Pick<Source, 'name' | 'step'> | undefined
  /** The result came with an import, so it proves nothing here. */
  imported?: true | undefined
}

/** A step changed the head, the base or the host. A step that overlaps with others can have several of these. */
export interface Changed {
  type: 'changed'
  head?: Slice | undefined
  base?: Slice | undefined
  host?: Slice | undefined
  /** Keys that another step also wrote between the same two captures. */
  shared?: Key[] | undefined
}

export interface Observed {
  type: 'observed'
  /** A stored record of an `EffectTable`, as JSON. */
  effects: Content
  dropped?: number | undefined
}

/** A step ended. Step 0 has this event, and no `Started`. */
export interface Ended {
  type: 'ended'
  at: string
  /** `base` and `head` are the ids of the checkpoint's trees. */
  base: string
  head: string
  /** A stored record of the step's `changes` and `git`, as JSON. Absent if the step changed nothing. */
  changes?: Content | undefined
  changeCount?: number | undefined
  /** `changes` includes the changes of the step's children. */
  withChildren?: true | undefined
  exitCode?: number | undefined
  cutOff?: Step['cutOff']
  output?: { record: Content; bytes: number; cut: number } | undefined
  /** A stored record of the step's terminal, as asciicast. */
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
  /** A stored record of what was running in the machine. */
  heritage: Content
}

/** A reviewer's verdict on the step's checkpoint. */
export interface Reviewed extends Pick<Approval, 'verdict' | 'by' | 'at' | 'comment' | 'imported'> {
  type: 'reviewed'
}

/** A reviewer commented on a line. `line` and `quote` are as they were then. */
export interface Commented extends Pick<Comment, 'id' | 'by' | 'at' | 'side' | 'line' | 'quote' | 'text' | 'imported'> {
  type: 'commented'
  key: Key
  /** The id of the file's content at the time. The store need not keep that content. */
  content?: string | undefined
  /** A stored record of a checksum for each of the file's lines. Absent if the line was already gone. */
  checksums?: Content | undefined
}

/** A reviewer resolved a comment, or opened it again. */
export interface CommentMarked extends Pick<Comment, 'id' | 'status' | 'by' | 'at'> {
  type: 'comment-marked'
  /** The reviewer did it in another workspace, and this step merged that one. */
  merged?: true | undefined
}

/** The workspace's review summary at a commit, or when the workspace was removed. */
export interface Reported {
  type: 'reported'
  /** The log's hash at that point. A commit's trailer refers to the event by this id. */
  id: string
  /** A stored record of the `ReviewSummary`, as JSON. */
  standing: Content
}

export type Event =
  | Reviewed
  | Commented
  | CommentMarked
  /** An agent's session was given these comments. */
  | { type: 'comments-sent'; ids: number[]; session: string }
  | Reported
  | ({ type: 'kept' } & Artifact)
  /** All earlier events came from an export. */
  | ({ type: 'imported' } & Provenance)
  /** The log's signed head was forged or missing when this event was added. */
  | { type: 'broken' }
  | Remembered
  | Started
  | Changed
  | Observed
  | Ended
  | Printed
  | CheckResult
  /** Text from outside, such as a web page, reached the step. `direct`: the step's own processes connected. */
  | { type: 'fetched'; from: string; direct?: true | undefined }
  /** Names a checkpoint. A name belongs to the last step that was given it. */
  | { type: 'named'; name: string; by?: string; removed?: true | undefined }
  | ({ type: 'answered' } & Answered)
  | { type: 'undid'; target: number }
  /** The step merged others' commits on a pushed branch: those after `from`, up to `to`. */
  | { type: 'took-in'; branch: string; from?: string | undefined; to: string }
  /** The step moved HEAD to a commit that the workspace had just pushed. */
  | { type: 'followed-push'; commit: string }
  /** This workspace's base moved, because another one applied work that they share, or undid that apply. */
  | { type: 'applied-elsewhere'; base: Slice }
  /** `setup:` has finished. `inputs` is a digest of what the base had at the paths that it read. */
  | { type: 'prepared'; setup: number; commands: string; inputs: string }
  /** The whole workspace went back to step `to`, or to the base if that is -1. */
  | { type: 'rewound'; to: number }
  /**
   * The workspace's machine was lost, with all that was done there `after` its last push. `effects` are the attempts at
   * side effects whose steps went with it.
   */
  | { type: 'lost'; after: string; effects: { key: string; attempt: string }[] }
  /** The step's trees are no longer kept. */
  | { type: 'expired' }

export type EventOf<T extends Event['type']> = Extract<Event, { type: T }>
export type Logged<E extends Event = Event> = E & { seq: number; step: number }

export function recordsOf(event: Event): Content[] {
  if (event.type === 'observed') return [event.effects]
  if (event.type === 'printed') return [event.output.record]
  if (event.type === 'remembered') return [event.heritage]
  if (event.type === 'checked') return [event.inputs]
  if (event.type === 'commented') return event.checksums ? [event.checksums] : []
  if (event.type === 'reported') return [event.standing]
  if (event.type !== 'ended') return []
  return [event.changes, event.output?.record, event.recording?.record].filter((record) => record !== undefined)
}

/** Whether the event annotates a step, which may have ended long before. */
export function isRemark(event: Event): event is EventOf<(typeof REMARKS)[number]> {
  return REMARKS.some((type) => type === event.type)
}

export function treesOf(event: Event): string[] {
  if (event.type === 'ended') return [event.base, event.head]
  if (event.type === 'remembered') return [event.pages, event.floor]
  if (event.type === 'applied-elsewhere') return event.base
  return event.type === 'changed' ? [event.head, event.base, event.host].flatMap((slice) => slice ?? []) : []
}

/** Whether the change is an apply, or the undo of one. */
export function isApplied(event: Changed): boolean {
  return event.host !== undefined
}

export function hasExpired(events: Event[]): boolean {
  return events.some((event) => event.type === 'expired')
}

/** Whether pawl took the step by itself, for `setup:`, `services:` or a handoff note. */
export function isUnasked({ trigger }: Started): boolean {
  return trigger === 'setup' || trigger === 'service' || trigger === 'handoff'
}
