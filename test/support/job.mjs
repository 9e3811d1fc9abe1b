// A job of 50 steps with a side effect in each, and a driver that kills it at random moments until it has finished.
// Usage: job.mjs DIRECTORY KILLS. It prints how many jobs it finished, and how many effects had to be settled.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import { openState } from '../../dist/state.js'

const STEPS = 50
const [directory, kills, job] = process.argv.slice(2)
const diary = `${directory}/diary`
const note = (line) => appendFileSync(diary, `${line}\n`)
const lines = () => readFileSync(diary, 'utf8').split('\n')

async function work() {
  const state = openState()
  process.send('ready')
  for (let number = 0; number < STEPS; number++) {
    const key = `${job}-${number}`
    const result = await state.step(key, async () => {
      note(`began ${key}`)
      const probe = () => {
        note(`probed ${key}`)
        return lines().includes(`effect ${key}`) ? 'done' : 'retry'
      }
      await state.once(key, () => setTimeout(1).then(() => note(`effect ${key}`) ?? setTimeout(1)), { probe })
      return number
    })
    assert.equal(result, number)
    note(`finished ${key}`)
  }
  process.disconnect()
}

async function drive() {
  let [killed, jobs, probes] = [0, 0, 0]
  for (; killed < Number(kills); jobs++) {
    writeFileSync(diary, '')
    for (let signal = true; signal; ) {
      const child = spawn(process.execPath, [process.argv[1], directory, kills, `job${jobs}`], {
        stdio: [0, 1, 2, 'ipc'],
      })
      const exit = once(child, 'exit')
      await Promise.race([once(child, 'message'), exit])
      // From the first new step on, so that no kill is spent on replaying.
      const begun = lines().filter((line) => line.startsWith('began')).length
      while (child.exitCode === null && lines().filter((line) => line.startsWith('began')).length === begun)
        await setTimeout(1)
      await setTimeout(Math.random() * 60)
      if (killed < Number(kills)) child.kill('SIGKILL')
      const [status, how] = await exit
      assert.ok(how || status === 0, `the job failed with ${status}`)
      signal = how
      if (how) killed++
    }
    const all = lines()
    for (let number = 0; number < STEPS; number++) {
      const [began, effect, finished] = ['began', 'effect', 'finished'].map((word) => `${word} job${jobs}-${number}`)
      assert.equal(all.filter((line) => line === effect).length, 1, effect)
      assert.ok(all.lastIndexOf(began) < all.indexOf(finished), `${began} after it had finished`)
    }
    probes += all.filter((line) => line.startsWith('probed')).length
  }
  console.log(JSON.stringify({ killed, jobs, probes }))
}

await (job ? work() : drive())
