// Sends each step as an OpenTelemetry span, if its `OTEL_*` variables ask for that. No step ever waits for the sending.

import { sendRequest } from '../../egress/index.ts'
import type { Env } from '../../model/programs.ts'
import type { Send } from '../../protocol/http.ts'
import type { Registry, Workspace } from '../../workspace/index.ts'
import { Collector } from './otlp.ts'
import { destinationOf } from './settings.ts'
import { spanOf } from './spans.ts'

const GATHER_MS = 500
const MOST = { waiting: 2048, inRequest: 256 }

interface Waiting {
  workspace: Workspace
  step: number
  env: Env
}

/** Each destination has a queue of its own, so that a slow collector does not hold up another. */
interface Queue {
  collector: Collector
  steps: Waiting[]
  sending?: Promise<void> | undefined
}

export class Traces {
  private readonly queues = new Map<string, Queue>()
  /** The last failure that each workspace got a notice of, so that it is not repeated. */
  private readonly told = new WeakMap<Workspace, string | undefined>()
  private timer: NodeJS.Timeout | undefined

  constructor(registry: Registry) {
    registry.eventBus.listen((event, { id }) => {
      if (event.type === 'step-ended' && registry.has(id)) this.add(registry.get(id), event.step)
    })
  }

  /** Sends the waiting spans now. With `isLast`, a failed request is not retried. */
  async flush(isLast = false): Promise<void> {
    clearTimeout(this.timer)
    this.timer = undefined
    for (const [key, queue] of this.queues) {
      if (queue.sending) continue
      if (queue.steps.length > 0) queue.sending = this.drain(queue, isLast ? 1 : 4)
      else if (queue.collector.pausedUntil <= Date.now()) this.queues.delete(key)
    }
    await Promise.all(Array.from(this.queues.values(), ({ sending }) => sending))
  }

  private add(workspace: Workspace, step: number): void {
    const own = workspace.workingCopy?.steps.origins.get(step)?.env
    const env = own ?? workspace.callerEnv ?? process.env
    try {
      const destination = destinationOf(env)
      if (!destination) return
      const key = JSON.stringify(destination)
      const queue = this.queues.get(key) ?? { collector: new Collector(destination), steps: [] }
      this.queues.set(key, queue)
      if (queue.steps.length >= MOST.waiting) throw new Error('the collector does not keep up')
      // If the variables are an earlier caller's, their TRACEPARENT does not name this step's parent.
      const isRelated = own ?? workspace.log.started(step)?.parent
      queue.steps.push({ workspace, step, env: isRelated ? env : { ...env, TRACEPARENT: undefined } })
      this.timer ??= setTimeout(() => this.flush(), GATHER_MS)
    } catch (error) {
      this.tell(workspace, notSent(error))
    }
  }

  private async drain(queue: Queue, tries: number): Promise<void> {
    while (queue.steps.length > 0) {
      const some = queue.steps.splice(0, MOST.inRequest)
      const complaint = await sendSteps(queue.collector, some, tries).catch(notSent)
      for (const { workspace } of some) this.tell(workspace, complaint)
    }
    queue.sending = undefined
  }

  private tell(workspace: Workspace, message: string | undefined): void {
    if (message && this.told.get(workspace) !== message)
      workspace.pendingNotices.push({ code: 'traces-not-sent', message, hint: 'check the OTEL_* variables' })
    this.told.set(workspace, message)
  }
}

async function sendSteps(collector: Collector, steps: Waiting[], tries: number): Promise<string | undefined> {
  const spans = steps.flatMap(({ workspace, step, env }) => spanOf(workspace, step, env) ?? [])
  const send: Send = (url, request) => sendRequest(steps[0]?.env ?? {}, url, request)
  return spans.length > 0 ? collector.send(spans, send, tries) : undefined
}

function notSent(error: unknown): string {
  const { message, code } = error as NodeJS.ErrnoException
  return `traces were not sent: ${message || code}`
}
