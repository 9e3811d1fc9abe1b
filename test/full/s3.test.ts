import { expect, test } from 'vitest'
import { FINGERPRINT, Playground, REPOSITORY } from '../support/playground.ts'
import { startS3 } from '../support/s3.ts'

const MiB = 2 ** 20
const random = (mebibytes, file) => `head -c ${mebibytes}M /dev/urandom > ${file}`
const run = (box, ...args) => box.start(box.bin, args).ended

async function ok(box, ...args) {
  const { status, stdout, stderr } = await run(box, ...args)
  expect(status, stderr).toBe(0)
  return args.includes('--json') ? JSON.parse(stdout) : stdout
}

test('a second export after a one-file edit sends under 1% of the first, and a second import fetches as little', async () => {
  const files =
    'for d in $(seq 40); do mkdir d$d; for f in $(seq 25); do head -c 3000 /dev/urandom | base64 > d$d/f$f; done; done'
  const [from, to] = [new Playground(`${files}; ${REPOSITORY}`), new Playground('true')]
  const { relay } = await startS3(from, to)
  from.inside('echo one > lib/alpha')
  await ok(from, 'export', 's3://bucket/team é+/first')
  const first = relay.up
  relay.reset()
  await ok(to, 'import', 's3://bucket/team é+/first', '--as', 'first')
  const fetched = relay.down

  from.inside('echo more >> d7/f7')
  relay.reset()
  const { url, sent } = await ok(from, 'export', '--json', 's3://bucket/team é+/')
  expect(url).toBe('s3://bucket/team é+/default.pawl')
  expect(sent).toBeLessThan(relay.up)
  expect(relay.up / first).toBeLessThan(0.01)
  relay.reset()
  await ok(to, 'import', url, '--as', 'second')
  expect(relay.down / fetched).toBeLessThan(0.05)
  expect(to.inside(FINGERPRINT, '-w', 'second')).toBe(from.inside(FINGERPRINT))
  to.ok('fsck')
})

test('an export and an import that are cut in the middle are taken up where they stopped', async () => {
  const [from, to] = [new Playground(), new Playground('true')]
  const { relay, keys, ask } = await startS3(from, to)
  from.inside(random(80, 'big'))
  relay.reset(() => relay.up > 56 * MiB)
  expect(await run(from, 'export', 's3://bucket/work')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('cannot reach S3'),
  })
  expect(await keys()).not.toContain('work')
  relay.reset()
  expect((await run(to, 'import', 's3://bucket/work')).stderr).toContain('there is no export')
  from.ok('daemon', 'stop')
  await ok(from, 'export', 's3://bucket/work')
  expect(relay.up).toBeLessThan(60 * MiB)

  relay.reset(() => relay.down > 56 * MiB)
  expect((await run(to, 'import', 's3://bucket/work', '--as', 'moved')).status).toBe(1)
  expect(to.json('ls')).toEqual([])
  to.ok('daemon', 'stop')
  relay.reset()
  await ok(to, 'import', 's3://bucket/work', '--as', 'moved')
  expect(relay.down).toBeLessThan(60 * MiB)
  expect(to.inside('cksum big', '-w', 'moved')).toBe(from.inside('cksum big'))

  to.ok('rm', 'moved', '--force', '--forget')
  const pack = (await keys()).find((key) => key.endsWith('.pack'))
  const bytes = Buffer.from(await (await ask(`/${pack}`)).arrayBuffer())
  await ask(`/${pack}`, { method: 'PUT', body: bytes.fill(0, bytes.length - 100) })
  expect((await run(to, 'import', 's3://bucket/work')).stderr).toContain(`${pack} beside it is damaged`)
  await ask(`/${pack}`, { method: 'DELETE' })
  await ok(from, 'export', 's3://bucket/work')
  await ok(to, 'import', 's3://bucket/work')
})

test('a large artifact goes in parts, through a lost connection and a flipped bit, and goes on after a cut', async () => {
  const setup = `${REPOSITORY}; echo 'artifacts: s3://bucket/kept' > pawl.yaml`
  const [box, other] = [new Playground(setup), new Playground(setup)]
  const { relay, ask, keys } = await startS3(box, other)
  for (const each of [box, other]) each.ok('trust')
  box.inside(`${random(20, 'first')}; ${random(100, 'second')}`)

  const faults = [(bytes) => void bytes.fill(~bytes[5000], 5000, 5001), () => true]
  relay.reset(
    (bytes, way) =>
      way === 'up' && bytes.length > 10_000 && relay.up > (faults.length > 1 ? 2 : 22) * MiB && faults.shift()?.(bytes),
  )
  await ok(box, 'artifact', 'put', 'first')
  expect(faults).toEqual([])
  const blob = (await keys()).find((key) => !key.endsWith('.json'))
  expect((await ask(`/${blob}`, { method: 'HEAD' })).headers.get('etag')).toMatch(/-3"$/)

  relay.reset(() => relay.up > 80 * MiB)
  expect((await run(box, 'artifact', 'put', 'second')).status).toBe(1)
  relay.reset()
  expect(await ok(box, 'artifact', 'ls', '--json')).toMatchObject([{ name: 'first', step: 1 }])
  await ok(box, 'artifact', 'put', 'second')
  expect(relay.up).toBeLessThan(70 * MiB)

  let cuts = 1
  relay.reset(() => relay.down > 50 * MiB && cuts-- > 0)
  for (const name of ['first', 'second']) await ok(other, 'artifact', 'get', name, '--to', name)
  expect(cuts).toBeLessThan(1)
  expect(other.inside('cksum first second')).toBe(box.inside('cksum first second'))
  await ok(other, 'artifact', 'rm', 'second')
  expect(await keys()).toHaveLength(2)
})

test('a listing of several pages is whole, and wrong settings are named', async () => {
  const box = new Playground(`${REPOSITORY}; echo 'artifacts: s3://bucket' > pawl.yaml; : > empty`)
  const { ask } = await startS3(box)
  box.ok('trust')
  await ok(box, 'artifact', 'put', 'empty', '--name', 'zz')
  const label = await (await ask('/zz/1.json')).json()
  for (let at = 0; at < 1100; at += 20) {
    const names = Array.from({ length: 20 }, (_, index) => `n${at + index}`)
    await Promise.all(
      names.map((name) => ask(`/${name}/1.json`, { method: 'PUT', body: JSON.stringify({ ...label, name }) })),
    )
  }
  expect(await ok(box, 'artifact', 'ls', '--json')).toHaveLength(1101)
  expect(await ok(box, 'run', 'pawl', 'artifact', 'get', 'zz')).toBe('')

  const { AWS_ACCESS_KEY_ID: id, AWS_SECRET_ACCESS_KEY: secret } = box.env
  const refusal = async (url) => (await run(box, 'export', url)).stderr
  expect(await refusal('s3://absent/x')).toContain('NoSuchBucket')
  expect(await refusal('s3://bucket/../x')).toContain('is no place in S3')
  box.env.AWS_SECRET_ACCESS_KEY = 'wrong'
  expect(await refusal('s3://bucket/x')).toContain('SignatureDoesNotMatch')
  delete box.env.AWS_ACCESS_KEY_ID
  expect(await refusal('s3://bucket/x')).toContain('there are no credentials')
  box.host(
    `mkdir ~/.aws; printf '[other]\\nregion=x\\n[work]\\r\\naws_access_key_id = ${id}\\r\\naws_secret_access_key=${secret}' > ~/.aws/credentials`,
  )
  box.env.AWS_PROFILE = 'work'
  await ok(box, 'export', 's3://bucket/x')
})
