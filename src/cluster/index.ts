// What the gateways and workers of a cluster share: the cluster file, the keys, the link between them, and the scheduler.
export { type ClusterFile, type NomadSettings, type PreviewSettings, readClusterFile, s3Environment } from './file.ts'
export { type JobPlace, placeOfThisJob } from './job.ts'
export { type ClusterKeys, readClusterKeys } from './keys.ts'
export { connectLink, createLinkServer, type LinkTarget } from './link.ts'
export { checkNomad } from './nomad/check.ts'
export { openScheduler } from './open-scheduler.ts'
export type { Job, Scheduler } from './scheduler.ts'
