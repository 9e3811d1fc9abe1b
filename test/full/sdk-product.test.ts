// What a product does through the SDK, as a client of `pawl serve`.
import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { connected, gather, served } from '../support/sdk.ts'

const kinds = async (workspace) => (await workspace.log()).map(({ kind }) => kind)
const codeOf = (call) =>
  call.then(
    () => 'no error',
    ({ code }) => code,
  )

test('checks, tasks, notes, side effects and the briefing need no CLI', async () => {
  const pawl = await (await served(new Playground())).as('--role', 'admin')
  const ws = await pawl.workspaces.create({ policy: { checks: { built: 'grep -q yes built' } } })
  expect(await ws.exec('echo "$WORD" | tr a-z A-Z; exit 3', { env: { WORD: '$(a)' } })).toMatchObject({
    exitCode: 3,
    stdout: '$(A)\n',
  })
  expect(await codeOf(ws.exec('a b', { agent: 'claude' }))).toBe('invalid')

  await ws.tasks.add({ id: 'build', title: 'Build it', check: 'built' })
  expect(await ws.tasks.claim({ owner: 'bot' })).toMatchObject({ id: 'build', owner: 'bot' })
  expect(await ws.tasks.claim({ owner: 'rival' })).toBeUndefined()
  expect(await codeOf(ws.tasks.end('build', 'done', { owner: 'bot' }))).toBe('check-failed')
  await ws.files.write('built', 'yes')
  expect(await ws.checks.run('built')).toMatchObject({ exitCode: 0, check: 'built' })
  expect(await ws.tasks.end('build', 'done', { owner: 'bot' })).toMatchObject({ status: 'done' })
  await ws.files.write('built', 'yes, again')
  expect(await ws.checks.list()).toContainEqual(expect.objectContaining({ name: 'built', status: 'stale' }))

  await ws.notes.write('memory/web.md', 'Found on the web', { source: 'ingested' })
  expect(await ws.notes.list()).toMatchObject([{ status: 'withheld' }])
  expect((await ws.briefing()).text).not.toContain('Found on the web')
  await ws.notes.accept()
  expect((await ws.briefing()).text).toContain('Found on the web')

  const send = 'echo x >> sent; echo mailed'
  expect(await ws.once('mail', send)).toMatchObject({ replayed: false, exitCode: 0, stdout: 'mailed\n' })
  expect(await ws.once('mail', send)).toMatchObject({ replayed: true, exitCode: 0, stdout: 'mailed\n' })
  const controller = new AbortController()
  const cutOff = ws.once('pay', 'echo paying; sleep 600', {
    signal: controller.signal,
    onStdout: () => controller.abort(),
  })
  expect(await codeOf(cutOff)).toBe('aborted')
  await expect(ws.once('pay', send)).rejects.toMatchObject({
    code: 'unsettled',
    hint: expect.stringContaining('workspace.ledger.settle("pay", "done")'),
  })
  expect(await ws.once('pay', send, { probe: 'test "$PAWL_IDEMPOTENCY_KEY" = pay' })).toMatchObject({ replayed: true })
  expect(await ws.files.read('sent')).toBe('x\n')
  expect((await ws.ledger.list()).map(({ status }) => status)).toEqual(['done', 'done'])
})

test('a read is a step only if a rule is in its way, and a batch is written whole or not at all', async () => {
  const box = new Playground()
  const pawl = await connected(box)
  const policy = { files: { 'lib/beta': 'ask', frozen: 'read-only' } }
  const ws = await pawl.workspaces.create({ project: box.project, policy })
  const { files } = ws
  expect(await Promise.all([files.read('lib/alpha'), files.exists('lib'), files.exists('none')])).toEqual([
    'alpha\n',
    true,
    false,
  ])
  expect(await files.list('lib')).toHaveLength(2)
  expect(await ws.log()).toEqual([])
  expect(await ws.processes()).toEqual([])

  expect(await codeOf(files.read('lib/beta'))).toBe('forbidden')
  expect((await ws.show(1)).effects).toContainEqual(expect.objectContaining({ path: 'lib/beta', outcome: 'denied' }))
  const questions = gather(pawl.questions.watch({ project: box.project }))
  await expect.poll(() => questions.seen.length).toBeGreaterThan(0)
  const reading = files.read('lib/beta')
  await expect.poll(() => questions.seen.at(-1)).toHaveLength(1)
  await pawl.questions.answer(questions.seen.at(-1)[0].id, 'once')
  expect(await reading).toBe('beta\n')
  expect(await kinds(ws)).toEqual(['file', 'file'])

  await ws.exec('ln -s lib link')
  const batch = [
    { path: 'lib/alpha', content: 'é\0\n' },
    { path: "new/deep/$(it's)", content: Buffer.from([0xff]), mode: 0o755 },
  ]
  const refused = {
    frozen: 'forbidden',
    'lib/beta': 'forbidden',
    '../out': 'invalid',
    'link/x': 'invalid',
    link: 'invalid',
    './lib/alpha': 'invalid',
    lib: 'refused',
    'lib/alpha/x': 'refused',
    new: 'refused',
  }
  for (const [path, code] of Object.entries(refused))
    expect(await codeOf(files.writeMany([...batch, { path, content: '' }])), path).toBe(code)
  const many = Array.from({ length: 1001 }, (_, at) => ({ path: `many/${at}`, content: `${at}` }))
  await expect(files.writeMany(many)).rejects.toThrow('at most 1000 files')
  expect((await ws.changes()).map(({ path }) => path)).toEqual(['link'])

  const { step } = await files.writeMany([...batch, ...many.slice(3)])
  expect(step).toMatchObject({ step: 4, kind: 'file' })
  expect((await ws.exec('cat lib/alpha many/7; stat -c " %a %s" new/deep/*; ls many | wc -l')).stdout).toBe(
    'é\0\n7 755 1\n998\n',
  )
  expect((await files.writeMany(batch)).step).toBeUndefined()
  await ws.undo(4)
  expect([await files.read('lib/alpha'), await files.exists('many')]).toEqual(['alpha\n', false])
})

