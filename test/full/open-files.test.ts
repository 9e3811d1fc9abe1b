// What happens to a process in the workspace when a verb replaces a file that it has open for writing.
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { sqlite } from '../support/databases.js'
import { describe, Playground, REPOSITORY } from '../support/playground.ts'

/** Keeps one connection to its database. Each request adds its path as a row, and is answered with all the rows. */
const server = (journal) => `import http.server, sqlite3
db = sqlite3.connect('app.db', isolation_level=None)
db.executescript('pragma journal_mode = ${journal}; create table if not exists t(v)')
class Handler(http.server.BaseHTTPRequestHandler):
  def do_GET(self):
    db.execute('insert into t values(?)', [self.path[1:]])
    self.send_response(200); self.end_headers()
    self.wfile.write(db.execute('select group_concat(v) from t').fetchone()[0].encode())
http.server.HTTPServer(('127.0.0.1', 3000), Handler).serve_forever()`

function withServices(files, services) {
  const box = new Playground(`${REPOSITORY}; echo log > app.log`)
  for (const [name, text] of Object.entries(files)) writeFileSync(join(box.project, name), text)
  writeFileSync(join(box.project, 'pawl.yaml'), JSON.stringify({ services }))
  box.ok('trust')
  return box
}

const running = (box) => [...new Set(box.json('ps').map(({ step }) => step))]

test.each(['wal', 'delete'])(
  'restore stops a SQLite service (%s) and starts it again, and leaves another alone',
  (journal) => {
    const services = { db: { run: '/usr/bin/python3 server.py', port: 3000 }, other: 'sleep 600' }
    const box = withServices({ 'server.py': server(journal) }, services)
    const add = (row) => box.inside(`curl -s localhost:3000/${row}`)
    add('first')
    box.ok('checkpoint', 'one')
    expect(add('second')).toBe('first,second')
    const [db, other] = running(box)

    const { stderr } = box.pawl('restore', 'one')
    expect(stderr).toContain('stopped the service db while its files were replaced')
    expect(running(box)).toEqual([other, expect.toSatisfy((step) => step > db)])
    expect(add('third')).toBe('first,third')
    box.ok('stop')
    expect(box.inside(`sqlite3 app.db 'pragma integrity_check' 'select group_concat(v) from t'`, '--no-setup')).toBe(
      'ok\nfirst,third\n',
    )
  },
)

test('a database under write load is whole after a restore', async () => {
  const { load, check } = sqlite('wal')
  // The load makes its tables, so it runs only on the first start.
  const box = withServices({ 'load.sh': load }, { bank: 'if test -e bank.db; then sleep 600; else sh load.sh; fi' })
  box.inside('true')
  await expect.poll(() => box.ok('show', '1', '--output')).toContain('up')
  box.ok('checkpoint', 'loaded')
  box.inside('size=$(cat bank.db* | cksum); while [ "$size" = "$(cat bank.db* | cksum)" ]; do :; done')
  box.ok('restore', 'loaded')
  expect(box.inside(check)).toMatch(/^ok\n\d+\n$/)
})

test.each([
  ['discard', () => ['discard', 'app.log']],
  ['sync', (box) => box.host('sed -i 1iheading app.log') || ['sync']],
  ['merge', (box) => box.inside('sed -i 1iheading app.log', '-w', 'side', '--no-setup') || ['merge', 'side']],
  ['undo', () => ['undo', '1']],
])('after %s, a service writes to the file that the workspace has', (verb, prepare) => {
  const box = withServices({}, { logger: 'exec 3>> app.log; touch /dev/shm/$$; sleep 600' })
  const untilOpen = (times) => `until [ "$(ls /dev/shm | wc -l)" = ${times} ]; do sleep 0.02; done`
  if (verb === 'undo' || verb === 'discard') box.inside('echo more >> app.log', '--no-setup')
  box.inside(untilOpen(1))
  box.ok('fork', 'side')
  box.ok(...prepare(box))
  expect(running(box)).toHaveLength(1)
  expect(box.inside(`${untilOpen(2)}; ls -l /proc/*/fd/3 2> /dev/null | grep -o 'app.log.*' | sort -u`)).toBe(
    'app.log\n',
  )
})

test('any other process is named, with the command that ends it', async () => {
  const box = new Playground()
  box.ok('create', 'job')
  await box.pausedStep('exec 3>> lib/alpha; echo more >&3', ':', '-w', 'job')
  const { status, stderr } = box.pawl('restore', '-w', 'job', '0')
  expect([status, stderr]).toEqual([
    0,
    expect.stringMatching(/sh \(process \d+\) of step 1 still has the old lib\/alpha/),
  ])
  box.host(/`(pawl kill .*)`/.exec(stderr)[1])
  expect([box.json('ps', '-w', 'job'), box.inside('cat lib/alpha', '-w', 'job')]).toEqual([[], 'alpha\n'])
})

test('renaming a directory belongs wholly to its step, although another step has a file in it open', async () => {
  const box = new Playground()
  box.inside('mkdir d; echo a > d/log; echo b > d/other')
  const holder = await box.pausedStep('exec 3>> d/log')
  box.inside('mv d e')
  box.ok('undo', '3')
  expect(box.inside('find d e -type f 2> /dev/null | sort')).toBe('d/log\nd/other\n')
  await holder.finish()
})

test('what a service writes to a file while its directory is renamed stays its own change', () => {
  const box = withServices({}, { web: 'exec 3>> lib/alpha; while :; do echo x >&3; sleep .02; done' })
  const untilGrown = (file) => `size=$(wc -c < ${file}); while [ $size = $(wc -c < ${file}) ]; do sleep .02; done`
  box.inside(untilGrown('lib/alpha'))
  box.inside(`${untilGrown('lib/alpha')}; mv lib moved`)
  const { step, changes } = box.json('log').findLast(({ kind }) => kind === 'run')
  expect(describe(changes)).toEqual(['renamed lib/alpha moved/alpha', 'renamed lib/beta moved/beta'])
  box.ok('undo', String(step))
  expect(box.inside('find lib moved -type f 2> /dev/null | sort')).toBe('lib/alpha\nlib/beta\n')
})

test('a service is stopped when only closed files of its data directory are replaced', () => {
  const box = withServices({}, { db: 'exec 3>> data/LOCK; touch /dev/shm/open; sleep 600', other: 'sleep 600' })
  box.inside('mkdir data; touch data/LOCK data/CURRENT; echo old > data/table', '--no-setup')
  box.inside('until test -e /dev/shm/open; do sleep 0.02; done; echo new > data/table')
  const { stderr } = box.pawl('undo')
  expect(stderr).toContain('stopped the service db while its files were replaced')
  expect(stderr).not.toContain('service other')
  expect(box.inside('cat data/table')).toBe('old\n')
})
