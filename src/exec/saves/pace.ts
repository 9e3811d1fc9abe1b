// Decides when the host's changes are due in a running workspace. A person's save is due at once, and a burst when it
// is over. What programs keep writing is limited by a leaky bucket for each source, so that it cannot flood the log.

/** `save` is what a person may be waiting to see. `output` is what a program produces, such as a log or a build. */
export type ChangeKind = 'save' | 'output'

/** For each kind, how long the sources must be quiet, and the longest wait for that. */
const WAIT_MS = { save: { quiet: 25, most: 700 }, output: { quiet: 300, most: 5000 } }
/** A burst in more sources than this is a program's work, so it waits as output does. */
const MANY_SOURCES = 100
/** A source is held back while its bucket has more than this. Each moment in which it changes adds one. */
const CAPACITY = 60
const LEAK_PER_MS = 0.5 / 1000
/** What a sync adds to the bucket of the output that caused it. This grows with each further one, until a save. */
const OUTPUT_COST = { first: 10, most: 300 }

interface Source {
  /** The kind of the change that is waiting, if one is. */
  waiting: ChangeKind | undefined
  firstAt: number
  lastAt: number
  /** The time at which the bucket will be empty. */
  emptyAt: number
  /** How many syncs it has caused since the last save. */
  syncs: number
}

/** All times are in milliseconds. A source is a file, or a directory whose files count as one. */
export class Pace {
  private readonly sources = new Map<string, Source>()

  note(name: string, kind: ChangeKind, now: number): void {
    const source = this.sources.get(name) ?? { waiting: undefined, firstAt: now, lastAt: -1, emptyAt: now, syncs: 0 }
    this.sources.set(name, source)
    if (source.lastAt !== now) {
      const fuller = Math.min(Math.max(source.emptyAt, now) + 1 / LEAK_PER_MS, now + (CAPACITY + 1) / LEAK_PER_MS)
      source.emptyAt = Math.max(source.emptyAt, fuller)
    }
    if (!source.waiting || (source.waiting === 'output' && kind === 'save')) {
      source.waiting = kind
      source.firstAt = now
    }
    source.lastAt = now
  }

  /** Returns the kind of change that makes a sync due, if any does. */
  due(now: number): ChangeKind | undefined {
    return (['save', 'output'] as const).find((kind) => {
      const ready = this.ready(kind, now)
      const { quiet, most } = WAIT_MS[ready.length > MANY_SOURCES ? 'output' : kind]
      if (ready.length === 0) return false
      return ready.every(({ lastAt }) => now - lastAt >= quiet) || ready.some(({ firstAt }) => now - firstAt >= most)
    })
  }

  /** Records a sync that was due for `cause`. It takes every change, also those that were held back. */
  noteSync(cause: ChangeKind, now: number): void {
    for (const source of cause === 'output' ? this.ready('output', now) : []) {
      const cost = Math.min(OUTPUT_COST.first * 2 ** source.syncs++, OUTPUT_COST.most)
      source.emptyAt = Math.max(source.emptyAt, now) + cost / LEAK_PER_MS
    }
    for (const [name, source] of this.sources) {
      source.waiting = undefined
      if (cause === 'save') {
        // A save may start a build on the host, whose output is wanted soon.
        source.syncs = 0
        source.emptyAt = Math.min(source.emptyAt, now + (CAPACITY + 1) / LEAK_PER_MS)
      }
      if (source.emptyAt <= now) this.sources.delete(name)
    }
  }

  private ready(kind: ChangeKind, now: number): Source[] {
    const ready: Source[] = []
    for (const source of this.sources.values())
      if (source.waiting === kind && (source.emptyAt - now) * LEAK_PER_MS <= CAPACITY) ready.push(source)
    return ready
  }
}
