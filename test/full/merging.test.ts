import { expect, test } from 'vitest'
import { describe, Playground, REPOSITORY } from '../support/playground.ts'

/** Leaves the log and its index behind, as a program does that is still running or was killed. */
const intoLog = (path, number) =>
  `sqlite3 ${path} '.dbconfig no_ckpt_on_close on' 'insert into t values(${number})' > /dev/null`
const create = (path) =>
  `sqlite3 ${path} 'pragma journal_mode = wal; create table t(n); insert into t values(1)' > /dev/null`
const rows = (path) => `sqlite3 ${path} 'pragma integrity_check; select group_concat(n) from t'`

test('a step that only read a database changed nothing, although it emptied the log', () => {
  const box = new Playground(`${REPOSITORY}; ${create('app.db')}; ${intoLog('app.db', 2)}`)
  box.ok('create', 'w')
  expect(box.inside(`${rows('app.db')}; ls app.db*`, '-w', 'w')).toBe('ok\n1,2\napp.db\n')
  expect(describe(box.json('log', '-w', 'w').at(-1).changes)).toEqual([])
  expect(box.pending('-w', 'w')).toEqual([])
  expect(box.ok('diff', '-w', 'w')).toBe('')
  expect(box.json('ls').find(({ name }) => name === 'w').pending).toBe(0)
  box.ok('fork', '-w', 'w', 'spare')
  box.ok('rm', 'spare')

  box.host(intoLog('app.db', 3))
  const files = box.host('cksum app.db*')
  box.inside('echo new > lib/alpha', '-w', 'w')
  box.ok('apply', '-w', 'w')
  expect(box.host('cksum app.db*')).toBe(files)
  box.ok('sync', '-w', 'w')
  expect(box.inside(rows('app.db'), '-w', 'w')).toBe('ok\n1,2,3\n')
})

test('writes to a database on both sides conflict, and naming one of its files takes them all', () => {
  const box = new Playground(`${REPOSITORY}; ${create('app.db')}`)
  box.inside(intoLog('app.db', 2))
  box.host("sqlite3 app.db 'insert into t values(3)'")
  expect(box.fails(1, 'apply')).toContain('app.db (together with app.db-wal, app.db-shm)')
  box.ok('apply', '--force', 'app.db')
  expect(box.host(rows('app.db'))).toBe('ok\n1,2\n')

  box.inside(`sqlite3 app.db 'insert into t values(4)'; ${intoLog('app.db', 5)}`)
  box.ok('discard', 'app.db-wal')
  expect(box.pending()).toEqual([])
  expect(box.inside(rows('app.db'))).toBe('ok\n1,2\n')
})

test("outside the project, a database that was only read goes on following the host, and a write sees the host's log", () => {
  const box = new Playground(`${REPOSITORY}; ${create('~/app.db')}; ${intoLog('~/app.db', 2)}`).showing('~')
  expect(box.inside(rows('~/app.db'))).toBe('ok\n1,2\n')
  expect(box.pending()).toEqual([])
  box.host("sqlite3 ~/app.db 'insert into t values(3)'")
  expect(box.inside(rows('~/app.db'))).toBe('ok\n1,2,3\n')

  box.inside("sqlite3 ~/app.db 'insert into t values(4)'")
  box.host(intoLog('~/app.db', 5))
  expect(box.fails(1, 'apply', `${box.env.HOME}/app.db`)).toContain('also changed')
  expect(box.host(rows('~/app.db'))).toBe('ok\n1,2,3,5\n')
})

test('a data directory that both sides wrote to is one conflict, and following the host leaves it whole', () => {
  const box = new Playground(`${REPOSITORY}; echo pg >> .gitignore; mkdir -p pg/global pg/base
    for file in PG_VERSION global/pg_control base/1 base/2; do echo old > pg/$file; done; seq 9 > pg/postgresql.conf`)
  const data = 'cat pg/base/* pg/global/pg_control | xargs'
  box.inside('echo inside | tee pg/base/1 pg/global/pg_control')
  box.host('echo port >> pg/postgresql.conf')
  expect(box.inside('tail -1 pg/postgresql.conf')).toBe('port\n')
  box.host('echo host > pg/base/2')
  expect(box.inside(data)).toBe('inside old inside\n')
  for (const verb of ['sync', 'apply']) expect(box.fails(1, verb)).toContain(`cannot ${verb}: pg was`)
  box.host('mv pg moved')
  expect(box.fails(1, 'apply')).toContain('cannot apply: pg was')
  box.host('mv moved pg')
  for (const verb of ['apply', 'discard']) expect(box.fails(1, verb, 'pg/base/1')).toContain('name pg in its place')
  box.ok('apply', '--force', 'pg')
  expect(box.host(data)).toBe('inside old inside\n')
})

test.for(['true', 'mv b d'])(
  "discard takes the host's version of a file about which two merge bases disagree: %s",
  (onHost) => {
    const box = new Playground()
    for (const name of ['a', 'b']) {
      box.ok('create', name)
      box.inside(`mv numbers ${name}`, '-w', name)
    }
    box.ok('fork', '-w', 'a', 'c')
    box.ok('merge', '-w', 'c', 'b', '--ours')
    box.ok('apply', '-w', 'a')
    box.ok('apply', '-w', 'b', '--force')
    const files = box.host(`${onHost}; ls; cat [bd]`)
    expect(box.fails(1, 'discard', '-w', 'c', 'b')).toContain('two merge bases disagree')
    for (const verb of ['discard', 'undo', 'discard']) box.ok(verb, '-w', 'c')
    expect(box.pending('-w', 'c')).toEqual([])
    expect(box.inside('ls; cat [bd]', '-w', 'c')).toBe(files)
    box.ok('apply', '-w', 'c', '--force')
    expect(box.host('ls; cat [bd]')).toBe(files)
    box.ok('sync', '-w', 'c')
    expect(box.pending('-w', 'c')).toEqual([])
  },
)

test('two edits of one line conflict, also where crossed merges gave the file two names', () => {
  const box = new Playground()
  for (const name of ['x', 'y']) {
    box.ok('create', name)
    box.inside(`mv numbers ${name}; sed -i 5s/.*/${name}/ ${name}`, '-w', name)
  }
  box.ok('fork', '-w', 'x', 'earlier')
  box.ok('merge', '-w', 'x', 'y', '--ours')
  box.ok('merge', '-w', 'y', 'earlier', '--ours')
  box.inside('mv y x', '-w', 'y')
  expect(box.pawl('merge', '-w', 'x', 'y').stderr).toContain('conflict')
  expect(box.inside('sed -n 5p x', '-w', 'x')).toBe('x\n')
})
