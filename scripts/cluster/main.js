// `npm run cluster`: three machines and two gateways on this one, until Ctrl-C.
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { LocalCluster } from './cluster.js'

const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`

/** Writes a script that runs Nomad's command line in the cluster's network, as its operator. */
function writeNomadScript({ root, network, programs, nomad }) {
  const file = join(root, 'nomad')
  const variables = Object.entries({ ...nomad.env, CHECKPOINT_DISABLE: '1' }).map((pair) => quoted(pair.join('=')))
  const command = [...network.enter, programs.nomad].map(quoted)
  writeFileSync(file, `#!/bin/sh\nexport ${variables.join(' ')}\nexec ${command.join(' ')} "$@"\n`, { mode: 0o700 })
  return file
}

const cluster = new LocalCluster()
const interrupted = Promise.race(['SIGINT', 'SIGTERM', 'SIGHUP'].map((signal) => once(process, signal)))
try {
  console.error('Starting PostgreSQL, MinIO, Nomad, three machines and two gateways…')
  await cluster.start()
  const [first, second] = cluster.gateways
  console.log(`export PAWL_URL=${first.url}\nexport PAWL_TOKEN=${cluster.token}`)
  console.error(`
Paste those into another terminal, and start with \`pawl create demo --no-project\`.
The second gateway is ${second.url}, and the logs are in ${cluster.logs}.
\`${writeNomadScript(cluster)} node status\` lists the machines. They cannot reach the internet.
Ctrl-C ends the cluster, and deletes its workspaces.`)
  await interrupted
} catch (error) {
  console.error(`The cluster could not start: ${error.message}`)
  process.exitCode = 1
} finally {
  await cluster.stop()
}
