// What happens to a process in the workspace when a verb replaces a file that it has open for writing.
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { sqlite } from '../support/databases.js'
import { Playground, REPOSITORY } from '../support/playground.ts'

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
