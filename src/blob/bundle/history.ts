// Converts a workspace's log to the form that an export carries, and validates it on import.

import { inflateRawSync } from 'node:zlib'
import { z } from 'zod'
import type { Event, Logged, Slice } from '../../evidence/index.ts'
import { PawlError } from '../../model/errors.ts'
import { SIDES, VERDICTS } from '../../protocol/record.ts'
import * as shapes from '../../protocol/shapes.ts'
import { effectTable, text, whole } from '../../protocol/vetted.ts'
import type { Store } from '../../store/index.ts'
import { type Content, NO_CONTENT } from '../../tree/content.ts'
import { Tree } from '../../tree/tree.ts'
import { LARGEST_OBJECT } from './frames.ts'
import { content, name, objectId, unusable, vet } from './manifest.ts'

/** A log is exported in pages. It only grows, so all pages but the last are the same in the next export. */
const EVENTS_IN_PAGE = 64
const NOTHING: Slice = [Tree.empty.id, Tree.empty.id]

export type Entry = [step: number, event: Event]

const [at, slice] = [z.iso.datetime(), z.tuple([objectId, objectId])]
const [maybeText, maybeWhole, maybeTrue] = [text.optional(), whole.optional(), z.literal(true).optional()]
const output = z.object({ record: content, bytes: whole, cut: whole })
const words = z.array(z.string())
const event = <Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) =>
  z.object({ ...shape, type: z.literal(type) })

export const started = event('started', {
  kind: z.string().regex(/^[a-z]{1,20}$/),
  at,
  actor: text,
  trigger: text,
  command: words.optional(),
  cwd: maybeText,
  policy: maybeText,
  dropped: words.optional(),
  parent: maybeWhole,
  target: maybeWhole,
  unattended: maybeTrue,
  terminal: name.optional(),
  service: name.optional(),
  session: maybeText,
  agent: maybeText,
  check: maybeText,
  once: maybeText,
  // The source's id is that of a workspace on another machine, so it is reset.
  merged: z
    .object({ name, step: whole })
    .transform((source) => ({ ...source, id: 0 }))
    .optional(),
})

/** The events and fields that travel. The rest mean nothing on another machine, or would wrongly be trusted there. */
const eventShape = z.discriminatedUnion('type', [
  started,
  event('changed', {
    head: slice.optional(),
    base: slice.optional(),
    shared: z.array(text).optional(),
    host: slice.transform(() => NOTHING).optional(),
  }),
  event('observed', { effects: content, dropped: maybeWhole }),
  event('ended', {
    at,
    base: objectId,
    head: objectId,
    changes: content.optional(),
    changeCount: maybeWhole,
    withChildren: maybeTrue,
    exitCode: maybeWhole,
    cutOff: shapes.step.shape.cutOff,
    output: output.optional(),
    recording: z.object({ record: content, seconds: z.number().min(0) }).optional(),
  }),
  event('printed', { output }),
  event('checked', {
    name: z.string().regex(/^(task:)?[\w.-]{1,64}$/),
    command: words,
    cwd: text,
    at,
    passed: z.boolean(),
    external: z.boolean(),
    inputs: content.transform(() => NO_CONTENT),
    imported: maybeTrue,
  }),
  event('remembered', {
    needs: shapes.step.shape.memory.unwrap(),
    pages: objectId,
    floor: objectId,
    heritage: content,
  }),
  event('reviewed', { verdict: z.enum(VERDICTS), by: text, at, comment: maybeText, imported: maybeTrue }),
  event('commented', {
    id: whole,
    by: text,
    at,
    key: text,
    side: z.enum(SIDES),
    line: whole,
    quote: z.string(),
    text: z.string(),
    content: maybeText,
    checksums: content.optional(),
    imported: maybeTrue,
  }),
  event('comment-marked', { id: whole, status: shapes.comment.shape.status, by: text, at, merged: maybeTrue }),
  event('reported', { id: z.string().regex(/^[\da-f]{32}$/), standing: content }),
  event('kept', shapes.artifact.omit({ step: true }).shape),
  event('fetched', { from: text, direct: maybeTrue }),
  event('named', { name, by: maybeText, removed: maybeTrue }),
  event('answered', shapes.answered.shape),
  event('undid', { target: whole }),
  event('rewound', { to: z.int().min(-1) }),
  event('expired', {}),
])
const TRAVELLING = new Set<string>(eventShape.options.map(({ shape }) => shape.type.value))

