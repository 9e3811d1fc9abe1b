// What earlier builds stored, from scripts/make-fixture.js. Every later one must open all of it.
import { createHmac } from 'node:crypto'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { PawlSaver } from '../dist/langgraph.js'
import { openState } from '../dist/state.js'
import { editCatalog } from './support/catalog.ts'
import { BASICS, enter, HISTORIES, unpacked } from './support/fixtures.ts'
import { served } from './support/sdk.ts'

test.for(BASICS)('the store and the export in %s open whole, and can be worked on', async (name) => {
  const box = enter(unpacked(name, 'old'), 'old')
  box.ok('fsck')
  const pending = ['added c', 'added large', 'added link', 'modified a']
  expect(box.pending()).toEqual(pending)
  expect(box.kinds()).toEqual(expect.arrayContaining(['run', 'undo', 'merge', 'commit']))
  expect([box.ok('show', '1', '--output'), box.ok('show', '-w', 'gone', '--output')]).toEqual([
    'printed\n',
    'last words\n',
  ])
  expect(box.json('report', 'pawl/default')).toMatchObject({
    checks: [{ name: 'unit', status: 'fresh', output: 'one\n' }],
    approvals: [{ status: 'holds', comment: 'Fine.' }],
    problems: [],
  })
  expect([box.ok('once', 'mail', '--', 'false'), box.ok('artifact', 'get', 'a')]).toEqual(['mailed\n', 'one\n'])
  expect(box.json('rule', 'explain', '--host', 'example.invalid:443').rule).toBe('deny')
  const headers = { authorization: `Bearer ${box.host('cat ../token').trim()}` }
  expect(await (await fetch(`${(await served(box)).url}/v1/identity`, { headers })).json()).toMatchObject({
    actor: 'old#1',
  })

  box.ok('import', '../work.pawl', '--as', 'imported')
  expect(box.pending('-w', 'imported')).toEqual(pending)
  expect(box.inside('cat c', '-w', 'side')).toBe('side\n')
  box.ok('restore', 'first')
  box.ok('apply')
  expect(box.host('cat link b; wc -l < large; test ! -e c')).toBe('one\nbeta\n60000\n')
  box.ok('gc')
  box.ok('fsck')
})

test('the ledgers of format 5 become one for each project, in which no effect is free to run again', () => {
  const box = unpacked('format-5.tar.gz', 'old')
  // `default` and `side` are one family. `side` becomes a second one, and `gone` a third, which can come back.
  const [first, second, third] = [
    "(SELECT id FROM workspaces WHERE name = 'default')",
    "(SELECT id FROM workspaces WHERE name = 'side')",
    "(SELECT id FROM removed WHERE name = 'gone')",
  ]
  const entry = (family, key, status, value = null) =>
    `INSERT INTO ledger SELECT ${family}, '${key}', '${status}', json_set(body, '$.workspaceId', ${family}),
      json_object('value', ${value}) FROM ledger WHERE key = 'mail' LIMIT 1;`
  editCatalog(
    box,
    `UPDATE workspaces SET settings = json_remove(settings, '$.family') WHERE name = 'side';
    UPDATE removed SET body = json_set(body, '$.files.family', id);
    ${entry(first, 'a', 'failed')} ${entry(second, 'a', 'done', 1)} ${entry(third, 'a', 'unsettled')}
    ${entry(first, 'b', 'unsettled')} ${entry(second, 'b', 'failed')} ${entry(third, 'c', 'done', 3)}
    ${entry(second, 'd', 'failed')} ${entry(second, 'mail', 'failed')}
    UPDATE workspaces SET settings = '{' WHERE name = 'side'`,
  )
  // The migration comes before the repair, so it must get past settings that are illegible.
  expect(box.fails(1, 'ls')).toContain('pawl fsck --repair')
  editCatalog(box, "UPDATE removed SET body = json_remove(body, '$.files')")
  box.ok('fsck', '--repair')
  enter(box, 'old')
  expect(box.json('once', '--list').map(({ key, status }) => `${key} ${status}`)).toEqual([
    'mail done',
    'a done',
    'b unsettled',
    'c done',
    'd failed',
  ])
  expect(['mail', 'a', 'c'].map((key) => box.ok('once', key, '--', 'false'))).toEqual(['mailed\n', '1\n', '3\n'])
})

