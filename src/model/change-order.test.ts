import { expect, test } from 'vitest'
import { countChanges, foldGroup, groupChanges, inReadingOrder, nameOf, tallyOf } from './change-order.ts'
import { fold, foldPaths, labelsOf } from './fold.ts'

const files = (directory, length) => Array.from({ length }, (_, at) => `${directory}/${at}`)
const as = (kind, paths, fields = {}) => paths.map((path) => ({ path, kind, ...fields }))
const labels = (changes, limit = 40) =>
  groupChanges(changes).flatMap((group) => labelsOf(foldGroup(group, limit), limit, nameOf))

test('deletions come first, and what Git ignores comes last and is counted apart', () => {
  const changes = [
    ...as('added', files('web/dist/js', 3), { ignoredRoot: 'web/dist' }),
    ...as('added', ['web/.env'], { ignoredRoot: 'web/.env' }),
    ...as('added', ['a', '/home/me/new']),
    { path: 'b', kind: 'renamed', from: 'old' },
    ...as('modified', ['c']),
    ...as('deleted', ['/home/me/gone', 'z']),
  ]
  const expected = ['z', '/home/me/gone', '/home/me/new', 'c', 'old → b', 'a', 'web/.env', 'web/dist/ (3 files)']
  expect(labels(changes)).toEqual(expected)
  const tally = tallyOf(groupChanges(changes)).map(({ text }) => text)
  expect(tally.join(', ')).toBe('1 deleted, 2 outside, 1 modified, 1 renamed, 1 added, 4 ignored')
  expect(countChanges(changes)).toBe('6 changes and 4 ignored files')
  expect(countChanges(changes.slice(0, 1))).toBe('1 ignored file')
})

test('only the crowded directory folds, however deep it is', () => {
  const paths = [...files('web/src/generated', 500), 'web/src/app/main.ts', 'web/src/app/view.ts', 'web/index.html']
  expect(foldPaths(paths, 5)).toEqual([...paths.slice(500), 'web/src/generated/ (500 files)'])
  expect(foldPaths([...files('~/.npm/cache', 9), '~/.bashrc'], 2)).toEqual(['~/.bashrc', '~/.npm/cache/ (9 files)'])
})

test('a held-back file is never folded away, even in an ignored directory', () => {
  const changes = as('added', files('.tool', 50), { ignoredRoot: '.tool' })
  changes[30].heldBack = 'it runs by itself'
  expect(labels(changes)).toEqual(['.tool/30', '.tool/ (49 files)'])
})

test('a patch has the folded files last, so that a limit on its size cuts those', () => {
  const changes = [...as('deleted', files('vendor', 50)), ...as('modified', ['a']), ...as('deleted', ['z'])]
  expect(inReadingOrder(changes)).toEqual([changes[51], changes[50], ...changes.slice(0, 50)])
})

test('any list keeps each path in exactly one row, and its labels account for all of them within the limit', () => {
  const names = ['a', 'b', 'ab', 'node_modules', '~', 'c d']
  let seed = 1
  const random = (below) => {
    seed = (seed * 48_271) % 2_147_483_647
    return seed % below
  }
  for (let round = 0; round < 200; round++) {
    const pathOf = () =>
      (random(8) ? '' : '/') + Array.from({ length: 1 + random(5) }, () => names[random(6)]).join('/')
    const items = Array.from({ length: random(80) }, () => ({ path: pathOf() }))
    const limit = 1 + random(30)
    const rows = fold(items, limit)
    const members = rows.flatMap((row) => row.members)
    expect([members.length, new Set(members).size]).toEqual([items.length, items.length])
    for (const { directory = '', members: some } of rows)
      for (const { path } of some) expect(path).toContain(directory.replace('**/', ''))
    const shown = labelsOf(rows, limit, () => 'name')
    expect(shown.length).toBeLessThanOrEqual(limit)
    expect(shown.reduce((sum, label) => sum + Number(/\d+/.exec(label) ?? 1), 0)).toBe(items.length)
  }
})
