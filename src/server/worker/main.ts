// A worker's entry point. Its argument is the cluster file, and its job's variables say where it runs.
// With `--doctor` before the file, it only prints its findings about the cluster, as JSON.
import { writeFileSync } from 'node:fs'
import { setFlagsFromString } from 'node:v8'
import { placeOfThisJob, readClusterFile, s3Environment } from '../../cluster/index.ts'
import { keepArtifactsIn } from '../../exec/index.ts'
import { EAGER_COMPILING } from '../../model/programs.ts'
import { logError, logged } from '../../store/index.ts'
import { examineCluster } from './doctor.ts'
import { runWorker } from './worker.ts'

// The same flags as the daemon's, for the same reason.
setFlagsFromString(`--no-turbo-inlining ${EAGER_COMPILING}`)

process.on('uncaughtExceptionMonitor', logged('the worker crashed'))
process.on('unhandledRejection', logged('a failure was not handled'))
// A full disk must not end the worker just because its log cannot grow.
process.stderr.on('error', () => undefined)

async function main(): Promise<void> {
  if (process.argv[2] === '--doctor')
    return writeFileSync(1, JSON.stringify(await examineCluster(process.argv[3] ?? '')))
  const draining = new Promise<void>((resolve) => {
    for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => resolve())
  })
  const cluster = readClusterFile(process.argv[2] ?? '')
  keepArtifactsIn(cluster.s3, s3Environment(cluster, { ...process.env }))
  await runWorker(cluster, placeOfThisJob(), draining)
}

main().then(
  () => process.exit(),
  (error) => {
    logError('the worker failed', error)
    process.exit(1)
  },
)
