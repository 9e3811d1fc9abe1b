import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { Store } from '../store/store.ts'
import { sha256 } from '../tree/content.ts'
import { Chain } from './chain.ts'

function logOfSix() {
  const home = mkdtempSync(join(tmpdir(), 'pawl-test-'))
  const store = new Store(home)
  onTestFinished(() => {
    store.close()
    rmSync(home, { recursive: true })
  })
  const add = (step, workspace = 1) =>
    new Chain(store, workspace, `uuid-${workspace}`).append([[step, { type: 'named', name: `n${step}` }]])
  for (let step = 1; step <= 6; step++) add(step)
  const run = (sql) => sql.split(';').map((each) => store.catalog.run(each))
  /** Recomputes the hashes, which is all that a tamperer can do without the key. */
  const coverUp = () => {
    let hash = ''
    for (const [at, row] of store.catalog.all('SELECT * FROM events WHERE workspace = 1 ORDER BY seq').entries()) {
      hash = sha256(`${hash} ${at + 1} ${row.step} ${row.type} ${row.body}`)
      store.catalog.run('UPDATE events SET seq = ?, hash = ? WHERE workspace = 1 AND seq = ?', at + 1, hash, row.seq)
      store.catalog.run('UPDATE heads SET seq = ?, hash = ? WHERE workspace = 1', at + 1, hash)
    }
  }
  return { store, add, run, coverUp, problem: () => new Chain(store, 1).verify().problem }
}

const TAMPERINGS = {
  changed: ["UPDATE events SET body = replace(body, 'n3', 'xx')", /event 3, in step 3: it was changed/],
  'moved to another step': ['UPDATE events SET step = 9 WHERE seq = 3', /event 3, .*changed/],
  removed: ['DELETE FROM events WHERE seq = 3', /event 3, .*it was removed/],
  'removed first': ['DELETE FROM events WHERE seq = 1', /event 1, .*it was removed/],
  'removed last': ['DELETE FROM events WHERE seq > 4', /end of the log is missing: event 5/],
  swapped: [
    'UPDATE events SET seq = -seq WHERE seq IN (3, 5); UPDATE events SET seq = 8 + seq WHERE seq < 0',
    /event 3, .*reordered, and now stands at 5/,
  ],
  'swapped without its seal': [
    `UPDATE events SET step = 7 - step, body = '{"type":"named","name":"n' || (7 - step) || '"}' WHERE seq IN (3, 4)`,
    /event 3, .*reordered, and now stands at 4/,
  ],
  added: [
    'INSERT INTO events SELECT 1, 7, 7, type, body, hash, seal FROM events WHERE seq = 2',
    /event 7, .*it was (added|changed)/,
  ],
}

test.each(Object.entries(TAMPERINGS))('an event that is %s is named, whatever is done next', (_, [sql, named]) => {
  for (const isCoveredUp of [false, true]) {
    const { add, run, coverUp, problem } = logOfSix()
    expect(problem()).toBeUndefined()
    run(sql)
    if (isCoveredUp) coverUp()
    expect(problem()).toMatch(named)
    add(10)
    expect(problem()).toContain(/event \d+/.exec(named.source)[0])
  }
})

test("another workspace's log does not pass for this one's", () => {
  const { add, run, problem } = logOfSix()
  add(1, 2)
  run('DELETE FROM events WHERE workspace = 1; DELETE FROM heads WHERE workspace = 1')
  run('UPDATE events SET workspace = 1; UPDATE heads SET workspace = 1')
  expect(problem()).toMatch(/altered at event 1/)
})

test('a log cannot be cut back with the head of a fork that starts with the same events', () => {
  const { add, run, problem } = logOfSix()
  add(1, 2)
  run('DELETE FROM events WHERE seq > 1; DELETE FROM heads WHERE workspace = 1; UPDATE heads SET workspace = 1')
  expect(problem()).toMatch(/signature does not hold/)
})

test('a log that is copied to another store and id verifies there, for one who trusts its key', () => {
  const [from, to] = [logOfSix().store, logOfSix().store]
  for (const table of ['events', 'heads'])
    for (const row of from.catalog.all(`SELECT * FROM ${table}`)) {
      const values = Object.values({ ...row, workspace: 9 })
      to.catalog.run(`INSERT INTO ${table} VALUES (${values.map(() => '?')})`, ...values)
    }
  const [copy, origin] = [new Chain(to, 9), { globalId: 'uuid-1', key: from.key.publicKey }]
  expect(copy.verify(origin)).toEqual({ events: 6 })
  const untrusted = `the log was signed with another key, ${from.key.fingerprint}`
  for (const wrong of [undefined, { ...origin, globalId: 'uuid-2' }, { ...origin, key: to.key.publicKey }])
    expect(copy.verify(wrong).problem).toBe(untrusted)
  to.catalog.run("UPDATE events SET body = replace(body, 'n3', 'xx') WHERE workspace = 9")
  expect(copy.verify(origin).problem).toBeDefined()
})
