import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'

const MB = 1_000_000
const write = (name, megabytes = 3) => `head -c ${megabytes * MB} /dev/urandom > ${name}`
const used = (box) => Number(box.host('du -sB1 "$PAWL_HOME" | cut -f1'))

test('unnamed checkpoints expire, but not the present, a named one, or what an apply replaced', () => {
  const box = new Playground(`${REPOSITORY}; echo 'keep: { days: 0 }' > pawl.yaml`)
  const named = box.inside(`${write('blob')}; cksum blob`)
  box.ok('checkpoint', 'kept')
  box.inside(write('blob', 20))
  box.inside('rm blob; echo agent > lib/alpha')
  box.ok('apply', 'lib')
  box.inside('echo present > file')
  expect(box.json('gc')).toMatchObject({ expired: 3 })
  expect(used(box)).toBeLessThan(5 * MB)
  expect(box.json('log').map(({ expired }) => expired ?? false)).toEqual([false, true, true, false, false])
  for (const verb of ['restore', 'undo']) expect(box.fails(1, verb, '2')).toContain('expired')
  expect(box.json('show', '2').changes).toEqual([{ path: 'blob', kind: 'modified' }])
  expect(box.inside('cat file')).toBe('present\n')
  box.ok('undo', '4')
  expect(box.host('cat lib/alpha')).toBe('alpha\n')
  box.ok('restore', 'kept')
  expect(box.inside('cksum blob')).toBe(named)
  box.ok('fsck')
})

test('over the size limit, the oldest go first', () => {
  const box = new Playground(`${REPOSITORY}; echo 'keep: { size: 7MB }' > pawl.yaml`)
  for (let step = 1; step <= 7; step++) box.inside(write('blob'))
  box.ok('gc')
  expect(box.json('log').map(({ expired }) => expired ?? false)).toEqual([true, true, true, true, false, false, false])
  expect(used(box)).toBeLessThan(14 * MB)
})

test('checkpoints expire without being asked to', async () => {
  const box = new Playground(`${REPOSITORY}; echo 'keep: { days: 0 }' > pawl.yaml`)
  box.inside('echo 1 > file')
  box.inside('echo 2 > file')
  await expect.poll(() => box.json('show', '1').expired, { interval: 2000, timeout: 90_000 }).toBe(true)
})

test('appending to a large file costs only the change', () => {
  const box = new Playground()
  box.inside(write('database', 20))
  for (let step = 0; step < 5; step++) box.inside('echo row >> database')
  box.ok('gc')
  expect(used(box)).toBeLessThan(23 * MB)
})

test('ls shows sizes, rm protects pending work, and gives the space back', () => {
  const box = new Playground(`${REPOSITORY}; ${write('asset', 5)}`)
  box.inside(write('blob', 10), '--new', 'big')
  box.inside('git commit -q --allow-empty -m unapplied', '--new', 'small')
  const [big, small] = box.json('ls')
  expect([big.size > 10 * MB, small.size < MB, big.snapshotSize > 5 * MB]).toEqual([true, true, true])
  expect(box.ok('ls')).toMatch(/big +running +1 +1 +\d+\.?\d* MiB/)
  for (const name of ['big', 'small']) expect(box.fails(1, 'rm', name)).toContain('--force')
  box.ok('rm', 'big', '--force', '--forget')
  expect(used(box)).toBeLessThan(7 * MB)
  box.ok('rm', 'small', '--force')
  box.ok('gc', '--removed')
  expect(used(box)).toBeLessThan(MB)
  expect(box.supervisors()).toEqual([])
})

test('files that are stored while their step runs survive a collection, and a later write of the same size', async () => {
  const box = new Playground()
  const packed = () => Number(box.host('cat "$PAWL_HOME"/packs/* 2> /dev/null | wc -c'))
  for (const meanwhile of ['gc', 'doctor']) {
    const before = packed()
    const step = await box.pausedStep(
      'for name in kept rewritten; do head -c 3000000 /dev/urandom > $name; done',
      'head -c 3000000 /dev/urandom > rewritten; cksum kept rewritten',
    )
    await expect.poll(packed).toBeGreaterThan(before + 4_000_000)
    box.ok(meanwhile)
    const sums = await step.finish()
    box.ok('apply')
    expect(box.host('cksum kept rewritten')).toBe(sums)
  }
  box.ok('fsck')
})
