// Checks a cluster's configuration for `pawl doctor --cluster`, by the same ways that a worker and a gateway take.
import { randomUUID } from 'node:crypto'
import { statSync } from 'node:fs'
import { type ClusterFile, checkNomad, readClusterFile, readClusterKeys, s3Environment } from '../../cluster/index.ts'
import { Database } from '../../control/index.ts'
import { s3Shelf } from '../../exec/index.ts'
import { diagnosisOf, PawlError } from '../../model/errors.ts'
import { count, shellWord } from '../../model/units.ts'
import type { Finding } from '../../protocol/api.ts'

const S3_PATIENCE_MS = 15_000

type Verdict = Omit<Finding, 'check'>

export async function examineCluster(file: string): Promise<Finding[]> {
  let cluster: ClusterFile
  try {
    cluster = readClusterFile(file)
  } catch (error) {
    return [{ check: 'cluster file', status: 'failed', ...diagnosisOf(error) }]
  }
  const checks = { 'cluster file': checkFile, key: checkKey, PostgreSQL: checkPostgres, S3: checkS3, scheduler }
  return Promise.all(
    Object.entries(checks).map(async ([check, examine]): Promise<Finding> => {
      try {
        return { check, ...(await examine(cluster)) }
      } catch (error) {
        return { check, status: 'failed', ...diagnosisOf(error) }
      }
    }),
  )
}

function checkFile({ path, postgres, s3 }: ClusterFile): Verdict {
  const hasPassword = Boolean(new URL(postgres).password || s3.secretAccessKey)
  if (!hasPassword || !(statSync(path).mode & 0o004)) return { status: 'ok', detail: path }
  return {
    status: 'warning',
    detail: `${path} holds a password, and every user can read it`,
    remedy: `run \`chmod o-r ${shellWord(path)}\``,
  }
}

function checkKey(cluster: ClusterFile): Verdict {
  const { fingerprint } = readClusterKeys(cluster)
  return { status: 'ok', detail: `its fingerprint is ${fingerprint}, and must be the same on every machine` }
}

async function checkPostgres({ postgres }: ClusterFile): Promise<Verdict> {
  const { version, connections, isDurable, mayCreate, pending } = await Database.inspect({ url: postgres })
  if (pending > 0 && !mayCreate)
    return { status: 'failed', detail: 'the user may not create tables', remedy: "make it the database's owner" }
  if (!isDurable) {
    const detail = 'fsync is off, so a power cut can take back what pawl has acknowledged'
    return { status: 'failed', detail, remedy: 'set `fsync = on` in postgresql.conf' }
  }
  if (pending < 0)
    return { status: 'warning', detail: 'a later version of pawl has changed the tables', remedy: 'upgrade pawl here' }
  const tables = pending > 0 ? `a gateway will apply ${count(pending, 'migration')}` : 'its tables are up to date'
  return { status: 'ok', detail: `version ${version}, with up to ${count(connections, 'connection')}; ${tables}` }
}

/** Writes, reads, lists and deletes one small object. */
async function checkS3(cluster: ClusterFile): Promise<Verdict> {
  const { bucket, prefix } = cluster.s3
  const patience = AbortSignal.timeout(S3_PATIENCE_MS)
  const blobs = s3Shelf(bucket, prefix, s3Environment(cluster), patience)
  const [key, bytes] = [`doctor/${randomUUID()}`, Buffer.from('pawl')]
  try {
    await blobs.add(key, bytes)
    const found = Promise.all([blobs.get(key), blobs.list(key)])
    const [read, listed] = await found.finally(() => blobs.remove(key))
    if (read?.equals(bytes) && listed.length === 1)
      return { status: 'ok', detail: `s3://${bucket}/${prefix} can be written, read, listed and deleted from` }
    const remedy = 'use a server with read-after-write consistency'
    return { status: 'failed', detail: 'an object that was just written is missing', remedy }
  } catch (error) {
    throw patience.aborted ? new PawlError('unavailable', 'it does not answer', { hint: 'check `s3.endpoint`' }) : error
  }
}

function scheduler(cluster: ClusterFile): Verdict | Promise<Verdict> {
  if (cluster.nomad) return checkNomad(cluster, cluster.nomad)
  return { status: 'ok', detail: "workers are processes of the gateways' one machine" }
}