/** Converts a log for export, without the events and fields that do not travel. */
export function toEntries(events: Logged[]): Entry[] {
  const travelling = events.filter(({ type }) => TRAVELLING.has(type))
  return travelling.map(({ step, seq: _, ...own }) => {
    const { data, error } = eventShape.safeParse(
      own.type === 'checked' ? { ...own, command: own.redacted ?? own.command } : own,
    )
    if (error)
      throw new PawlError('damaged', `cannot export: step ${step} has a malformed ${own.type} event`, { cause: error })
    return [step, data as Event]
  })
}

export function toPages(entries: Entry[]): Buffer[] {
  return Array.from({ length: Math.ceil(entries.length / EVENTS_IN_PAGE) }, (_, page) =>
    Buffer.from(JSON.stringify(entries.slice(page * EVENTS_IN_PAGE, (page + 1) * EVENTS_IN_PAGE))),
  )
}

/** Parses and validates an imported log. Checks, approvals and comments are marked `imported`, so none counts here. */
export function fromPages(pages: Buffer[]): Entry[] {
  const entries = pages.flatMap((page) => vet(z.array(z.tuple([whole, eventShape])), page, 'its log')) as Entry[]
  const steps: Event[][] = [[]]
  for (const [step, each] of entries) {
    if (each.type === 'started' && steps.push([]) - 1 !== step) throw unusable(`step ${step} is out of order`)
    if (!steps[step]?.push(each)) throw unusable(`step ${step} has no start`)
    const earlier = each.type === 'started' ? each.parent : each.type === 'undid' ? each.target : undefined
    const isCircular = (earlier ?? -1) >= step || (each.type === 'started' && (each.target ?? -1) >= step)
    if (isCircular) throw unusable(`step ${step} follows from a later one`)
    if (each.type === 'checked' || each.type === 'reviewed' || each.type === 'commented') each.imported = true
  }
  const unended = steps.findIndex((events) => events.filter(({ type }) => type === 'ended').length !== 1)
  if (unended >= 0) throw unusable(`step ${unended} does not have one end`)
  return entries
}

/** Returns the event with `change` applied to the id of each tree of the workspace's files. */
export function withTrees(given: Event, change: (id: string) => string): Event {
  const both = (ids: Slice | undefined): Slice | undefined => ids && [change(ids[0]), change(ids[1])]
  if (given.type === 'changed') return { ...given, head: both(given.head), base: both(given.base) }
  if (given.type === 'ended') return { ...given, base: change(given.base), head: change(given.head) }
  return given.type === 'remembered' ? { ...given, floor: change(given.floor) } : given
}

export function rootsOf(entries: Entry[]): string[] {
  const ids = new Set<string>()
  for (const [, each] of entries) withTrees(each, (id) => ids.add(id) && id)
  return [...ids]
}

/**
 * Validates the records that an event refers to, since later readers trust them as pawl's own. Call it once they are in
 * the store.
 */
export function checkRecords(store: Store, [step, given]: Entry): void {
  const check = (record: Content | undefined, shape?: z.ZodType): void => {
    const bytes = record && openRecord(store, record)
    if (bytes && shape) vet(shape, bytes, `a record of step ${step}`)
  }
  if (given.type === 'observed') check(given.effects, effectTable)
  if (given.type === 'reported') check(given.standing, shapes.standing)
  if (given.type === 'commented') check(given.checksums)
  if (given.type === 'printed') check(given.output.record)
  if (given.type !== 'ended') return
  check(given.changes, shapes.step.pick({ changes: true, git: true }))
  check(given.output?.record)
  check(given.recording?.record)
}

export function openRecord(store: Store, record: Content): Buffer {
  try {
    if (record.size > LARGEST_OBJECT) throw new Error('too long')
    inflateRawSync(store.read(record), { maxOutputLength: LARGEST_OBJECT })
  } catch {
    throw unusable('a record does not inflate')
  }
  return store.readRecord(record)
}
