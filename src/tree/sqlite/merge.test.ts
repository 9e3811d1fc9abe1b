// Every database here is made, read and checked by real SQLite.
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { DatabaseSync } from '@photostructure/sqlite'
import { expect, test } from 'vitest'
import { MemoryBlobs, mergeFiles, treeFrom } from '../../../test/support/trees.ts'
import { listChanges } from '../changes.ts'
import { CHUNK_BYTES } from '../content.ts'
import { withoutReads } from './reads.ts'
import { unitKeys } from './unit.ts'

/** Runs `sql` on a copy of `files`. Gives the files as they were before the database was closed, and after. */
function run(files, sql) {
  const directory = mkdtempSync(join(tmpdir(), 'pawl-sqlite-'))
  const look = () =>
    Object.fromEntries(readdirSync(directory).map((name) => [name, readFileSync(join(directory, name), 'latin1')]))
  try {
    for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, name), text, 'latin1')
    const database = new DatabaseSync(join(directory, 'db'))
    database.exec(sql)
    const rows = database.prepare('select group_concat(n) as list from t').get().list
    const open = look()
    database.close()
    return { open, closed: look(), rows }
  } finally {
    rmSync(directory, { recursive: true })
  }
}

const filler = (rows) =>
  `create table filler as with recursive c(n) as (values(1) union all select n + 1 from c where n < ${rows}) select randomblob(1000) as b from c`
const TABLE = 'create table t(n); insert into t values(1)'
const AT_REST = run({}, `pragma journal_mode = wal; ${TABLE}; ${filler(100)}`).closed
const IN_USE = run(AT_REST, 'insert into t values(2)').open
const insert = (files, number) => run(files, `insert into t values(${number})`)
/** With so small a cache, a transaction writes to the files before it commits. */
const UNFINISHED = 'pragma cache_size = 5; begin; update filler set b = randomblob(1500)'

function changes(before, after, blobs = new MemoryBlobs()) {
  const [old, fresh] = [treeFrom(blobs, before), treeFrom(blobs, after)]
  return listChanges(old, withoutReads(blobs, old, fresh)).map(({ key }) => key)
}

test.each([
  ['at rest', AT_REST],
  ['with committed pages in its log', IN_USE],
  [
    'with a log that was reused',
    run(AT_REST, 'update filler set b = 1; pragma wal_checkpoint; insert into t values(2)').open,
  ],
  ['with an unfinished transaction in its log', run(IN_USE, UNFINISHED).open],
  [
    'with a torn frame in its log',
    { ...IN_USE, 'db-wal': `${insert(IN_USE, 3).open['db-wal'].slice(0, -9)}not valid` },
  ],
  ['that shrank in its log', run(AT_REST, 'drop table filler; vacuum').open],
  ['with pages of 64 KiB', run({}, `pragma page_size = 65536; pragma journal_mode = wal; ${TABLE}`).open],
  ['with a hot journal', run({}, `${TABLE}; ${filler(100)}; ${UNFINISHED}`).open],
])('reading a database %s changes nothing, and writing to it does', (_, files) => {
  const read = run(files, '')
  expect(JSON.stringify([read.open, read.closed]) === JSON.stringify([files, files])).toBe(false)
  for (const after of [read.open, read.closed]) expect(changes(files, after)).toEqual([])
  const written = insert(files, 9)
  for (const after of [written.open, written.closed]) expect(changes(files, after)).not.toEqual([])
})

test('the side that wrote is taken whole, whatever the side that only read did to the files', () => {
  const [read, written] = [run(IN_USE, ''), insert(IN_USE, 3)]
  for (const reader of [read.open, read.closed]) {
    for (const writer of [written.open, written.closed, {}]) {
      for (const merged of [mergeFiles(IN_USE, reader, writer), mergeFiles(IN_USE, writer, reader)]) {
        expect(merged.conflicts).toEqual([])
        expect(merged.files).toEqual(writer)
      }
    }
  }
})

test('writes on both sides are one conflict, even if they changed different files', () => {
  const [ours, theirs] = [insert(AT_REST, 2).open, insert(AT_REST, 3).closed]
  for (const [prefer, rows] of [
    ['ours', '1,2'],
    ['theirs', '1,3'],
  ]) {
    const { files, conflicts } = mergeFiles(AT_REST, ours, theirs, { prefer, markers: true, renames: false })
    expect(conflicts).toEqual([['db', 'db-wal', 'db-shm']])
    expect(run(files, '').rows).toBe(rows)
  }
})

test('a write to the log does not follow a rename of the database alone', () => {
  const written = insert(AT_REST, 2).open
  const { files, conflicts } = mergeFiles(AT_REST, written, { moved: AT_REST.db })
  expect(conflicts).toEqual([['db', 'db-wal', 'db-shm']])
  expect(run(files, '').rows).toBe('1,2')
})

test('files that are only named like a database stay apart', () => {
  const base = { travel: 'a\n', 'travel-journal': 'b\n' }
  const merged = mergeFiles(base, { ...base, travel: 'A\n' }, { ...base, 'travel-journal': 'B\n' })
  expect(merged).toMatchObject({ files: { travel: 'A\n', 'travel-journal': 'B\n' }, conflicts: [] })
  expect(changes(base, { ...base, 'travel-shm': 'c\n' })).toEqual(['project/travel-shm'])
  const blobs = new MemoryBlobs()
  const tree = treeFrom(blobs, { ...base, ...IN_USE })
  expect(unitKeys('project/travel', [tree], blobs)).toEqual(['project/travel'])
  expect(unitKeys('project/db-shm', [tree], blobs)).toEqual(['project/db', 'project/db-wal', 'project/db-shm'])
})

test('only the chunks that a log touches are read of a large database', () => {
  const large = insert(run(AT_REST, `drop table filler; ${filler(6000)}`).closed, 2).open
  const blobs = new MemoryBlobs()
  expect(changes(large, run(large, '').closed, blobs)).toEqual([])
  expect(large.db.length).toBeGreaterThan(20 * CHUNK_BYTES)
  expect(blobs.bytesRead).toBeLessThan(4 * CHUNK_BYTES)
})

test('a database that can only be streamed is compared too', () => {
  const blobs = new MemoryBlobs()
  const lent = { read: (file) => blobs.read(file), write: (bytes) => blobs.write(bytes) }
  const blank = (row) => `update filler set b = zeroblob(1000) where rowid = ${row}`
  const files = run(run(AT_REST, `drop table filler; ${filler(900)}`).closed, blank(800)).open
  expect(changes(files, run(files, '').closed, lent)).toEqual([])
  expect(changes(files, run(files, blank(899)).closed, lent)).not.toEqual([])
})