test.for([
  ["UPDATE events SET body = replace(body, 'Fine.', 'Good.')", 'it was changed'],
  [
    `DELETE FROM events WHERE seq > 1;
    UPDATE heads SET seq = 1, hash = (SELECT hash FROM events WHERE workspace = heads.workspace)`,
    "the head's signature does not hold",
  ],
])('the migration does not vouch for a log that was tampered with: %#', ([sql, problem]) => {
  const box = unpacked('format-5.tar.gz', 'old')
  editCatalog(box, sql)
  expect(box.pawl('fsck').stdout).toContain(problem)
})

test.for([6, 7])('a store of an unreleased build that called its format %i is refused', (format) => {
  const box = unpacked('format-5.tar.gz', 'old')
  editCatalog(box, `PRAGMA user_version = ${format}`)
  expect(box.fails(1, 'ls')).toContain(`has format ${format} of a build that was never released`)
})

test.for(BASICS)('the .agent directory in %s opens whole', async (name) => {
  const directory = join(unpacked(name, 'old').project, '.agent')
  const state = openState({ directory })
  const again = () => 'again'
  expect([
    await state.step('count', again),
    await state.once('invite', again),
    await state.store.get('colour'),
  ]).toEqual([7, 'sent', 'green'])
  expect(await state.tasks.list()).toMatchObject([{ id: 'port', title: 'Port it' }])
  expect(JSON.stringify(await state.notes.memory())).toContain('Use make.')
  const saver = new PawlSaver({ directory: join(directory, '.local/langgraph') })
  expect(await saver.getTuple({ configurable: { thread_id: 'chat' } })).toMatchObject({
    checkpoint: { id: 'first', channel_values: { text: 'x'.repeat(3000) } },
    pendingWrites: [['task', 'text', 'y']],
  })
})

test.for(HISTORIES)('the session, the setup, the triggers and the saved machine in %s outlast a collection', (name) => {
  const box = enter(unpacked(name, 'features'), 'features')
  const sound = { problems: [], notices: [] }
  expect(box.json('fsck')).toMatchObject(sound)
  expect(box.json('gc').expired).toBe(0)
  expect(box.json('fsck')).toMatchObject(sound)

  const { step, session } = box.json('log', '-w', 'main').find((each) => each.session)
  expect(session).toMatch(/^helper-/)
  expect(box.ok('show', '-w', 'main', String(step), '--output')).toBe('said\n')
  // The setup appends a line each time that it runs.
  expect(box.inside('cat built help', '-w', 'main')).toBe('ran\nhelped\n')

  expect(box.json('trigger', 'ls', '-w', 'timed')).toMatchObject([{ cron: '0 0 29 2 *', command: ['echo', 'leap'] }])
  const [{ url }] = box.json('trigger', 'ls', '-w', 'main')
  const { secret } = JSON.parse(box.host('cat ../webhook.json'))
  const header = `x-hub-signature-256: sha256=${createHmac('sha256', secret).update('hello').digest('hex')}`
  const answer = box.host(`curl -sS --cacert "$PAWL_HOME/previews-ca.pem" -H '${header}' -d hello '${url}'`)
  expect(box.json('show', '-w', 'main', String(JSON.parse(answer).step)).trigger).toBe('webhook')

  enter(box, 'machine')
  expect(box.json('show', '-w', 'main', 'warm').memory).toMatchObject({ accelerator: 'tcg' })
  expect(box.ok('diff', '-w', 'main')).toContain('+guest')
})

test("a symlink's provenance from format 5 is found under the hash of its target", () => {
  const box = unpacked('format-5.tar.gz', 'old')
  const body = JSON.stringify({ by: 'agent', sessions: [], acceptedBy: 'old' })
  editCatalog(box, `INSERT INTO provenance SELECT root, 'link /tmp/target', '${body}' FROM projects`)
  enter(box, 'old')
  box.inside('mkdir -p .agent/memory; ln -s /tmp/target .agent/memory/link.md')
  expect(box.json('memory', 'ls', '--all')).toContainEqual(
    expect.objectContaining({ path: '.agent/memory/link.md', status: 'served' }),
  )
})
