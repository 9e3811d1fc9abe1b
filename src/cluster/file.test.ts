import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, expect, test } from 'vitest'
import { readClusterFile, s3Environment } from './file.ts'

const directory = mkdtempSync(join(tmpdir(), 'pawl-test-'))
afterAll(() => rmSync(directory, { recursive: true }))

const LEAST = `postgres: postgres://pawl:hunter2@db/pawl
keyFile: cluster.key
s3: { url: s3://bucket/homes, accessKeyId: 007, secretAccessKey: 1e3 }
nomad: { address: 'http://nomad:4646/' }
`

function read(text) {
  writeFileSync(join(directory, 'cluster.yaml'), text)
  return readClusterFile(join(directory, 'cluster.yaml'))
}

test('a cluster file needs four settings, also as Windows saves it', () => {
  const cluster = read(`\ufeff${LEAST.replaceAll('\n', '\r\n')}`)
  expect(cluster).toMatchObject({
    keyFile: join(directory, 'cluster.key'),
    s3: { bucket: 'bucket', prefix: 'homes/' },
    nomad: { address: 'http://nomad:4646', datacenters: ['*'] },
    workers: { spares: 2, clusterFile: cluster.path },
  })
  expect(s3Environment(cluster, { AWS_SESSION_TOKEN: 'of another login' })).toEqual({
    AWS_ACCESS_KEY_ID: '007',
    AWS_SECRET_ACCESS_KEY: '1e3',
  })
})

test('the sample in deploy/ is a cluster file', () => {
  expect(readClusterFile(new URL('../../deploy/cluster.yaml', import.meta.url).pathname).nomad.user).toBe('pawl')
})

test.each([
  [`${LEAST}workers: { spare: 1 }`, ':5: unknown setting `spare`; did you mean `spares`?'],
  [`${LEAST}workers: { idleSeconds: 5m }`, ':5: expected a whole number'],
  [`${LEAST}workers: { memory: 2048 }`, ':5: expected a size of at least 128MiB'],
  [`${LEAST}scheduler: processes`, ':4: `scheduler: processes` does not use Nomad'],
  [LEAST.replace('postgres://', 'mysql://'), ':1: expected a URL such as postgres://'],
  [LEAST.replace('hunter2', '12#hunter2'), ':1: in a password, write # as %23'],
  [LEAST.replace("' }", "', user: }"), ':4: expected some text here'],
  [LEAST.replace('secretAccessKey: 1e3', 'secretAccessKey:hunter2'), ':3: put a space after the colon'],
  [LEAST.replace(/nomad.*/, ''), 'a setting is missing; add one such as `nomad:'],
])('a mistake is refused with its line, and without the password: %#', (text, message) => {
  expect(() => read(text)).toThrow(message)
  expect(() => read(text)).not.toThrow('hunter2')
})
