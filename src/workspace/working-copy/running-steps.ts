import type { Ended } from '../../evidence/index.ts'
import type { EffectRow } from '../../protocol/effects.ts'
import type { OpenCall, Tag } from '../../protocol/supervisor.ts'
import type { Origin } from './origin.ts'
import type { Client, Running } from './running.ts'

interface ToolCall extends OpenCall {
  /** The step of the agent's command, in which the call was made. */
  run: Tag
  /** The agent's own id for the call. `by` is its id for the subagent that made the call. */
  id: string
  by: string | undefined
  denied: EffectRow[]
  /** Set once the call is over. The next capture ends the call's step with these details. */
  ending?: Pick<Ended, 'exitCode' | 'cutOff' | 'output'> | undefined
}

/** A tool call whose step is open. */
export type Calling = Readonly<Omit<ToolCall, 'denied'>> & { readonly denied: readonly EffectRow[] }

/** A helper that only reads files, and belongs to no step. */
export interface Reader extends Pick<Client, 'output'> {
  wasStopped: boolean
}

/** The steps that may still have processes in a working copy: commands, tool calls, and what they left behind. */
export class RunningSteps {
  readonly #runs = new Map<Tag, Running>()
  readonly #readers = new Map<Tag, Reader>()
  readonly #calls = new Map<Tag, ToolCall>()
  readonly #callers = new Map<Tag, Tag>()
  readonly #origins = new Map<Tag, Origin>()
  readonly #viewers = new Map<Tag, number>()
  readonly #sentAt = new Map<Tag, number>()
  /** The dials for which a step may have written data already. */
  readonly #dials = new Set<{ tag: Tag }>()
  #printing: Tag[] = []

  get runs(): ReadonlyMap<Tag, Running> {
    return this.#runs
  }

  get readers(): ReadonlyMap<Tag, Reader> {
    return this.#readers
  }

  get calls(): ReadonlyMap<Tag, Calling> {
    return this.#calls
  }

  /** Maps each tool call that may still have processes to the step of the agent's command. */
  get callers(): ReadonlyMap<Tag, Tag> {
    return this.#callers
  }

  get origins(): ReadonlyMap<Tag, Origin> {
    return this.#origins
  }

  /** How many clients are attached to each step. */
  get viewers(): ReadonlyMap<Tag, number> {
    return this.#viewers
  }

  /** The ended steps whose background processes printed output that the supervisor still held at the last capture. */
  get printing(): readonly Tag[] {
    return this.#printing
  }

  /** The steps whose commands still run, apart from terminals and services. */
  get commands(): Tag[] {
    return [...this.#runs].flatMap(([tag, run]) => (run.isLongLived || run.ending ? [] : tag))
  }

  /** Returns a step's command. For a tool call, that is the agent's command. */
  runOf(tag: Tag): Running | undefined {
    return this.#runs.get(this.#callers.get(tag) ?? tag)
  }

  addRun(tag: Tag, run: Running): void {
    this.#runs.set(tag, run)
  }

  /** Forgets a command whose step is stored, or which could not be launched. */
  forgetRun(tag: Tag): void {
    this.#runs.delete(tag)
  }

  addReader(tag: Tag, reader: Reader): void {
    this.#readers.set(tag, reader)
  }

  forgetReader(tag: Tag): void {
    this.#readers.delete(tag)
  }

  noteOrigin(tag: Tag, origin: Origin): void {
    this.#origins.set(tag, origin)
  }

  /** Adds a tool call, which has the origin of the agent's command. */
  openCall(call: Omit<ToolCall, 'denied' | 'ending'>): void {
    this.#calls.set(call.tag, { ...call, denied: [] })
    this.#callers.set(call.tag, call.run)
    const origin = this.#origins.get(call.run)
    if (origin) this.noteOrigin(call.tag, origin)
  }

  endCall(tag: Tag, ending: NonNullable<Calling['ending']>): void {
    const call = this.#calls.get(tag)
    if (call) call.ending = ending
  }

  /** Forgets a tool call whose step is stored. */
  forgetCall(tag: Tag): void {
    this.#calls.delete(tag)
  }

  /** Forgets all that is known of the steps that have ended and are not among those with processes, `alive`. */
  forgetAllBut(alive: Tag[]): void {
    const isOver = (tag: Tag): boolean => !alive.includes(tag) && !this.#runs.has(tag) && !this.#calls.has(tag)
    for (const known of [this.#origins, this.#callers, this.#sentAt])
      for (const tag of known.keys()) if (isOver(tag)) known.delete(tag)
  }

  noteDenied(tag: Tag, effects: EffectRow[]): void {
    this.runOf(tag)?.noteDenied(effects)
    this.#calls.get(tag)?.denied.push(...effects)
  }

  noteDataSent(tag: Tag): void {
    this.#sentAt.set(tag, performance.now())
  }

  /** Counts a step's data as on its way while the dial that it waits for lasts, and as sent unless that is refused. */
  async holdData<Result extends { refusal?: unknown }>(tag: Tag, dialled: Promise<Result>): Promise<Result> {
    const dial = { tag }
    this.#dials.add(dial)
    const result = await dialled.finally(() => this.#dials.delete(dial))
    if (!result.refusal) this.noteDataSent(tag)
    return result
  }

  /** Whether a step has sent data out of the workspace since a time of `performance.now`, or may be about to. */
  mayHaveSent(tag: Tag, since: number): boolean {
    return (this.#sentAt.get(tag) ?? 0) > since || [...this.#dials].some((dial) => dial.tag === tag)
  }

  attachViewer(tag: Tag): void {
    this.#viewers.set(tag, (this.#viewers.get(tag) ?? 0) + 1)
  }

  detachViewer(tag: Tag): void {
    const left = (this.#viewers.get(tag) ?? 0) - 1
    if (left > 0) this.#viewers.set(tag, left)
    else this.#viewers.delete(tag)
  }

  noteLateOutputHeld(tags: Tag[]): void {
    this.#printing = tags
  }

  noteLateOutputStored(tags: Tag[]): void {
    this.#printing = this.#printing.filter((tag) => !tags.includes(tag))
  }
}
