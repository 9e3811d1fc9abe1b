// Keeps a home in S3 up to date with its store. One push runs at a time, and takes all that has changed until it starts.
import { isDeepStrictEqual } from 'node:util'
import type { BlobStore } from '../blob/index.ts'
import { PawlError } from '../model/errors.ts'
import { outsideRequest } from '../model/request-context.ts'
import { logError, logged, type Store } from '../store/index.ts'
import { allEnded } from './all-ended.ts'
import { BlobWriter } from './blobs.ts'
import { isChangedMeanwhile } from './changed-meanwhile.ts'
import { blobsOf, type HomeState, parseKey, sizeOf } from './format.ts'
import { type Extras, needsCompacting, Uploader } from './uploader.ts'

/** A push starts this long after a change, so that the commits of one step share it. */
const GATHER_MS = 100
const RETRY_MS = 1000
/** How long a home that is awake waits to be compacted, and so how long erased rows stay in S3. */
const COMPACT_MS = 60_000
/** How often a push starts over because its files changed. */
const MOST_RESTARTS = 5

export interface HeadInfo {
  /** What the home's own blobs take in S3. */
  bytes: number
  /** The other homes whose blobs this head refers to. */
  shares: string[]
}

export interface PusherOptions<Description> {
  blobs: BlobStore
  home: string
  epoch: number
  /** What was fetched. If that was another home, such as a template's, this one shares its blobs. */
  from?: HomeState | undefined
  /** Called at the moment whose state is pushed. Its result is published with the head. */
  describe?: () => Description | Promise<Description>
  /**
   * Returns false if the epoch is over, and throws if the outcome is not known. A call that threw must not take effect
   * after a later one, because its blobs may be gone by then.
   */
  publish(head: string, description: Description, info: HeadInfo): Promise<boolean>
}

/** Make it before the store is first written to. Otherwise its first push has to upload the whole catalog. */
export class HomePusher<Description = undefined> {
  private readonly store: Store
  private readonly options: PusherOptions<Description>
  private readonly writer: BlobWriter
  private readonly uploader: Uploader
  private readonly stopping = new AbortController()
  /** What this pusher last published. */
  private published: unknown
  /** The last push that was queued. It never rejects. */
  private queue: Promise<unknown> = Promise.resolve()
  /** The push that is queued and has not started. */
  private next: Promise<void> | undefined
  private collecting: Promise<unknown> = Promise.resolve()
  /** What the next push is to do beside the usual. */
  private extras: Extras = {}
  private isFailing = false
  private pushTimer: NodeJS.Timeout | undefined
  private compactTimer: NodeJS.Timeout | undefined

  constructor(store: Store, options: PusherOptions<Description>) {
    this.store = store
    this.options = options
    this.writer = new BlobWriter(options.blobs, options.home, options.epoch, this.stopping.signal)
    this.uploader = new Uploader(store, this.writer, options.from, () => this.pushIn(GATHER_MS))
  }

  /** Resolves once all that is committed now is published. After a failure, the pusher goes on trying by itself. */
  pushed(): Promise<void> {
    this.extras.withMachines = true
    return this.enqueue()
  }

  /** Pushes, compacts the home and deletes its garbage. Call it last, while the store is still open. */
  async finish(): Promise<void> {
    this.extras.compact = true
    await this.pushed()
    await this.collecting
  }

  /** Ends pushing for good. */
  stop(): void {
    const message = 'this machine no longer holds the workspace, so its latest changes were not saved'
    this.stopping.abort(new PawlError('unavailable', message, { hint: 'try again' }))
    clearTimeout(this.pushTimer)
    clearTimeout(this.compactTimer)
  }

  private enqueue(): Promise<void> {
    this.next ??= outsideRequest(() =>
      this.queue.then(() => {
        this.next = undefined
        return this.pushOrRetryLater()
      }),
    )
    this.queue = this.next.catch(() => undefined)
    return this.next
  }

  private pushIn(delayMs: number): void {
    this.pushTimer ??= this.after(delayMs, () => (this.pushTimer = undefined))
  }

  /** Starts a push after a delay, and calls `prepare` first. */
  private after(delayMs: number, prepare: () => unknown): NodeJS.Timeout {
    const push = (): void => {
      prepare()
      // A failure is logged and retried by the push itself.
      if (!this.stopping.signal.aborted && this.store.catalog.isOpen) this.enqueue().catch(() => undefined)
    }
    return outsideRequest(() => setTimeout(push, delayMs).unref())
  }

  private async pushOrRetryLater(restarts = 0): Promise<void> {
    const { signal } = this.stopping
    const { extras } = this
    this.extras = {}
    try {
      signal.throwIfAborted()
      await this.push(extras)
      this.isFailing = false
    } catch (cause) {
      signal.throwIfAborted()
      Object.assign(this.extras, extras)
      if (isChangedMeanwhile(cause) && restarts < MOST_RESTARTS) return this.pushOrRetryLater(restarts + 1)
      if (!this.isFailing) logError('could not push the home', cause)
      this.isFailing = true
      this.pushIn(RETRY_MS)
      if (cause instanceof PawlError && cause.code === 'unavailable') throw cause
      const message = `the workspace's latest changes are not yet saved in S3: ${(cause as Error).message}`
      throw new PawlError('unavailable', message, { hint: 'try again', cause })
    }
  }

  private async push(extras: Extras): Promise<void> {
    const { options, uploader } = this
    const before = uploader.state
    const describe = async (): Promise<Description> => options.describe?.() as Description
    const [{ state, confirm }, description] = await allEnded([uploader.upload(extras), describe()])
    const content = { head: state.head, description: JSON.stringify(description) }
    // After a failure, nobody knows which head is the published one.
    if (!this.isFailing && isDeepStrictEqual(content, this.published)) return
    this.stopping.signal.throwIfAborted()
    if (!(await options.publish(JSON.stringify(state.head), description, infoOf(state, options.home)))) this.stop()
    this.stopping.signal.throwIfAborted()
    confirm()
    // Blobs become garbage with a new manifest, a failed push, or the loss of the home's last worker.
    if (this.isFailing || !this.published || state.head.manifest.key !== before?.head.manifest.key)
      this.collecting = Promise.all([
        this.collecting,
        this.writer.collect(state).catch(logged('could not collect blobs')),
      ])
    this.published = content
    if (needsCompacting(state))
      this.compactTimer ??= this.after(COMPACT_MS, () => {
        this.compactTimer = undefined
        this.extras.compact = true
      })
  }
}

function infoOf(state: HomeState, home: string): HeadInfo {
  const blobs = [...new Map(blobsOf(state).map((blob) => [blob.key, blob])).values()]
  const homeOf = ({ key }: { key: string }): string => parseKey(key)?.home ?? home
  return {
    bytes: sizeOf(blobs.filter((blob) => homeOf(blob) === home)),
    shares: [...new Set(blobs.map(homeOf))].filter((other) => other !== home),
  }
}
