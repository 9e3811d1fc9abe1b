// Schemas for every message from a guest. An attacker may control its kernel, so nothing else gets through.

import { z } from 'zod'
import type { ScanResult } from '../../model/scan-result.ts'
import type { GuestCalls } from '../../protocol/guest.ts'
import { isReader, MOST_NAMES, RECORD_TYPES, type SupervisorEvents } from '../../protocol/supervisor.ts'
import {
  anyList,
  effectTable,
  isFileName,
  isPlainPath,
  linkTarget,
  list,
  metadata,
  program,
  text,
  whole,
} from '../../protocol/vetted.ts'
import type { Tags } from './numbering.ts'

const port = whole.max(65_535)
const host = z.string().max(1024)
const bytes = z.instanceof(Buffer)
const nothing = z.unknown().transform((): void => undefined)
const stream = z.enum(['stdout', 'stderr'])
const size = z.object({ rows: whole.max(1000), columns: whole.max(1000) })
/** An id that the guest chose. It must be odd, because the daemon's own tunnels have the even ids. */
const ownId = whole.refine((id) => id % 2 === 1)

const entry = z
  .discriminatedUnion('type', [
    z.object({ type: z.literal('whiteout') }),
    // No letters: such stamps have a meaning on the host, for example that a rule closes the file.
    z.object({ type: z.literal('file'), ...metadata, size: whole, stamp: z.string().regex(/^[\d:-]{0,64}$/) }),
    z.object({ type: z.literal('link'), ...metadata, target: linkTarget }),
    z.object({
      type: z.literal('dir'),
      ...metadata,
      complete: z.boolean(),
      opaque: z.boolean().optional(),
      children: anyList,
    }),
  ])
  .nullable()
const named = z.tuple([z.string().refine(isFileName), entry])

/** Validates a scanned tree without recursion, because any command can make a very deep directory. */
const scanResult = entry.transform((top) => {
  const directories = top?.type === 'dir' ? [top] : []
  for (const directory of directories) {
    const children = directory.children.map((row) => named.parse(row))
    directory.children = children
    for (const [, inner] of children) if (inner?.type === 'dir') directories.push(inner)
  }
  return top as ScanResult | null
})
const digits = z.string().regex(/^-?\d{1,30}$/)
const uppers = list(scanResult)
const tape = z.object({ text: z.string(), marks: list(whole), gapAt: whole.optional() })
const ending = z.object({
  code: whole.max(255),
  signal: whole.optional(),
  problem: text.optional(),
  isStarved: z.boolean().optional(),
  isSilent: z.boolean().optional(),
  inputTaken: whole.optional(),
})

export interface Vetting {
  replies: { [name in keyof GuestCalls]: z.ZodType<ReturnType<GuestCalls[name]>> }
  events: { [name in keyof SupervisorEvents]: z.ZodType<Parameters<SupervisorEvents[name]>[0] | undefined> }
}

/**
 * Makes the schemas, which also turn tags into steps. A row whose tag belongs to no step is left out, and such an event
 * parses as undefined.
 */
export function vettingWith(tags: Tags): Vetting {
  const step = whole.transform((tag) => tags.stepOf(tag))
  const steps = list(step).transform((all) => all.filter((each) => each !== undefined))
  const tagged = <Shape extends z.ZodRawShape>(shape: Shape) =>
    z.object({ ...shape, tag: whole }).transform((row) => {
      const tag = tags.stepOf((row as { tag: number }).tag)
      return tag === undefined ? undefined : { ...(row as z.output<z.ZodObject<Shape>>), tag }
    })
  const rows = <Shape extends z.ZodRawShape>(shape: Shape) =>
    list(tagged(shape)).transform((all) => all.filter((each) => each !== undefined))
  const touch = z.object({ path: text, tags: steps, deep: z.boolean(), since: z.number(), staleSince: step.optional() })
  return {
    replies: {
      prepare: nothing,
      provide: nothing,
      seed: nothing,
      forget: nothing,
      close: nothing,
      detach: nothing,
      freeze: nothing,
      enclose: nothing,
      input: nothing,
      closeOutput: nothing,
      resize: nothing,
      signal: nothing,
      kill: nothing,
      release: nothing,
      edit: nothing,
      synced: nothing,
      carry: nothing,
      hangUp: nothing,
      attune: nothing,
      lend: nothing,
      proceed: nothing,
      gate: z.object({ behind: steps }),
      reach: z.boolean(),
      stat: list(
        z.object({ uid: whole, gid: whole, inode: digits, size: whole, ctime: digits, mtime: digits }).nullable(),
      ),
      hello: z.object({ version: whole, frozen: z.boolean() }),
      runs: rows({
        pid: whole.optional(),
        ending: ending.optional(),
        restarts: whole,
        terminal: text.optional(),
        size: size.optional(),
      }),
      launch: z.object({ problem: text.optional(), pid: whole.optional(), hasInput: z.boolean().optional() }),
      wait: ending,
      calling: z.object({ unstored: z.boolean() }),
      tail: z.object({ offset: whole, stream, bytes, size: size.optional(), ending: ending.optional() }).nullable(),
      screen: size
        .extend({ text: z.string(), ansi: z.string(), offset: whole, cursor: z.object({ row: whole, column: whole }) })
        .nullable(),
      usage: z.object({ cpuMs: z.number() }),
      ports: list(z.object({ port, pid: whole })),
      output: z.object({ bytes, total: whole, cut: whole, env: list(z.string()).optional(), tape: tape.optional() }),
      processes: rows({ pid: whole, parent: whole, command: list(z.string()), writing: list(z.string()).optional() }),
      observe: z.object({
        touches: list(touch),
        effects: rows({ table: effectTable, dropped: whole }),
        uppers,
        tooDeep: list(z.string()).optional(),
        alive: steps,
        stepwise: steps,
        late: rows({ isOpen: z.boolean() }).optional(),
        writing: list(z.string()).optional(),
      }),
      peek: z.object({ uppers, waiting: whole }),
      read: z.object({ skipped: whole.nullable(), bytes }),
      // The guest's pids mean nothing on the host, so they are dropped.
      exit: z.unknown().transform(() => ({ pids: [] })),
    },
    events: {
      ask: tagged({
        ...program,
        id: ownId,
        path: text,
        to: text.optional(),
        op: z.enum(['read', 'list', 'write', 'create', 'delete', 'rename', 'attr', 'exec']),
        // Any command can ask for a name that no file can have, so that is merely denied.
      }).transform((access) =>
        access && isPlainPath(access.path) && isPlainPath(access.to ?? '/') ? access : undefined,
      ),
      withdraw: z.object({ id: ownId }),
      dial: tagged({
        ...program,
        id: ownId,
        host,
        port,
        address: z.union([z.ipv4(), z.ipv6()]).optional(),
        aliases: z.array(host).max(MOST_NAMES).optional(),
        isSecondHand: z.boolean().optional(),
        isAccepted: z.boolean().optional(),
      }),
      lookUp: tagged({ ...program, name: host, type: z.enum(RECORD_TYPES) }),
      visit: tagged({ ...program, id: ownId, service: z.enum(['api', 'hooks', 'ssh-agent', 'gpg-agent']) }),
      listening: tagged({ port }),
      quiet: tagged({}),
      // Of a reader only the output is heard, so a guest gains nothing by posing as one.
      output: z.object({ stream, bytes, tag: whole.refine(isReader) }).or(tagged({ stream, bytes })),
      suspended: tagged({}),
      carry: z.object({ id: whole, pieces: list(bytes) }),
      hangUp: z.object({ id: whole }),
    },
  }
}
