// When `rm` refuses, and how a removal is undone. The longer cases are in full/removal.test.ts.
import { expect, test } from 'vitest'
import { Playground } from './support/playground.ts'

test("a project's last workspace comes back after gc, and its apply can still be undone", () => {
  const box = new Playground()
  box.inside('rm cache/entry', '--new', 'job')
  box.ok('apply', '-w', 'job')
  expect(box.pawl('rm', 'job').stderr).toContain('`pawl undo -w job` brings it back until')
  box.ok('gc')
  expect(box.fails(1, 'status', '-w', 'job')).toContain('`pawl undo -w job` brings it back')
  box.ok('undo', '-w', 'job')
  box.ok('undo', '-w', 'job')
  expect(box.host('cat cache/entry')).toBe('warm\n')
  box.ok('fsck')
})

test('rm refuses for work outside the project, and not for scratch', () => {
  const box = new Playground()
  box.inside(`mkdir -p ~/.cache ~/.config/empty; echo a > ~/.cache/a; echo b > '${box.root}/b'`, '--new', 'scratch')
  box.inside('mkdir ~/archive; mv cache/entry ~/archive', '--new', 'archive')
  box.ok('apply', '-w', 'archive')
  expect(box.fails(1, 'rm', 'archive', 'scratch')).toContain(`that nothing else has: ${box.home}/archive/entry`)
  expect(box.json('ls').map(({ name }) => name)).toEqual(['archive'])
})