test('a batch cannot replace a file for which the workspace sees a substitute', async () => {
  const box = new Playground(`${REPOSITORY}; echo KEY=1 > .env.unignored; : > .gitignore`)
  const { files } = await (await connected(box)).workspaces.create({ project: box.project })
  const path = '.git/info/exclude'
  const content = await files.read(path)
  expect(content).toContain('/.env.unignored')
  expect(await codeOf(files.write(path, content))).toBe('forbidden')
  expect(await codeOf(files.writeMany([{ path, content }]))).toBe('forbidden')
})

test('a conflict is read and resolved line by line', async () => {
  const box = new Playground()
  const ws = await (await connected(box)).workspaces.create({ project: box.project })
  await ws.files.write('lib/alpha', 'mine\n')
  box.host('echo theirs > lib/alpha')
  expect(await ws.conflicts.list()).toEqual([{ path: 'lib/alpha', kind: 'host' }])
  const conflict = await ws.conflicts.get('lib/alpha')
  expect(conflict.clashes).toMatchObject([{ workspace: 'mine\n', host: 'theirs\n' }])
  await ws.conflicts.resolve(conflict, ['both'])
  expect([await ws.files.read('lib/alpha'), (await ws.preflight()).conflicts]).toEqual(['theirs\nmine\n', []])
})

test("a service's output is tailed by its name, while it runs and after it has stopped", async () => {
  const box = new Playground()
  const pawl = await connected(box)
  const services = {
    web: 'seq 200000; until [ -e go ]; do sleep 0.05; done; echo later >&2; sleep 600',
    mute: 'sleep 600',
  }
  const ws = await pawl.workspaces.create({ project: box.project, name: 'app', policy: { services }, start: false })
  const tail = async (name, options) => {
    let text = ''
    for await (const piece of ws.services.tail(name, options)) text += piece
    return text
  }
  await expect(tail('web')).rejects.toThrow('has not started yet')
  await expect(tail('wbe')).rejects.toMatchObject({ code: 'not-found', hint: 'name one of web, mute' })
  await ws.resume()
  await expect.poll(() => tail('web', { lines: 2 })).toBe('199999\n200000\n')
  expect(await tail('mute')).toBe('')

  const controller = new AbortController()
  const [followed, aborted] = [{}, { signal: controller.signal }].map((options) =>
    gather(ws.services.tail('web', { lines: 1, follow: true, ...options })),
  )
  await expect.poll(() => [followed.seen, aborted.seen]).toEqual([['200000\n'], ['200000\n']])
  controller.abort()
  expect(await aborted.ended).toMatchObject({ code: 'aborted' })
  await ws.files.write('go', '')
  await expect.poll(() => followed.seen.join('')).toBe('200000\nlater\n')
  await ws.stop()
  expect(await followed.ended).toBeUndefined()
  expect(box.ok('tail', 'web', '-n', '2', '-w', 'app')).toBe('200000\nlater\n')
  expect(await ws.status()).toMatchObject({ state: 'stopped' })
})

test('a workspace whose setup fails is not kept, so its name is free and its output can be read', async () => {
  const box = new Playground()
  const server = await served(box)
  box.ok('tenant', 'create', 'acme', '--max-workspaces', '3')
  const { workspaces } = await server.as('--tenant', 'acme')
  const policy = { setup: ['seq 100; test -e /no/such || exit 7'] }
  const error = await workspaces.create({ name: 'app', policy }).catch((failure) => failure)
  expect(error).toMatchObject({ code: 'setup-failed', message: expect.stringMatching(/exited with 7\n.* {2}100$/s) })
  expect(await workspaces.list()).toEqual([])
  const app = await workspaces.create({ name: 'app', policy: { setup: 'echo fine > made' } })
  expect(await app.files.read('made')).toBe('fine\n')
  const [, removed, step] = /evidence\("(app@\d+)"\)\)\.output\((\d+)\)/.exec(error.hint)
  expect(String(await (await workspaces.evidence(removed)).output(step))).toMatch(/^1\n2\n.*100\n$/s)
  expect(await codeOf(app.fork({ count: 2, policy }))).toBe('setup-failed')
  expect((await workspaces.list()).map(({ name }) => name)).toEqual(['app'])

  box.host(`echo 'setup: [echo broken; exit 3]' > pawl.yaml; pawl trust`)
  const printed = box.host('! pawl create job 2>&1')
  expect(box.host(/`(pawl show .*?)`/.exec(printed)[1])).toBe('broken\n')
  box.ok('create', 'job', '--no-setup')
})
