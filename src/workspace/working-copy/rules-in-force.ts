import type { Strain, Unenforced } from '../../engines/index.ts'
import type { Gate } from '../../model/rules.ts'
import type { Notice } from '../../protocol/api.ts'
import type { HomePlan } from '../../protocol/home-directory.ts'

/** The resource limits that were requested, as JSON, and the reason if they cannot be enforced. */
type Limits = Readonly<{ asked: string; obstacle: Unenforced | undefined }>

/** The rules and limits that a supervisor was last given, so that only a change needs to be sent. */
export class RulesInForce {
  #gates: Gate[] | undefined
  #home: HomePlan | undefined
  #limits: Limits | undefined
  #strain: Strain | undefined
  readonly #notices: Notice[] = []

  get gates(): Gate[] | undefined {
    return this.#gates
  }

  get home(): HomePlan | undefined {
    return this.#home
  }

  get limits(): Limits | undefined {
    return this.#limits
  }

  noteGatesRaised(gates: Gate[]): void {
    this.#gates = gates
  }

  noteHomeBuilt(home: HomePlan | undefined): void {
    this.#home = home
  }

  noteLimitsApplied(limits: Limits): void {
    this.#limits = limits
  }

  /** Stores the kernel's latest counts, and returns the ones before. */
  swapStrain(strain: Strain): Strain | undefined {
    const before = this.#strain
    this.#strain = strain
    return before
  }

  /** Keeps notices about gates that were raised in the course of other work, for the next command or rule change. */
  queueNotices(notices: Notice[]): void {
    this.#notices.push(...notices)
  }

  takeNotices(): Notice[] {
    return this.#notices.splice(0)
  }
}
