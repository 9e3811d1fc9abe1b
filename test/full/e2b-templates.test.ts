// Building templates with the real E2B SDK.
import { Sandbox, Template, waitForFile } from 'e2b'
import { expect, test } from 'vitest'
import { out, servingE2b } from '../support/e2b.ts'
import { Playground } from '../support/playground.ts'

test('a template is built from steps and from another template, and a failed build leaves the last good one', async () => {
  const box = new Playground(
    'mkdir -p app/lib; echo a > app/lib/a; echo h > app/.hidden; echo 1 > 1.txt; echo 2 > 2.txt',
  )
  const { token } = await servingE2b(box)
  const from = (base) => Template({ fileContextPath: box.project }).fromTemplate(base)
  const logs = []
  const first = from('base')
    .setWorkdir('/home/user/my work')
    .copy('app', 'app')
    .copy('*.txt', 'texts/')
    .copy('1.txt', '/home/user/bin/one', { mode: 0o750 })
    .setEnvs({ WORD: 'a "b" `c` $(d)', PATH: '/home/user/bin:$PATH' })
    .runCmd('echo "$WORD" > word; command -v one > found; echo built it')
    .setStartCmd(
      'rm -f /tmp/up; sleep 0.2; echo $RANDOM$RANDOM > /tmp/up; sleep 999',
      'test -s /tmp/up && pgrep -f "sleep 99[9]$"',
    )
  const built = await Template.build(first, 'first', { onBuildLogs: ({ message }) => logs.push(message) })
  expect(logs).toContain('built it')
  expect([await Template.exists('first'), await Template.exists('second')]).toEqual([true, false])
  const [one, two] = [await Sandbox.create('first'), await Sandbox.create(built.templateId)]
  expect(await out(one, 'cat /tmp/up')).not.toBe(await out(two, 'cat /tmp/up'))
  expect(await out(one, 'cd my*; cat app/lib/a app/.hidden texts/* word found; stat -c %a ~/bin/one')).toBe(
    'a\nh\n1\n2\na "b" `c` $(d)\n/home/user/bin/one\n750\n',
  )

  await Template.build(from('first').runCmd('echo good > v').setReadyCmd(waitForFile('/tmp/up')), 'second')
  await expect(Template.build(from('base').runCmd('echo broken; exit 3'), 'second')).rejects.toThrow(/3: broken/)
  await expect(Template.build(Template().fromPythonImage(), 'second')).rejects.toThrow('container images')
  await expect(Template.build(from('missing'), 'second')).rejects.toThrow('no template "missing"')
  await expect(Template.build(from('base'), 'base')).rejects.toThrow('names a template already')
  expect(await out(await Sandbox.create('second'), 'cat v bin/one')).toBe('good\n1\n')
  expect((await Sandbox.list().nextItems()).length).toBe(3)

  const apiKey = token('--own')
  await expect(Sandbox.create('first', { apiKey })).rejects.toThrow('no template "first"')
  expect(await Template.exists('first', { apiKey })).toBe(false)
})

test("a build's uploads count towards its tenant's disk space, and only the latest builds are remembered", async () => {
  const box = new Playground()
  const { url, token } = await servingE2b(box)
  box.ok('tenant', 'create', 'acme', '--disk', '10M')
  const headers = { 'x-api-key': token('--tenant', 'acme'), 'content-type': 'application/json' }
  const call = async (path, body) => {
    const answer = await fetch(url + path, { headers, ...(body && { method: 'POST', body: JSON.stringify(body) }) })
    return { http: answer.status, ...JSON.parse((await answer.text()) || '{}') }
  }
  const put = async (to) => (await fetch(to, { method: 'PUT', body: Buffer.alloc(6_000_000) })).text()
  const place = async (hash) => (await call(`/templates/big/files/${hash}`)).url
  await call('/v3/templates', { name: 'big' })
  const [first, second] = [await place('a'), await place('b')]
  expect(await put(first)).toBe('')
  expect(await put(first)).toContain('no build waits')
  expect(await put(second)).toContain('10 MiB')
  await call('/v3/templates', { name: 'big' })
  expect(await put(await place('a'))).toBe('')

  const statuses = []
  for (let count = 0; count < 10; count++) {
    const { buildID } = await call('/v3/templates', { name: `failing-${count}` })
    await call(`/v2/templates/failing-${count}/builds/${buildID}`, { fromTemplate: 'missing' })
    statuses.push(() => call(`/templates/failing-${count}/builds/${buildID}/status`))
    await expect.poll(statuses[count]).toMatchObject({ status: 'error' })
  }
  expect([(await statuses[0]()).http, (await statuses[1]()).http]).toEqual([404, 200])
})
