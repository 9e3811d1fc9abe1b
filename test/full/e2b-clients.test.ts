import { Sandbox } from 'e2b'
import { Sandbox as OldSandbox } from 'e2b-2.45'
import { expect, test } from 'vitest'
import { COUNTER, out, servingE2b } from '../support/e2b.ts'
import { Playground } from '../support/playground.ts'

test("version 2.45 of the SDK works with a token in the shape of E2B's keys", async () => {
  const box = new Playground()
  const { env } = await servingE2b(box)
  await expect(OldSandbox.create()).rejects.toThrow('Invalid API key format')
  const apiKey = box.host(`echo ${env.E2B_API_KEY} | pawl token e2b`).trim()
  expect(apiKey).toBe(`e2b_${Buffer.from(env.E2B_API_KEY).toString('hex')}`)
  expect(box.pawl('token', 'e2b').stderr).toContain('stdin holds no token')

  const sandbox = await OldSandbox.create({ apiKey, envs: { A: 'b' } })
  await sandbox.files.write('f', 'kept ')
  await sandbox.pause()
  expect(await out(await OldSandbox.connect(sandbox.sandboxId, { apiKey }), 'cat f; echo $A')).toBe('kept b\n')
  expect(await Sandbox.list().nextItems()).toMatchObject([{ sandboxId: sandbox.sandboxId }])
  for (const wrong of [`${apiKey}0`, `e2b_${'0'.repeat(40)}`])
    await expect(OldSandbox.create({ apiKey: wrong })).rejects.toMatchObject({ name: 'AuthenticationError' })
  expect(await sandbox.kill()).toBe(true)
})

test('a signed upload stores what was sent, or is refused', async () => {
  await servingE2b(new Playground())
  const sandbox = await Sandbox.create()
  const url = await sandbox.uploadUrl('sent')
  const post = async (body, headers = {}) => {
    const answer = await fetch(url, { method: 'POST', body, headers })
    return [answer.status, (await answer.json()).message]
  }
  const form = (...fields) => {
    const body = new FormData()
    for (const [name, value] of fields) body.append(name, value)
    return post(body)
  }
  const part = (header, content) =>
    post(Buffer.from(`--b\r\n${header}\r\n\r\n${content}\r\n--b--\r\n`, 'latin1'), {
      'content-type': 'multipart/form-data; boundary=b',
    })
  for (const value of ['', 'ü'.repeat(1_000_000), 'plain']) {
    expect(await form(['submit', 'Send'], ['file', value], ['after', 'x'.repeat(200_000)])).toEqual([200, undefined])
    expect((await sandbox.files.read('sent')) === value).toBe(true)
  }
  const field = 'content-disposition: form-data; name="file"'
  const refusals = {
    'no field named file': () => form(['data', 'lost']),
    'has no file': () => part('content-type: text/plain', 'lost'),
    'text in UTF-8': () => part(field, '\xff\xfe'),
    'transfer encoding base64': () => part(`${field}; filename="a"\r\ncontent-transfer-encoding: base64`, 'YQ=='),
    'encoding br': () => post('packed', { 'content-encoding': 'br' }),
    'must be under 16': () => form(['file', 'x'.repeat(2 ** 24 + 1)]),
    'several files': () => form(['file', 'plain'], ['file', new Blob(['second'])]),
  }
  for (const [words, attempt] of Object.entries(refusals)) {
    const [status, message] = await attempt()
    expect([status >= 400 && status < 500, message]).toEqual([true, expect.stringContaining(words)])
  }
  expect(await sandbox.files.read('sent')).toBe('plain')
  const late = await fetch(await sandbox.downloadUrl('sent', { useSignatureExpiration: -5 }))
  expect(await late.json()).toEqual({ code: 401, message: 'signature is already expired' })
  const unsigned = await fetch(url.replace(/&signature=[^&]*/, ''))
  expect(await unsigned.json()).toEqual({ code: 401, message: 'missing signature query parameter' })
})

test('a command, a watch and a visitor learn that their sandbox was killed', async () => {
  const { visit } = await servingE2b(new Playground())
  const sandbox = await Sandbox.create()
  const command = await sandbox.commands.run('sleep 1000', { background: true })
  const ends = []
  await sandbox.files.watchDir('.', () => {}, { onExit: (error) => ends.push(error) })
  await sandbox.kill()
  const killed = { name: 'TimeoutError', message: expect.stringContaining('killed or reached its end of life') }
  await expect(command.wait()).rejects.toMatchObject(killed)
  await expect.poll(() => ends).toMatchObject([killed])
  const { sandboxId } = sandbox
  expect(JSON.parse((await visit(sandbox.getHost(3000))).text)).toEqual({
    code: 502,
    message: 'The sandbox was not found',
    sandboxId,
    port: 3000,
  })
})

test("a command's timeout ends only its leader, so a server that it started goes on", async () => {
  const { greet } = await servingE2b(new Playground())
  const sandbox = await Sandbox.create()
  const timedOut = sandbox.commands.run(`${COUNTER} & wait`, { timeoutMs: 1000 })
  await expect(timedOut).rejects.toMatchObject({ name: 'TimeoutError' })
  await expect.poll(() => sandbox.commands.list()).toEqual([])
  expect([await greet(sandbox.getHost(3000)), await greet(sandbox.getHost(3000))]).toEqual(['hit 1', 'hit 2'])
})

test("a sandbox's user is `user`, and it sees nothing of the host's accounts, name or services", async () => {
  const box = new Playground()
  await servingE2b(box)
  const sandbox = await Sandbox.create()
  await sandbox.files.write('f', '')
  expect(await sandbox.files.getInfo('f')).toMatchObject({ owner: 'user', group: 'user' })
  const lines = async (command) => (await out(sandbox, command)).trim().split('\n')
  expect(await lines('whoami; id -gn; stat -c %U:%G f; echo ~user; ls /home; uname -n; cat /etc/hostname')).toEqual([
    ...['user', 'user', 'user:user', '/home/user', 'user', 'pawl', 'pawl'],
  ])
  expect(await lines('(getent passwd; getent group) | cut -d: -f1 | xargs')).toEqual([
    'user root nobody user root nogroup',
  ])
  const closed = 'passwd- group- shadow subuid subgid machine-id mailname fstab environment ssh systemd cron.d apt'
  expect(await out(sandbox, `cd /etc; for name in ${closed}; do test ! -e $name || echo $name; done`)).toBe('')
  const mounts = await out(sandbox, 'cat /proc/self/mountinfo /run/pawl/node')
  expect(mounts).not.toContain(box.root)
  if (!process.execPath.startsWith('/usr/')) expect(mounts).not.toContain(process.execPath)
  const trusted = 'import ssl; print(ssl.create_default_context().cert_store_stats()["x509"] > 50)'
  expect(await lines(`awk 'BEGIN { print 1 }'; python3 -c '${trusted}'; /run/pawl/bin/pawl --version`)).toEqual([
    ...['1', 'True', box.ok('--version').trim()],
  ])
})
