// A real MinIO on the loopback, which keeps its port and its files over a restart.
import { AwsClient } from 'aws4fetch'
import { condaTool } from '../../../scripts/pinned-tools.js'
import { freePort, KEYS } from '../s3.ts'
import { Restartable } from './programs.ts'

/** It has the bucket `bucket`. `settings` is the section `s3` of a cluster file. */
export async function startMinio(directory) {
  const address = `127.0.0.1:${await freePort()}`
  const env = {
    HOME: directory,
    MINIO_UPDATE: 'off',
    MINIO_CALLHOME_ENABLE: 'off',
    MINIO_BROWSER: 'off',
    MINIO_ROOT_USER: KEYS.accessKeyId,
    MINIO_ROOT_PASSWORD: KEYS.secretAccessKey,
  }
  const client = new AwsClient({ ...KEYS, service: 's3', region: 'us-east-1', retries: 0 })
  const ask = (path, options) => client.fetch(`http://${address}/bucket${path}`, options)
  const hasBucket = () =>
    ask('', { method: 'PUT' }).then(
      ({ status }) => status === 200 || status === 409,
      () => false,
    )
  const minio = new Restartable(
    [condaTool('minio'), 'server', '--address', address, `${directory}/data`],
    env,
    hasBucket,
  )
  await minio.start()
  const keys = async () =>
    [...(await (await ask('?list-type=2')).text()).matchAll(/<Key>(.*?)</g)].map(([, key]) => key)
  const settings = { url: 's3://bucket/pawl', endpoint: `http://${address}`, region: 'us-east-1', ...KEYS }
  return Object.assign(minio, { ask, keys, settings })
}
