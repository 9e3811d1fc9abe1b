// A process keeps its tag through a fork or a restore, while the log that it now belongs to has other numbers.
import type { Tag } from '../../protocol/supervisor.ts'

export interface Numbering {
  /** The tags that came with its memory, and the steps that they became. */
  inherited: [tag: Tag, step: number][]
  /** Others that came with it, whose processes are ended before any goes on. */
  doomed?: Tag[] | undefined
  /** Any later step has a tag that is `shift` more than its number. */
  after: number
  shift: number
}

/** No process has it. */
const NO_TAG: Tag = 2 ** 31

export class Tags {
  private readonly numbering: Numbering
  private readonly log: { readonly lastStep: number }
  private readonly steps: Map<Tag, number>
  private readonly tags: Map<number, Tag>
  private knownLast = 0

  constructor(numbering: Numbering, log: { readonly lastStep: number }) {
    this.numbering = numbering
    this.log = log
    this.steps = new Map(numbering.inherited)
    this.tags = new Map(numbering.inherited.map(([tag, step]) => [step, tag]))
  }

  get doomed(): Tag[] {
    return this.numbering.doomed ?? []
  }

  /** None in the guest is higher. */
  get last(): Tag {
    return this.log.lastStep + this.numbering.shift
  }

  of(step: number): Tag {
    const { after, shift } = this.numbering
    return this.tags.get(step) ?? (step > after ? step + shift : NO_TAG)
  }

  /** Undefined for a tag that this guest cannot have been given. */
  stepOf(tag: Tag): number | undefined {
    const step = tag - this.numbering.shift
    if (step > this.knownLast) this.knownLast = this.log.lastStep
    return this.steps.get(tag) ?? (step > this.numbering.after && step <= this.knownLast ? step : undefined)
  }

  /** As `stepOf`, but not for a step that came with the memory, of which this log lacks the beginning. */
  ownStepOf(tag: Tag): number | undefined {
    return this.steps.has(tag) ? undefined : this.stepOf(tag)
  }

  /** A call's parameters, with tags where they have steps. */
  outgoing<T extends object>(parameters: T): T {
    const { tag, run, step, tags, open } = parameters as Partial<Record<'tag' | 'run' | 'step', number>> & {
      tags?: number[]
      open?: object[]
    }
    return {
      ...parameters,
      ...(tag !== undefined && { tag: this.of(tag) }),
      ...(run !== undefined && { run: this.of(run) }),
      ...(step !== undefined && { step: this.of(step) }),
      ...(tags && { tags: tags.map((each) => this.of(each)) }),
      ...(open && { open: open.map((each) => this.outgoing(each)) }),
    }
  }
}
