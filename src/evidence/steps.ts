// Steps, put together from their events.
import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { type BytePath, isWithin, pathFields, readable } from '../model/paths.ts'
import type { Effect, Step, StepDetail } from '../protocol/api.ts'
import { type EffectRow, type EffectTable, rowsOf } from '../protocol/effects.ts'
import type { Outline } from '../protocol/record.ts'
import type { Store } from '../store/index.ts'
import type { Layout } from '../tree/layout.ts'
import { mergeTrees } from '../tree/merge.ts'
import type { Key, Tree } from '../tree/tree.ts'
import { bytesOf, type Description, describe } from './describe.ts'
import { type Event, hasExpired, type Logged } from './events.ts'
import { type Log, only } from './log.ts'

export interface History {
  store: Store
  log: Log
  layout: Layout
  /** Absent for a removed workspace, whose steps have all ended and have their changes stored. */
  scratch?: { leaveOut(before: Tree, after: Tree, named?: Key[]): Tree } | undefined
}

/**
 * The trees before and after a step's own changes, leaving out what other steps changed in between. For a step that
 * changed the host and not the workspace, they are the host's trees.
 */
export function netChange(
  store: Store,
  events: Event[],
  trees = (id: string) => store.tree(id),
): [Tree, Tree] | undefined {
  const changed = only(events, 'changed')
  const side = changed.some((event) => event.head) ? 'head' : 'host'
  const slices = changed.flatMap((event) => (event[side] ? [event[side].map(trees) as [Tree, Tree]] : []))
  const last = slices.pop()
  if (!last) return undefined
  const before = slices.reduceRight(
    (ours, [theirs, base]) =>
      mergeTrees({ base, ours, theirs }, { blobs: store, prefer: 'theirs', objects: 'union' }).tree,
    last[0],
  )
  return [before, last[1]]
}

/** Drops the events of steps that have expired, whose trees are no longer kept. */
export function unexpired(events: Logged[]): Logged[] {
  const expired = new Set(only(events, 'expired').map(({ step }) => step))
  return events.filter(({ step }) => !expired.has(step))
}

export function effectTables(store: Store, events: Event[]): EffectTable[] {
  return only(events, 'observed').map(({ effects }) => JSON.parse(store.readRecord(effects).toString()) as EffectTable)
}

export function storedOutput({ log, store }: History, step: number): Buffer {
  const output = log.firstOf(step, 'ended')?.output
  return output ? store.readRecord(output.record) : Buffer.alloc(0)
}

/**
 * A step's output, followed by what its children printed after it ended. Pass that late output as `unstored` while it
 * is not in the log yet, because the children may print more.
 */
export function withLateOutput(history: History, step: number, unstored?: Buffer): Buffer {
  const own = storedOutput(history, step)
  const printed = history.log.firstOf(step, 'printed')
  const late = printed ? history.store.readRecord(printed.output.record) : unstored
  if (!late?.length) return own
  const lineEnd = own.length === 0 || own.toString('latin1', own.length - 1) === '\n' ? '' : '\n'
  return Buffer.concat([own, Buffer.from(`${lineEnd}[pawl: printed after the step ended]\n`), late])
}

export function storedRecording({ log, store }: History, step: number): Buffer {
  const recording = log.firstOf(step, 'ended')?.recording
  if (recording) return store.readRecord(recording.record)
  throw new PawlError('not-found', `step ${step} has no recording`, {
    hint: prose`only commands on a terminal are recorded: ${cli`term open`}, and ${cli`run`} from one`,
  })
}

/** Describes a step's changes. Scratch is left out, unless it is among `named` or the step wrote it to the host. */
export function describeStep(
  { store, layout, scratch }: History,
  events: Event[],
  trees?: (id: string) => Tree,
  named?: Key[],
): Description | undefined {
  const net = netChange(store, events, trees)
  if (!net) return undefined
  const changed = only(events, 'changed')
  const shared = new Set(changed.flatMap((event) => event.shared ?? []))
  const after = scratch && changed.some(({ head }) => head) ? scratch.leaveOut(...net, named) : net[1]
  return describe(store, layout, net[0], after, shared)
}

/** Reads steps. Names and undos are looked up once, so make a new one for each request. */
export class StepReader {
  private readonly history: History
  private readonly names = new Map<number, string[]>()
  private readonly undone: Map<number, number>
  private readonly lastImported: number

  constructor(history: History) {
    this.history = history
    for (const [name, step] of history.log.names()) if (!this.names.get(step)?.push(name)) this.names.set(step, [name])
    this.undone = history.log.undone()
    this.lastImported = history.log.lastImported
  }

  /** A step with its changes. Undefined for step 0, which is only a checkpoint. */
  step(step: number, events = this.history.log.ofStep(step)): Step | undefined {
    const outline = this.outline(step, events)
    if (!outline) return undefined
    const [ended] = only(events, 'ended')
    const stored =
      ended?.changes && (JSON.parse(this.history.store.readRecord(ended.changes).toString()) as Description)
    const { changes = [], git = [] } = (ended ? stored : describeStep(this.history, events)) ?? {}
    return { ...outline, changes, git }
  }

