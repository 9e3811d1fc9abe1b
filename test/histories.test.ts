// Random histories agree with Git. PAWL_TEST_SEED is the first history's seed, and PAWL_TEST_RUNS their number.
import { mkdtempSync, realpathSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { expect, onTestFinished, test, vi } from 'vitest'
import { InProcess } from './support/histories/pawl.ts'
import { Trial } from './support/histories/trial.ts'
import { seeded } from './support/seeded.ts'

const [FIRST, RUNS] = [Number(process.env.PAWL_TEST_SEED ?? 1), Number(process.env.PAWL_TEST_RUNS ?? 40)]
const ACTIONS_IN_HISTORY = 30
/** These reach a rename in a virtual base, and applies that are undone after other workspaces have built on them. */
const RARE_SEEDS = [2664, 2766, 4606, 6007, 6688, 8157, 8187, 9631]

function throwaway() {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'pawl-test-')))
  vi.stubEnv('HOME', join(root, 'home'))
  onTestFinished(() => rmSync(root, { recursive: true }))
  return root
}

test('random histories give the files that Git gives, and lose no edit of the host', { timeout: 0 }, async () => {
  const root = throwaway()
  const [tally, failures] = [{}, []]
  const seeds = Array.from({ length: RUNS }, (_, at) => FIRST + at)
  for (const seed of process.env.PAWL_TEST_RUNS ? seeds : [...seeds, ...RARE_SEEDS]) {
    const directory = join(root, String(seed))
    await new Trial(directory, seeded(seed), tally).play(ACTIONS_IN_HISTORY).catch((error) => {
      failures.push(seed)
      console.error(`seed ${seed}`, error)
    })
    rmSync(directory, { recursive: true })
    // A history never waits for the event loop, and only there does Node free the SQLite connections that were closed.
    await setImmediate()
  }
  if (process.env.PAWL_TEST_RUNS) console.log(tally)
  expect(failures).toEqual([])
  expect(tally['clean in both']).toBeGreaterThan(RUNS)
  expect(tally['a conflict in pawl alone'] ?? 0).toBeLessThan(tally['clean in both'] / 100)
})

test('a crossed merge reads as much after 50 rounds as after 5', async () => {
  const pawl = new InProcess(throwaway(), { a: '0', b: '0' })
  onTestFinished(() => pawl.close())
  const a = await pawl.create('a')
  const b = await pawl.fork(a, 'b')
  const queries = vi.spyOn(pawl.store.catalog, 'get')
  const costs = []
  for (let round = 1; round <= 50; round++) {
    await pawl.write(a, { a: String(round), b: String(round - 1) })
    await pawl.write(b, { a: String(round - 1), b: String(round) })
    const earlier = await pawl.fork(a, `a${round}`)
    queries.mockClear()
    await pawl.merge(a, b)
    await pawl.merge(b, earlier)
    costs.push(queries.mock.calls.length)
  }
  for (const each of [a, b]) expect(await pawl.read(each, 'head')).toEqual({ a: '50', b: '50' })
  expect(costs[49]).toBe(costs[4])
})
