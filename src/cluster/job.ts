// How a scheduler starts a worker, and how the worker learns where it runs. Nothing here is secret.
import { join } from 'node:path'
import { PawlError } from '../model/errors.ts'
import type { Env } from '../model/programs.ts'
import type { ClusterFile } from './file.ts'

export interface JobPlace {
  /** The scheduler's id of the job. */
  job: string
  /** The machine's name, for people. */
  machine: string
  /** The address to listen on, at which gateways reach this machine. Port 0 takes any. */
  host: string
  port: number
  /** A directory for this run of the job alone. The worker makes it, and removes it before it exits. */
  directory: string
}

const VARIABLES = {
  job: 'PAWL_WORKER_JOB',
  machine: 'PAWL_WORKER_MACHINE',
  host: 'PAWL_WORKER_HOST',
  port: 'PAWL_WORKER_PORT',
  directory: 'PAWL_WORKER_DIRECTORY',
} satisfies Record<keyof JobPlace, string>

export function workerCommand({ workers }: ClusterFile): { program: string; args: string[] } {
  return { program: workers.node, args: [join(workers.package, 'dist/worker.cjs'), workers.clusterFile] }
}

export function workerVariables(place: Record<keyof JobPlace, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(VARIABLES).map(([field, name]) => [name, place[field as keyof JobPlace]]))
}

export function placeOfThisJob(env: Env = process.env): JobPlace {
  const read = (field: keyof JobPlace): string => {
    const value = env[VARIABLES[field]]
    if (value) return value
    throw new PawlError('invalid', `${VARIABLES[field]} is not set: only a cluster's scheduler starts workers`)
  }
  return {
    job: read('job'),
    machine: read('machine'),
    host: read('host'),
    port: Number(read('port')),
    directory: read('directory'),
  }
}
