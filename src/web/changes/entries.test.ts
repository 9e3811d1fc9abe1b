import { expect, test } from 'vitest'
import { groupChanges } from '../../model/change-order.ts'
import { affectedBy, entriesOf, matching, pathsOf } from './entries.ts'

const many = (directory, fields = {}) =>
  Array.from({ length: 50 }, (_, at) => ({ path: `${directory}/${at}`, kind: 'added', ...fields }))
const rowsOf = (changes) => entriesOf(groupChanges(changes))

test("a package's node_modules is one row, and the source beside it keeps its own", () => {
  const changes = [...many('apps/web/node_modules/p/node_modules'), { path: 'apps/web/main.js', kind: 'added' }]
  changes.push({ path: 'apps/web/node_modules/.bin/p', kind: 'added' })
  expect(rowsOf(changes).map(({ path }) => path)).toEqual(['apps/web/main.js', 'apps/web/node_modules/'])
})

test('a folded row names directories and no file, and affects all that is in them', () => {
  const others = [
    { path: 'gen/gone', kind: 'deleted' },
    { path: 'elsewhere', from: 'gen/left', kind: 'renamed' },
    { path: 'general', kind: 'modified' },
  ]
  const row = rowsOf([...many('gen'), ...others]).at(-1)
  expect(pathsOf(row)).toEqual(['gen/'])
  expect(affectedBy(row)).toEqual([others[0], { path: 'gen/left', kind: 'deleted' }, ...many('gen')])
  const [packages] = rowsOf([...many('a/node_modules/p'), ...many('b/node_modules')])
  expect([packages.path, ...pathsOf(packages)]).toEqual(['**/node_modules/', 'a/node_modules/', 'b/node_modules/'])
})

test('a directory that was renamed is one row with both its ends, and the filter finds either', () => {
  const moved = many('new').map(({ path }) => ({ path, kind: 'renamed', from: path.replace('new', 'src/old') }))
  const [row] = rowsOf(moved)
  expect([row.folder.name, pathsOf(row), affectedBy(row)]).toEqual(['src/old/ → new/', ['new/', 'src/old/'], moved])
  expect(matching(groupChanges(moved), 'OLD/49').map(({ path }) => path)).toEqual(['new/49'])
})

test('files that were gathered into one directory are applied and reverted with the places that they left', () => {
  const moved = many('new').map(({ path }, at) => ({ path, kind: 'renamed', from: `f${at}` }))
  const [row] = rowsOf([...moved, { path: 'f100', kind: 'added' }])
  expect([pathsOf(row), affectedBy(row)]).toEqual([['new/', ...moved.map(({ from }) => from)], moved])
})

test('a folded directory whose name is not UTF-8 is named by its bytes', () => {
  const changes = many('\ufffd').map((change, at) => ({ ...change, pathBase64: btoa(`\xff/${at}`) }))
  expect(pathsOf(rowsOf(changes)[0])).toEqual(['\udcff/'])
})
