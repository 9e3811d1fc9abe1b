import type { ClusterFile } from './file.ts'
import { NomadScheduler } from './nomad/scheduler.ts'
import { ProcessScheduler } from './processes.ts'
import type { Scheduler } from './scheduler.ts'

/** The scheduler that the cluster file names. Nothing is contacted until it is used. */
export function openScheduler(cluster: ClusterFile): Scheduler {
  return cluster.nomad ? new NomadScheduler(cluster, cluster.nomad) : new ProcessScheduler(cluster)
}
