// Finds out, for `pawl doctor`, whether Nomad would run a worker. It changes nothing.
import { abridge, count } from '../../model/units.ts'
import type { Finding } from '../../protocol/api.ts'
import type { ClusterFile, NomadSettings } from '../file.ts'
import { callNomad } from './api.ts'
import { workerJob } from './job.ts'

/** An entry of `GET /v1/nodes`. */
interface NodeStub {
  Name: string
  NodePool: string
  Status: string
  SchedulingEligibility: string
  Drivers?: Record<string, { Healthy: boolean }>
}

interface Plan {
  /** Why the job's group could not be placed. */
  FailedTGAllocs: Record<string, { DimensionExhausted: Record<string, number> | null }> | null
}

export async function checkNomad(cluster: ClusterFile, nomad: NomadSettings): Promise<Omit<Finding, 'check'>> {
  const { body: nodes } = await callNomad<NodeStub[]>(nomad, 'GET', '/v1/nodes')
  const open = nodes.filter(
    ({ NodePool, Status, SchedulingEligibility }) =>
      [NodePool, 'all'].includes(nomad.nodePool) && Status === 'ready' && SchedulingEligibility === 'eligible',
  )
  const unfit = open.filter(({ Drivers }) => !Drivers?.raw_exec?.Healthy).map(({ Name }) => Name)
  const enableDriver = "enable raw_exec in Nomad's settings there, as deploy/nomad/client.hcl does"
  if (open.length === 0) {
    const detail = `the node pool ${nomad.nodePool} has no machine that is ready and eligible`
    return { status: 'failed', detail, remedy: "start Nomad's client on a machine, or end its drain" }
  }
  if (unfit.length === open.length)
    return { status: 'failed', detail: 'no machine has the raw_exec driver', remedy: enableDriver }

  // A plan is a dry run of the scheduler, and needs the same permission as starting the job.
  const body = { Job: workerJob(cluster, nomad, 'pawl-doctor', 'doctor') }
  const { body: plan } = await callNomad<Plan>(nomad, 'POST', '/v1/job/pawl-doctor/plan', { body })
  const [failure] = Object.values(plan.FailedTGAllocs ?? {})
  if (failure) {
    const lacking = Object.keys(failure.DimensionExhausted ?? {}).join(' and ')
    return lacking
      ? {
          status: 'failed',
          detail: `no machine has enough ${lacking} for another worker`,
          remedy: 'add a machine, or lower `workers.memory` or `workers.cpu`',
        }
      : { status: 'failed', detail: 'Nomad finds no machine for a worker', remedy: 'check `nomad.datacenters`' }
  }
  if (unfit.length > 0)
    return { status: 'warning', detail: `${abridge(unfit)} cannot run workers`, remedy: enableDriver }
  return { status: 'ok', detail: `${count(open.length, 'machine')} can run workers` }
}
