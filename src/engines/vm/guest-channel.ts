// The channel to a supervisor in a guest. It validates all that arrives, and stays open while the guest hibernates.

import type { Duplex } from 'node:stream'
import type { z } from 'zod'
import { PawlError } from '../../model/errors.ts'
import { oneLine } from '../../model/text.ts'
import { MiB } from '../../model/units.ts'
import { Channel, type Handlers } from '../../protocol/channel.ts'
import type { GuestCalls } from '../../protocol/guest.ts'
import type { SupervisorEvents } from '../../protocol/supervisor.ts'
import type { Tags } from './numbering.ts'
import type { Relocation } from './relocation.ts'
import { type Vetting, vettingWith } from './vetting.ts'

/** Limits on what a guest can make the daemon hold. An honest guest waits for acknowledgements well below them. */
const MOST = { frame: 64 * MiB, calls: 20_000, bytes: 512 * MiB }
/** Calls that wait for a hibernated guest to wake, and do not wake it themselves. */
const PATIENT: (keyof GuestCalls)[] = ['wait', 'tail', 'carry', 'hangUp', 'detach', 'forget', 'release', 'closeOutput']

const WITH_PATHS = ['observe', 'ask']

type Method = keyof GuestCalls

/** Cached replies that a guest gave before it hibernated, keyed by `replyKey`. */
export type CachedReplies = Record<string, unknown>

/** What the channel needs of a virtual machine that can hibernate. */
export interface HibernatingVm {
  readonly stream: Duplex
  /** The cached replies while the guest hibernates. Undefined while it is awake. */
  readonly cachedReplies: CachedReplies | undefined
  readonly relocation?: Relocation
  wake(): Promise<void>
  fail(why: string): void
  letGo(): void
}

export function replyKey(method: Method, { tag }: { tag?: number }): string {
  return `${method} ${tag ?? ''}`
}

export class GuestChannel {
  readonly closed: Promise<void>
  onFailure: Channel<GuestCalls, SupervisorEvents>['onFailure']
  private readonly channel: Channel<GuestCalls, SupervisorEvents>
  private readonly guest: HibernatingVm
  private readonly tags: Tags
  private readonly vetting: Vetting
  private readonly held = { calls: 0, bytes: 0 }

  constructor(guest: HibernatingVm, tags: Tags, handlers: Handlers<SupervisorEvents>) {
    this.guest = guest
    this.tags = tags
    this.vetting = vettingWith(tags)
    const names = Object.keys(this.vetting.events) as (keyof SupervisorEvents)[]
    const vetted = names.map((name) => [name, (value: unknown) => this.hear(name, value, handlers[name])])
    this.channel = new Channel(guest.stream, 'the guest', Object.fromEntries(vetted), MOST.frame)
    this.closed = this.channel.closed
    this.channel.onFailure = (...failed) => this.onFailure?.(...failed)
  }

  get isOpen(): boolean {
    return this.channel.isOpen
  }

  async call<M extends Method>(method: M, value: Parameters<GuestCalls[M]>[0]): Promise<ReturnType<GuestCalls[M]>> {
    const { cachedReplies } = this.guest
    const name =
      cachedReplies && this.isOpen && !PATIENT.includes(method) ? replyKey(method, value as object) : undefined
    if (cachedReplies && name && name in cachedReplies) return cachedReplies[name] as ReturnType<GuestCalls[M]>
    if (name) await this.guest.wake()
    return this.callAsIs(method, this.tags.outgoing(this.guest.relocation?.toGuest(value) ?? value))
  }

  /** Like `call`, but does not translate the parameters' tags and paths, and does not wake the guest. */
  async callAsIs<M extends Method>(method: M, value: Parameters<GuestCalls[M]>[0]): Promise<ReturnType<GuestCalls[M]>> {
    const reply = await this.channel.call(method, value).catch((error: PawlError) => {
      if (!this.isOpen) throw error
      throw new PawlError(
        error.code === 'not-found' ? error.code : 'io',
        `in the guest: ${oneLine(error.message, 500)}`,
      )
    })
    return this.vet(method, this.vetting.replies[method], reply)
  }

  tell<M extends Method>(method: M, value: Parameters<GuestCalls[M]>[0]): Promise<unknown> {
    return this.call(method, value).catch((failure) => void (this.isOpen && this.onFailure?.(method, failure, false)))
  }

  close(): void {
    this.guest.letGo()
  }

  private async hear(
    name: keyof SupervisorEvents,
    value: unknown,
    handle: (value: never) => unknown,
  ): Promise<unknown> {
    const { held } = this
    const event = this.vet<object | undefined>(name, this.vetting.events[name], value)
    if (!event) throw new PawlError('not-found', 'that is about no step, or no file')
    const { bytes, pieces = bytes ? [bytes] : [] } = event as { bytes?: Buffer; pieces?: Buffer[] }
    const weight = pieces.reduce((sum, { length }) => sum + length, 0)
    if (held.calls >= MOST.calls || held.bytes + this.guest.stream.writableLength > MOST.bytes)
      throw this.distrust('more than it waited for answers to')
    held.calls++
    held.bytes += weight
    try {
      return await handle(event as never)
    } finally {
      held.calls--
      held.bytes -= weight
    }
  }

  private vet<T>(name: string, shape: z.ZodType<T>, value: unknown): T {
    try {
      const vetted = shape.parse(value)
      return (WITH_PATHS.includes(name) && this.guest.relocation?.toHost(vetted)) || vetted
    } catch {
      throw this.distrust(`a malformed \`${name}\``)
    }
  }

  private distrust(what: string): Error {
    this.guest.fail(`the guest sent ${what}`)
    return this.guest.stream.errored ?? new PawlError('unavailable', `the guest sent ${what}`)
  }
}