  /** A step without its changes. This is cheap, because it reads no stored record. */
  outline(step: number, events: Logged[]): Outline | undefined {
    const [started] = only(events, 'started')
    const [ended] = only(events, 'ended')
    if (!started) return undefined
    const { kind, command, cwd, actor, trigger, parent, target, policy, dropped } = started
    const [lost] = only(events, 'lost')
    const { triggerId, terminal, service, merged, session, agent, check, once } = started
    return {
      step,
      kind,
      command,
      cwd,
      exitCode: ended?.exitCode,
      cutOff: ended?.cutOff,
      startedAt: started.at,
      endedAt: ended?.at,
      actor,
      trigger,
      parent,
      target,
      policy,
      dropped,
      triggerId,
      terminal,
      service,
      merged,
      session,
      agent,
      check,
      once,
      lost: lost && { after: lost.after, effects: lost.effects.map(({ key }) => key) },
      endedAfter: ended && this.endedAfter(started, ended, events),
      names: this.names.get(step) ?? [],
      memory: only(events, 'remembered')[0]?.needs,
      undone:
        this.undone.has(step) ||
        (parent !== undefined && this.history.log.undoneBy(parent, this.undone) !== undefined) ||
        undefined,
      expired: hasExpired(events) || undefined,
      output: ended?.output && { bytes: ended.output.bytes, cut: ended.output.cut },
      recording: ended?.recording && { seconds: ended.recording.seconds },
      imported: step <= this.lastImported || undefined,
    }
  }

  private endedAfter(started: Logged, ended: Logged, events: Logged[]): number | undefined {
    const ranAlone = events.filter(({ seq }) => seq <= ended.seq).length === ended.seq - started.seq + 1
    const latest = ranAlone ? 0 : this.history.log.highestEnded(started.seq, ended.seq)
    return latest > ended.step ? latest : undefined
  }

  detail(number: number): StepDetail | undefined {
    const events = this.history.log.ofStep(number)
    const step = this.step(number, events)
    const dropped = only(events, 'observed').reduce((sum, event) => sum + (event.dropped ?? 0), 0)
    const answers = only(events, 'answered').map(({ type: _type, seq: _seq, step: _step, ...answer }) => answer)
    if (!step) return undefined
    const rows = this.effectRows(events)
    const processes = new Map(
      rows.map(({ pid, parent, exe }) => [`${pid} ${exe}`, { pid, parent, exe: readable(exe) }]),
    )
    const [effects, effectsDropped] = [rows.map(toEffect), dropped || undefined]
    return { ...step, answers, processes: [...processes.values()], effects, effectsDropped }
  }

  /** Whether the step read or changed anything at or below one of `paths`, given as users see them. */
  concerns(step: Step, paths: BytePath[]): boolean {
    const covers = (path: BytePath): boolean =>
      paths.some((asked) => (asked === '.' ? !path.startsWith('/') : isWithin(path, asked)))
    const changed = step.changes.some(
      ({ path, pathBase64, from, fromBase64 }) =>
        covers(bytesOf(path, pathBase64)) || (from && covers(bytesOf(from, fromBase64))),
    )
    if (changed || step.git.some(({ path }) => covers(bytesOf(path, undefined)))) return true
    return this.effectRows(this.history.log.ofStep(step.step)).some(
      ({ op, path, outcome }) => outcome === 'ok' && op !== 'connect' && op !== 'resolve' && covers(path),
    )
  }

  effectRows(events: Event[]): EffectRow[] {
    const batches = effectTables(this.history.store, events).map((table) => rowsOf(table))
    return withoutImpliedLookups(
      batches.length > 1
        ? [...new Map(batches.flat().map((row) => [Object.values({ ...row, parent: 0 }).join('\0'), row])).values()]
        : batches.flat(),
    )
  }
}

/** Leaves out the DNS lookups of names that a connection shows anyway. */
function withoutImpliedLookups(rows: EffectRow[]): EffectRow[] {
  const shown = namesOf(rows.flatMap(({ op, path }) => (op === 'connect' ? path : [])))
  return rows.filter(({ op, path }) => op !== 'resolve' || !shown.has(path))
}

/** The names of these hosts, without their ports. A lookup of one of them tells nothing new. */
export function namesOf(hosts: Iterable<string>): Set<string> {
  return new Set([...hosts].map((host) => host.replace(/:\d+$/, '')))
}

/** Whether the subject of a `connect` effect is a host, as opposed to a socket's path. */
export function isHost(subject: string): boolean {
  return !subject.includes('/') && /:\d+$|^(ssh-agent|gpg-agent|push)$/.test(subject)
}

export function toEffect({ op, path, pid, exe, outcome, to }: EffectRow): Effect {
  const subject = op === 'resolve' || (op === 'connect' && isHost(path)) ? { host: path } : pathFields(path)
  return { op, ...subject, ...(to && { to: readable(to) }), pid, exe: readable(exe), outcome }
}
