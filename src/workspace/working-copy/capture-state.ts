import type { Unstored } from '../../engines/index.ts'
import type { Outcome } from '../../protocol/api.ts'
import { EffectWriter, type TracedOp } from '../../protocol/effects.ts'
import type { Asker, Observation, Tag } from '../../protocol/supervisor.ts'
import { isReader } from '../../protocol/supervisor.ts'
import type { FileEntry, Key } from '../../tree/tree.ts'
import { joinTouches } from '../attribution.ts'

type Reports = Readonly<Pick<Observation, 'touches' | 'effects'>>

/** What the last capture of a working copy found, and what the next one must do. */
export class CaptureState {
  #idle = false
  /** Nothing has run since the last full scan. */
  #isScanned = false
  /** The tracer may have missed changes, so the next capture must be a full scan. */
  #isUnsure = true
  /** A capture has left processes waiting at their next traced call. */
  #isHolding = false
  /** Effects that the daemon observed itself, which are not in the backlog yet. */
  readonly #noted = new Map<Tag, EffectWriter>()
  #backlog: Reports = { touches: [], effects: [] }
  #unstored: Unstored[] | undefined
  readonly #storedAhead = new Map<Key, FileEntry>()

  /** The last capture found no process, none has started since, and the head has everything in the working files. */
  get idle(): boolean {
    return this.#idle
  }

  /** The tracer's reports that the daemon has fetched but not stored yet. They stay here if a capture fails. */
  get backlog(): Reports {
    return this.#backlog
  }

  /** The files that the last capture had to leave out. Undefined before the first one. */
  get unstored(): Unstored[] | undefined {
    return this.#unstored
  }

  /** Files whose content was stored while their command still ran, and which no checkpoint has yet. */
  get storedAhead(): ReadonlyMap<Key, FileEntry> {
    return this.#storedAhead
  }

  /** Whether the next capture must scan everything. A full scan that `isWanted` is skipped if it could find nothing. */
  needsFullScan(isWanted: boolean): boolean {
    return this.#isUnsure || (isWanted && !this.#isScanned)
  }

  /** Records that the supervisor has just started on working files that agree with the head. */
  noteCleanStart(): void {
    this.#idle = true
    this.#isScanned = true
    this.#isUnsure = false
  }

  noteLaunch(): void {
    this.#idle = false
    this.#isScanned = false
  }

  /** Records whether a hibernated supervisor that was taken over has nothing running. */
  noteAdoption(isIdle: boolean): void {
    this.#idle = isIdle
  }

  /** Records that the tracer knows of every write that the head lacks. */
  trustTracer(): void {
    this.#isUnsure = false
  }

  requireFullScan(): void {
    this.#isUnsure = true
  }

  /** Records an effect that the daemon observed itself, such as a use of the SSH agent, for the next capture. */
  noteEffect(asker: Asker, op: TracedOp, subject: string, outcome: Outcome): void {
    const effects = this.#noted.get(asker.tag) ?? new EffectWriter()
    this.#noted.set(asker.tag, effects)
    effects.add(asker, op, subject, outcome)
  }

  noteStoredAhead(files: Map<Key, FileEntry>): void {
    for (const [key, entry] of files) this.#storedAhead.set(key, entry)
  }

  forgetStoredAhead(): void {
    this.#storedAhead.clear()
  }

  /** Starts a capture. Unless it reaches `end`, the next one is a full scan. */
  begin(hold: boolean): void {
    this.#isHolding ||= hold
    this.#isUnsure = true
  }

  addToBacklog(seen: Reports): void {
    const { touches, effects } = this.#backlog
    const noted = [...this.#noted].map(([tag, { table }]) => ({ tag, table, dropped: 0 }))
    this.#noted.clear()
    this.#backlog = {
      touches: joinTouches(touches, seen.touches),
      effects: [...effects, ...seen.effects.filter(({ tag }) => !isReader(tag)), ...noted],
    }
  }

  /** Records that the capture's transaction is committed, without these files. */
  noteCommit(unstored: Unstored[]): void {
    this.#unstored = unstored
  }

  end({ wasFull, isIdle }: { wasFull: boolean; isIdle: boolean }): void {
    this.#backlog = { touches: [], effects: [] }
    this.forgetStoredAhead()
    this.#isUnsure = false
    this.#idle = isIdle
    this.#isScanned = wasFull && isIdle
  }

  /** Returns whether a capture had left processes waiting. The caller must then let them continue. */
  endHold(): boolean {
    const wasHolding = this.#isHolding
    this.#isHolding = false
    return wasHolding
  }
}
