// A file that cannot be stored costs that file only. test/full/bad-files.test.ts has the longer cases.
import { totalmem } from 'node:os'
import { expect, test } from 'vitest'
import { Playground } from './support/playground.ts'

test('a file over the size limit is named, the rest is stored, and discard drops that file alone', () => {
  const box = new Playground()
  const { status, stderr } = box.pawl('run', 'sh', '-c', 'echo precious > work; truncate -s 2T vast')
  expect(status).toBe(0)
  expect(stderr).toMatch(/cannot store vast \(larger than 1024 GiB\)[\s\S]*`pawl discard vast`/)
  expect(box.json('status')).toMatchObject({ changes: [{ path: 'work' }], unstored: [{ path: 'vast' }] })
  expect(box.pawl('discard', 'vast').stderr).toContain('dropped for good')
  expect(box.inside('cat work; test ! -e vast')).toBe('precious\n')
  expect(box.json('status')).toMatchObject({ unstored: [], notices: [] })
})

test('a name that the kernel refuses does not fail the step', () => {
  const box = new Playground()
  const long = 'n'.repeat(256)
  box.inside(
    `echo x > work; for at in . ~ /tmp; do touch $at/${long} $at/${long}/inner || mkdir $at/${long} || :; done`,
  )
  expect(box.pending()).toEqual(['added work'])
})

test('files in memory are bounded, and commands are the first to go when memory runs out', () => {
  const box = new Playground()
  const printed = box.inside("stat -fc '%b %S' /dev/shm /run; sh -c 'cat /proc/self/oom_score_adj'")
  const [shared, run, score] = printed.split('\n').map((line) => line.split(' ').reduce((size, n) => size * n, 1))
  expect(shared).toBeLessThanOrEqual(Math.max(totalmem() / 7, 512 * 2 ** 20))
  expect(run).toBeLessThanOrEqual(256 * 2 ** 20)
  expect(score).toBe(1000)
  expect(box.host(`cat /proc/${box.supervisors()[0]}/oom_score_adj`)).toBe(box.host('cat /proc/self/oom_score_adj'))
})
