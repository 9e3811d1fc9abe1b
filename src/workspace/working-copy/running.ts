import type { Hint } from '../../model/hints.ts'
import type { Notice, NoticeCode, Question, Step } from '../../protocol/api.ts'
import type { EffectRow } from '../../protocol/effects.ts'
import type { Stream } from '../../protocol/run.ts'
import type { Ending } from '../../protocol/supervisor.ts'

interface Trouble {
  code: NoticeCode
  message: Hint
}

/** Whoever is attached to a running command. */
export interface Client {
  /** Called once the step has started, before any output. */
  started(step: number, notices: Notice[]): void
  isGone(): boolean
  output(stream: Stream, bytes: Buffer): Promise<unknown>
  suspended(): void
  /** Shows notices that arise while the command runs. */
  warn?(notices: Notice[]): void
  /** Called when the command, or one that it started, waits for the answer to a question. */
  waiting?(question: Question): void
  listening?(port: number): void
  browse?(url: string): void
}

type RunOptions = Partial<Pick<Running, 'client' | 'isLongLived' | 'isRaw' | 'hasTerminal' | 'hasParts' | 'ending'>>

/** A command that the supervisor is running, or has run and still holds the output of. */
export class Running {
  readonly client: Client | undefined
  /** The command's output is a file's content, and is not stored. */
  readonly isRaw: boolean | undefined
  readonly hasTerminal: boolean | undefined
  #isLongLived: boolean | undefined
  #ending: Ending | undefined
  #cutOff: Step['cutOff']
  #hasParts: boolean | undefined
  #wasSignalled: boolean | undefined
  #troubles: Map<string, Trouble> | undefined
  #sentTo: Set<string> | undefined
  readonly #denied: EffectRow[] = []

  constructor(options: RunOptions) {
    this.client = options.client
    this.#isLongLived = options.isLongLived
    this.isRaw = options.isRaw
    this.hasTerminal = options.hasTerminal
    this.#hasParts = options.hasParts
    this.#ending = options.ending
  }

  /** The command is a terminal, a service or abandoned, so the workspace can count as idle while it runs. */
  get isLongLived(): boolean | undefined {
    return this.#isLongLived
  }

  get ending(): Ending | undefined {
    return this.#ending
  }

  get cutOff(): Step['cutOff'] {
    return this.#cutOff
  }

  /** The command is a session, or its work was split into child steps. Its own step then sums up its children. */
  get hasParts(): boolean | undefined {
    return this.#hasParts
  }

  get wasSignalled(): boolean | undefined {
    return this.#wasSignalled
  }

  /** Messages that explain failed connections and reads to the user, since the program sees only an error code. */
  get troubles(): Trouble[] {
    return [...(this.#troubles?.values() ?? [])]
  }

  /** The databases and other specially allowed hosts to which the command sent data. */
  get sentTo(): ReadonlySet<string> | undefined {
    return this.#sentTo
  }

  get denied(): readonly EffectRow[] {
    return this.#denied
  }

  noteExit(ending: Ending): void {
    this.#ending = ending
  }

  /** Records why pawl is ending the command. The first reason stands. */
  noteCutOff(reason: NonNullable<Step['cutOff']>): void {
    this.#cutOff ??= reason
  }

  /** Records that nobody waits for the command any more, though it may never end. */
  noteAbandoned(): void {
    this.#isLongLived = true
  }

  noteChildStep(): void {
    this.#hasParts = true
  }

  noteSignal(): void {
    this.#wasSignalled = true
  }

  noteTrouble(code: NoticeCode, message: Hint): void {
    this.#troubles = (this.#troubles ?? new Map()).set(JSON.stringify(message), { code, message })
  }

  noteSentTo(endpoint: string): void {
    this.#sentTo = (this.#sentTo ?? new Set()).add(endpoint)
  }

  noteDenied(effects: EffectRow[]): void {
    this.#denied.push(...effects)
  }
}
