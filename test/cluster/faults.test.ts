import { expect, test } from 'vitest'
import { FaultRun } from '../support/cluster/faults/run.ts'

const { PAWL_TEST_SEED: seed = '1', PAWL_TEST_FAULTS: faults = '16' } = process.env
const timeout = 240_000 + Number(faults) * 10_000

test('whatever fails in a cluster, what was acknowledged as kept is whole', { timeout }, async () => {
  const run = new FaultRun(seed)
  await run.run(Number(faults)).finally(() => console.log(Object.fromEntries(Object.entries(run.tally).sort())))
  // Otherwise the run shows nothing.
  for (const kind of ['checkpoint', 'commit', 'pause']) expect(run.tally).toHaveProperty([`acknowledged: ${kind}`])
  expect(Math.min(run.tally['side effects'], run.tally['losses in the logs'])).toBeGreaterThan(0)
})
