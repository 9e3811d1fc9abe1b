// Random commits, branches and rebases on both sides end as they do in two plain clones. PAWL_TEST_SEED is the first
// history's seed, and PAWL_TEST_RUNS their number.
import { mkdtempSync, realpathSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { Clones } from '../support/histories/clones.ts'
import { seeded } from '../support/seeded.ts'

const [FIRST, RUNS] = [Number(process.env.PAWL_TEST_SEED ?? 1), Number(process.env.PAWL_TEST_RUNS ?? 5)]
const ACTIONS_IN_HISTORY = 30

test('the host and a workspace end with the branches and files of two clones', { timeout: 0 }, async () => {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'pawl-test-')))
  vi.stubEnv('HOME', join(root, 'home'))
  onTestFinished(() => rmSync(root, { recursive: true }))
  const [tally, failures] = [{}, []]
  for (let seed = FIRST; seed < FIRST + RUNS; seed++) {
    const directory = join(root, String(seed))
    await new Clones(directory, seeded(seed), tally).play(ACTIONS_IN_HISTORY).catch((error) => {
      failures.push(seed)
      console.error(`seed ${seed}`, error.message, `\n${error.actual}\n${error.expected}`)
    })
    rmSync(directory, { recursive: true })
  }
  if (process.env.PAWL_TEST_RUNS) console.log(tally)
  expect(failures).toEqual([])
  expect(tally['apply clean and equal']).toBeGreaterThan(RUNS)
})
