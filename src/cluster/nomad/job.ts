// The Nomad job of one worker, in the JSON of Nomad's API. Whoever may read jobs sees it, so it holds no secret.
import { join } from 'node:path'
import { MiB } from '../../model/units.ts'
import type { ClusterFile, NomadSettings } from '../file.ts'
import { workerCommand, workerVariables } from '../job.ts'

export const GROUP = 'worker'
const SECOND_NS = 1e9
const LOGS = { MaxFiles: 2, MaxFileSizeMB: 5 }
/** An overlay's work directory has no permissions at all, so `rm` alone would leave it. */
const REMOVE = '[ ! -e "$1" ] || { chmod -R u+rwX "$1"; rm -rf --one-file-system "$1"; }'

/** A variable that Nomad fills in on the machine. */
const variable = (name: string): string => `\${${name}}`

export function workerJob(cluster: ClusterFile, nomad: NomadSettings, name: string, id: string): object {
  const { workers } = cluster
  const { program, args } = workerCommand(cluster)
  const directory = join(workers.directory, variable('NOMAD_ALLOC_ID'))
  // The other drivers isolate a task in ways that keep it from making the namespaces of its workspaces.
  const task = { Driver: 'raw_exec', User: nomad.user, LogConfig: LOGS }
  const worker = {
    ...task,
    Name: 'worker',
    Config: { command: program, args },
    Env: workerVariables({
      job: id,
      machine: variable('node.unique.name'),
      host: variable('NOMAD_IP_link'),
      port: variable('NOMAD_PORT_link'),
      directory,
    }),
    Resources: { CPU: workers.cpu, MemoryMB: Math.ceil(workers.memory / MiB) },
    KillSignal: 'SIGTERM',
    KillTimeout: workers.drainSeconds * SECOND_NS,
  }
  // A worker that is killed cannot remove its own files.
  const cleanUp = {
    ...task,
    Name: 'clean-up',
    Lifecycle: { Hook: 'poststop' },
    Config: { command: '/bin/sh', args: ['-c', REMOVE, 'clean-up', directory] },
    Resources: { CPU: 1, MemoryMB: 64 },
  }
  const group = {
    Name: GROUP,
    Count: 1,
    Networks: [{ DynamicPorts: [{ Label: 'link' }] }],
    EphemeralDisk: { SizeMB: 32 },
    // A worker serves one home in its life. The gateways start another when one is needed.
    RestartPolicy: { Attempts: 0, Mode: 'fail' },
    ReschedulePolicy: { Attempts: 0, Unlimited: false },
    Update: { MaxParallel: 0, ProgressDeadline: 0 },
    Tasks: [worker, cleanUp],
  }
  return {
    ID: name,
    Name: name,
    // A drain stops a service job at once, but waits for a batch job to end by itself.
    Type: 'service',
    Namespace: nomad.namespace,
    NodePool: nomad.nodePool,
    Datacenters: nomad.datacenters,
    TaskGroups: [group],
  }
}
