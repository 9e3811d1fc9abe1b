import { expect, test } from 'vitest'
import { EffectCrashes, VICTIMS } from '../support/crashes/effects.js'
import { PATIENCE } from '../support/crashes/run.ts'
import { Playground } from '../support/playground.ts'

test('whatever is killed during a side effect, it happens twice only if somebody settled it', PATIENCE, async () => {
  const { PAWL_TEST_SEED: seed = '1', PAWL_TEST_KILLS: kills = '32' } = process.env
  const tally = await new EffectCrashes(new Playground(), seed, Number(kills)).run()
  console.log(JSON.stringify(tally, null, 2))
  expect(tally.kills).toBe(Number(kills))
  // Otherwise no kill left an effect in doubt, and the run shows nothing.
  for (const victim of VICTIMS) expect(tally.landed[victim], victim).toHaveProperty('at the server')
  expect(tally.settled.done).toBeGreaterThan(0)
})
