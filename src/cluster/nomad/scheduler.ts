// Runs each worker as a service job of Nomad's.
import { setTimeout as sleep } from 'node:timers/promises'
import type { ClusterFile, NomadSettings } from '../file.ts'
import { readClusterKeys } from '../keys.ts'
import type { Job, Scheduler } from '../scheduler.ts'
import { callNomad } from './api.ts'
import { GROUP, workerJob } from './job.ts'

/** The least time between two blocking queries, so that a busy cluster is not listed without a break. */
const PAUSE_MS = 100
const RETRY_MS = 1000

/** An entry of `GET /v1/jobs`. The summary counts the job's allocations by their state. */
interface JobStub {
  ID: string
  Stop: boolean
  JobSummary?: { Summary?: Record<string, Record<'Running' | 'Complete' | 'Failed' | 'Lost', number>> }
}

export class NomadScheduler implements Scheduler {
  private readonly cluster: ClusterFile
  private readonly nomad: NomadSettings
  /** Starts the name of each job. It depends on the key, so that clusters that share a Nomad leave each other's jobs alone. */
  private readonly prefix: string

  constructor(cluster: ClusterFile, nomad: NomadSettings) {
    this.cluster = cluster
    this.nomad = nomad
    this.prefix = `pawl-${readClusterKeys(cluster).fingerprint.slice(0, 8)}-`
  }

  async start(id: string): Promise<void> {
    const body = { Job: workerJob(this.cluster, this.nomad, this.prefix + id, id) }
    await callNomad(this.nomad, 'POST', '/v1/jobs', { body })
  }

  async stop(id: string): Promise<void> {
    await callNomad(this.nomad, 'DELETE', `/v1/job/${this.prefix}${id}`, { query: { purge: 'true' } })
  }

  async list(): Promise<Job[]> {
    return (await this.listAfter(0)).jobs
  }

  watch(report: (jobs: Job[]) => void, signal: AbortSignal): void {
    const follow = async (): Promise<void> => {
      for (let index = 0; !signal.aborted; ) {
        // While Nomad is away there is nothing to report, and `start` tells those who need it.
        const listed = await this.listAfter(index, signal).catch(() => undefined)
        if (listed && listed.index !== index && !signal.aborted) report(listed.jobs)
        index = listed?.index ?? 0
        await sleep(listed ? PAUSE_MS : RETRY_MS, undefined, { ref: false })
      }
    }
    void follow()
  }

  private async listAfter(after: number, signal?: AbortSignal): Promise<{ jobs: Job[]; index: number }> {
    const call = { query: { prefix: this.prefix }, after, ...(signal && { signal }) }
    const { body, index } = await callNomad<JobStub[]>(this.nomad, 'GET', '/v1/jobs', call)
    return { jobs: body.map((stub) => ({ id: stub.ID.slice(this.prefix.length), state: stateOf(stub) })), index }
  }
}

function stateOf({ Stop, JobSummary }: JobStub): Job['state'] {
  const { Running = 0, Complete = 0, Failed = 0, Lost = 0 } = JobSummary?.Summary?.[GROUP] ?? {}
  if (Running > 0) return 'running'
  return Stop || Complete + Failed + Lost > 0 ? 'ended' : 'pending'
}
