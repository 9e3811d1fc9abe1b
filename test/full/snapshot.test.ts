// What the host writes in place must not reach a checkpoint, and where it does, it must not break anything.
import { expect, test } from 'vitest'
import { ageSnapshots, editCatalog } from '../support/catalog.ts'
import { Playground, REPOSITORY } from '../support/playground.ts'

const LARGE = `${REPOSITORY}; echo first > cache/db; truncate -s 64M cache/db`
const OVERWRITE = 'echo later | dd of=cache/db conv=notrunc status=none'
const DEPENDENCY = 'node_modules/dep/index.js'
const INSTALLED = `${REPOSITORY}; echo node_modules >> .gitignore; mkdir -p node_modules/dep; echo old > ${DEPENDENCY}`
const TOLD = `the host changed ${DEPENDENCY} in place`

function frozen(setup) {
  const box = new Playground(setup)
  box.ok('create', 'w')
  box.ok('checkpoint', '-w', 'w', 'start')
  return box
}

test('a checkpoint keeps a large ignored file that the host overwrites', () => {
  const box = frozen(LARGE)
  expect(box.host('stat -c %h cache/db')).toBe('1\n')
  box.inside('rm cache/db', '-w', 'w')
  box.host(OVERWRITE)
  box.ok('restore', '-w', 'w', 'start')
  expect(box.inside('head -1 cache/db', '-w', 'w')).toBe('first\n')
})

test('a large file that an older layer shares with the host becomes a copy', () => {
  const box = frozen(LARGE)
  box.ok('daemon', 'stop')
  box.host('ln -f cache/db "$PAWL_HOME"/layers/1/project/cache/db')
  editCatalog(box, "DELETE FROM facts WHERE name = 'layers-unshared'")
  box.ok('ls')
  expect(box.host('stat -c %h cache/db')).toBe('1\n')
  box.host(OVERWRITE)
  expect(box.inside('head -1 cache/db', '-w', 'w')).toBe('first\n')
  expect(box.json('fsck')).toMatchObject({ problems: [], notices: [] })
})

test('a large file that grows on the host is not copied into a new layer', () => {
  const box = new Playground(`${REPOSITORY}; truncate -s 130M cache/db`)
  box.inside('true')
  box.host('echo more >> cache/db')
  expect(box.inside('tail -c 5 cache/db')).toBe('more\n')
  expect(box.host('ls "$PAWL_HOME"/layers')).toBe('1\n')
})

test.each([
  ['restore', ['restore', '-w', 'w', 'start']],
  ['undo', ['undo', '-w', 'w']],
  ['discard', ['discard', '-w', 'w', 'node_modules']],
])('%s takes the present version of a dependency that was edited in place', (_, verb) => {
  const box = frozen(INSTALLED)
  box.inside('rm -r node_modules', '-w', 'w')
  box.host(`echo new > ${DEPENDENCY}`)
  expect(box.pawl(...verb)).toMatchObject({ status: 0, stderr: expect.stringContaining(TOLD) })
  expect(box.inside(`cat ${DEPENDENCY}`, '-w', 'w')).toBe('new\n')
  expect(box.pending('-w', 'w')).toEqual([])
})

test('a fork and a restart say that they show an edit in place', () => {
  const box = frozen(INSTALLED)
  box.inside('true', '-w', 'w')
  box.ok('stop', '-w', 'w')
  box.host(`echo new > ${DEPENDENCY}`)
  box.ok('fork', '-w', 'w', 'f')
  for (const name of ['w', 'f']) {
    const shown = box.pawl('run', '-w', name, 'cat', DEPENDENCY)
    expect(shown).toMatchObject({ stdout: 'new\n', stderr: expect.stringContaining(TOLD) })
  }
})

test('a workspace starts although a dependency that it must write out was edited in place', () => {
  const box = frozen(INSTALLED)
  box.inside(`rm ${DEPENDENCY}`, '-w', 'w')
  ageSnapshots(box)
  // The dependency comes from the first layer, and the workspace moves on to a second one that lacks it.
  box.host(`ln ${DEPENDENCY} ../store; rm ${DEPENDENCY}; truncate -s 200M cache/large`)
  box.ok('sync', '-w', 'w')
  box.ok('stop', '-w', 'w')
  box.ok('undo', '-w', 'w', String(box.json('log', '-w', 'w').find(({ kind }) => kind === 'run').step))
  box.host('echo new > ../store')
  box.ok('fork', '-w', 'w', 'f')
  const shown = box.pawl('run', '-w', 'f', 'cat', DEPENDENCY)
  expect(shown).toMatchObject({ stdout: 'new\n', stderr: expect.stringContaining(TOLD) })
})

test('a file is not lost with a dependency that had the same content', () => {
  const box = frozen(`${INSTALLED}; mkdir zoo; echo old > zoo/own; echo old > a-own`)
  box.inside('rm -r zoo a-own', '-w', 'w')
  box.host(`echo new > ${DEPENDENCY}`)
  box.ok('restore', '-w', 'w', 'start')
  expect(box.inside('cat zoo/own a-own', '-w', 'w')).toBe('old\nold\n')
})

test('an edit in place makes a check stale, also one that came through another link', () => {
  const box = frozen(`${INSTALLED}; ln ${DEPENDENCY} ../store`)
  const run = () => box.ok('check', '-w', 'w', 'dep', '--', 'cat', DEPENDENCY)
  const checks = () => box.json('check', '--list', '-w', 'w')
  run()
  box.host('touch ../store')
  expect(checks()).toMatchObject([{ status: 'fresh' }])
  box.host('echo new > ../store')
  expect(checks()).toMatchObject([{ status: 'stale', changed: [DEPENDENCY] }])
  run()
  expect(checks()).toMatchObject([{ status: 'fresh' }])
  box.ok('sync', '-w', 'w')
  expect(checks()).toMatchObject([{ status: 'fresh' }])
})
