// Sends each step as an OpenTelemetry span, if its `OTEL_*` variables ask for that. No step ever waits for the sending.

import { sendRequest } from '../../egress/index.ts'
import type { Env } from '../../model/programs.ts'
import type { Registry, Workspace } from '../../workspace/index.ts'
import { sendSpans } from './otlp.ts'
import { type Destination, destinationOf } from './settings.ts'
import { spanOf } from './spans.ts'

const GATHER_MS = 500
const MOST = { waiting: 2048, inRequest: 256 }

interface Waiting {
  workspace: Workspace
  step: number
  env: Env
}

export class Traces {
  private readonly batches = new Map<string, { destination: Destination; steps: Waiting[] }>()
  /** The last failure that each workspace got a notice of, so that it is not repeated. */
  private readonly told = new WeakMap<Workspace, string>()
  private timer: NodeJS.Timeout | undefined
  private sending: Promise<void> = Promise.resolve()
  private isSending = false

  constructor(registry: Registry) {
    registry.eventBus.listen((event, { id }) => {
      if (event.type === 'step-ended' && registry.has(id)) this.add(registry.get(id), event.step)
    })
  }

  /** Sends the waiting spans now. With `isLast`, a failed request is not retried. */
  flush(isLast = false): Promise<void> {
    clearTimeout(this.timer)
    this.timer = undefined
    if (!this.isSending) this.sending = this.drain(isLast ? 1 : 4)
    return this.sending
  }

  private add(workspace: Workspace, step: number): void {
    const own = workspace.workingCopy?.steps.origins.get(step)?.env
    const env = own ?? workspace.callerEnv ?? process.env
    try {
      const destination = destinationOf(env)
      if (!destination) return
      const batch = this.batches.get(JSON.stringify(destination)) ?? { destination, steps: [] }
      this.batches.set(JSON.stringify(destination), batch)
      if (batch.steps.length >= MOST.waiting) throw new Error('the collector does not keep up')
      // If the variables are an earlier caller's, their TRACEPARENT does not name this step's parent.
      const isRelated = own ?? workspace.log.started(step)?.parent
      batch.steps.push({ workspace, step, env: isRelated ? env : { ...env, TRACEPARENT: undefined } })
      this.timer ??= setTimeout(() => this.flush(), GATHER_MS)
    } catch (error) {
      this.tell(workspace, error)
    }
  }

  private async drain(tries: number): Promise<void> {
    this.isSending = true
    for (const [key, { destination, steps }] of this.batches) {
      this.batches.delete(key)
      while (steps.length > 0) {
        const some = steps.splice(0, MOST.inRequest)
        try {
          const spans = some.flatMap(({ workspace, step, env }) => spanOf(workspace, step, env) ?? [])
          if (spans.length > 0)
            await sendSpans(destination, spans, (url, request) => sendRequest(some[0]?.env ?? {}, url, request), tries)
          for (const { workspace } of some) this.told.delete(workspace)
        } catch (error) {
          for (const { workspace } of some) this.tell(workspace, error)
        }
      }
    }
    this.isSending = false
  }

  private tell(workspace: Workspace, error: unknown): void {
    const { message, code } = error as NodeJS.ErrnoException
    const notice = { message: `traces were not sent: ${message || code}`, hint: 'check the OTEL_* variables' }
    if (this.told.get(workspace) !== notice.message) workspace.pendingNotices.push(notice)
    this.told.set(workspace, notice.message)
  }
}
