// A store that was damaged loses nothing more, and passes no damage on. test/full/damage.test.ts has more cases.
import { expect, test } from 'vitest'
import { Playground } from './support/playground.ts'

test('gc keeps the working files of a damaged pack, and a repair mends the pack from them', () => {
  const box = new Playground()
  // A file that is stored just after its last write is read again at the next look, which would heal the pack by itself.
  const sum = box.inside('head -c 900000 /dev/urandom > big; cksum big; sleep 0.1')
  box.host('printf damage | dd of="$PAWL_HOME/packs/1.pack" bs=1 seek=5000 conv=notrunc')
  expect(box.json('gc').notices).toMatchObject([
    { message: expect.stringContaining('kept the working files of default') },
  ])
  expect(box.json('fsck', '--repair')).toMatchObject({
    problems: [],
    repaired: [expect.stringMatching(/big, from .*upper/)],
  })
  expect(box.json('gc').notices).toEqual([])
  box.ok('apply')
  expect(box.host('cksum big')).toBe(sum)
})

test('a damaged file of the snapshot is found by fsck, and what a command appends to it is not applied', () => {
  const box = new Playground()
  box.inside('true')
  box.host('printf X | dd of="$PAWL_HOME/layers/1/project/lib/alpha" conv=notrunc')
  expect(box.pawl('fsck')).toMatchObject({ status: 1, stdout: expect.stringContaining('layers/1/project/lib/alpha') })
  box.inside('echo more >> lib/alpha')
  expect(box.fails(1, 'apply')).toMatch(/cannot apply lib\/alpha.*damaged[\s\S]*pawl fsck --repair.*pawl discard/)
  box.ok('fsck', '--repair')
  box.fails(1, 'apply')
  const oneLine = `echo e | GIT_EDITOR='sed -i /^+more/d' pawl apply --patch 2>&1 || true`
  expect(box.host(oneLine)).toMatch(/cannot apply lib\/alpha.*damaged/)
  box.ok('discard', 'lib/alpha')
  box.inside('echo more >> lib/alpha')
  box.ok('apply')
  expect(box.host('cat lib/alpha')).toBe('alpha\nmore\n')
})
