// The PostgreSQL and the S3 of a local cluster. Each gives its service, and its part of the cluster file.
import { randomBytes } from 'node:crypto'
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { AS_USER, HUB } from './network.js'

const newPassword = () => randomBytes(16).toString('hex')

export async function startPostgres(cluster) {
  const { network, hub, programs } = cluster
  const [data, passwordFile, password] = [join(hub, 'postgres'), join(hub, 'postgres.password'), newPassword()]
  const tool = (name) => join(programs.postgres, name)
  writeFileSync(passwordFile, password)
  const flags = ['-D', data, '-U', 'pawl', '-E', 'UTF8', '--no-sync', `--pwfile=${passwordFile}`]
  await network.run([...AS_USER, tool('initdb'), ...flags])
  writeFileSync(join(data, 'pg_hba.conf'), 'host all pawl samenet scram-sha-256\n')
  const service = await cluster.startService({
    name: 'postgres',
    command: [tool('postgres'), '-D', data, '-h', HUB, '-k', '', '-N', '500'],
    isReady: () => network.run([tool('pg_isready'), '-h', HUB, '-U', 'pawl', '-d', 'postgres']),
  })
  return Object.assign(service, { url: `postgres://pawl:${password}@${HUB}/postgres` })
}

export async function startS3(cluster) {
  const [data, endpoint] = [join(cluster.hub, 's3'), `http://${HUB}:9000`]
  const keys = { accessKeyId: 'pawl', secretAccessKey: newPassword() }
  // MinIO takes a directory for a bucket.
  mkdirSync(join(data, 'pawl'), { recursive: true })
  const service = await cluster.startService({
    name: 's3',
    command: [cluster.programs.minio, 'server', '--address', `${HUB}:9000`, data],
    env: {
      MINIO_UPDATE: 'off',
      MINIO_CALLHOME_ENABLE: 'off',
      MINIO_BROWSER: 'off',
      MINIO_ROOT_USER: keys.accessKeyId,
      MINIO_ROOT_PASSWORD: keys.secretAccessKey,
    },
    isReady: () => cluster.network.run(['curl', '-sSf', `${endpoint}/minio/health/cluster`]),
  })
  return Object.assign(service, { settings: { url: 's3://pawl', endpoint, region: 'us-east-1', ...keys } })
}
