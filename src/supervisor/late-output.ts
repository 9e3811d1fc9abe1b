import type { BytePath } from '../model/paths.ts'
import type { Output } from '../protocol/supervisor.ts'
import { Transcript } from '../protocol/transcript.ts'
import type { Source } from './streams.ts'

/** Collects what a command's children print after the command has ended, until they close its streams. */
export class LateOutput {
  private readonly transcript = new Transcript()
  private readonly sources: Source[]
  private readonly env: BytePath[]

  constructor(sources: Source[], env: BytePath[]) {
    this.sources = sources
    this.env = env
    for (const source of sources) source.divert((bytes) => this.transcript.add(bytes))
  }

  get isEmpty(): boolean {
    return this.transcript.isEmpty
  }

  /** Reads what has been written so far, and returns whether more can come. */
  catchUp(): boolean {
    return this.sources.map((source) => source.drain()).includes(true)
  }

  output({ withEnv }: { withEnv?: boolean }): Output {
    return { ...this.transcript.read(), env: withEnv ? this.env : undefined }
  }
}
