// Translates between a guest's tags and step numbers. A process keeps its tag through a fork or a restore, but the log
// that it then belongs to numbers its steps differently.
import { z } from 'zod'
import { isReader, type Tag } from '../../protocol/supervisor.ts'

export const numberingSchema = z.object({
  /** The tags that came with the guest's saved memory, and the steps that they became. */
  inherited: z.array(z.tuple([z.number(), z.number()])),
  /** Other tags that came with the memory. Their processes are killed before any process resumes. */
  doomed: z.array(z.number()).optional(),
  /** A step later than `after` has its number plus `shift` as its tag. */
  after: z.number(),
  shift: z.number(),
})
export type Numbering = z.infer<typeof numberingSchema>

/** A tag that no process has. */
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

  /** The highest tag that the guest can have. */
  get last(): Tag {
    return this.log.lastStep + this.numbering.shift
  }

  of(step: number): Tag {
    if (isReader(step)) return step
    const { after, shift } = this.numbering
    return this.tags.get(step) ?? (step > after ? step + shift : NO_TAG)
  }

  /** Undefined for a tag that this guest cannot have been given. */
  stepOf(tag: Tag): number | undefined {
    const step = tag - this.numbering.shift
    if (step > this.knownLast) this.knownLast = this.log.lastStep
    return this.steps.get(tag) ?? (step > this.numbering.after && step <= this.knownLast ? step : undefined)
  }

  /** Like `stepOf`, but undefined for an inherited step, whose beginning is not in this log. */
  ownStepOf(tag: Tag): number | undefined {
    return this.steps.has(tag) ? undefined : this.stepOf(tag)
  }

  /** Returns a call's parameters with each step number replaced by its tag. */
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
