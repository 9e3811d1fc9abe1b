import { join } from 'node:path'
import { expect, test } from 'vitest'
import { CHECKOUT, Playground } from '../support/playground.ts'

const JOB = `node '${join(CHECKOUT, 'test/support/job.mjs')}' /dev/shm 200`

test.each([
  ['alone', (box) => box.host(JOB.replace('/dev/shm', box.root))],
  ['in a workspace', (box) => box.inside(JOB)],
])('%s, a 50-step job that is killed at 200 moments redoes no finished step and repeats no effect', (_, run) => {
  const { killed, jobs, probes } = JSON.parse(run(new Playground()))
  expect(killed).toBe(200)
  expect(jobs).toBeGreaterThan(0)
  // Otherwise no kill fell between an effect's intent and its record.
  expect(probes).toBeGreaterThan(0)
})
