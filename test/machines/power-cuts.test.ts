// Cuts a guest's power while pawl works, boots the same disk again, and runs the checks of the crash harness.
// PAWL_TEST_CUTS and PAWL_TEST_SEED vary it. The seed fixes the verbs and their moments, but not the guest's timing.
import { setTimeout } from 'node:timers/promises'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { PRINT, seeded } from '../support/crashes/site.js'
import { GuestSite } from './power-cuts/guest-site.js'
import { PLANS } from './power-cuts/plans.js'
import { unpack } from './support/install.js'
import { machine } from './support/machine.js'

const { PAWL_TEST_CUTS: cuts = '30', PAWL_TEST_SEED: seed = '1' } = process.env
const ROUNDS = Array.from({ length: Number(cuts) }, (_, at) => {
  const [verb, prepare] = PLANS[(Number(seed) - 1 + at) % PLANS.length]
  return { number: at + 1, verb, prepare }
})

const current = machine({}, unpack)

/** Runs a plan undisturbed, and gives how long its verb took. */
async function rehearse(site, plan) {
  const began = performance.now()
  const answer = await plan.call()
  const ms = performance.now() - began
  await plan.check({ ...answer, status: 0 })
  if (plan.acknowledged) site.acknowledged.push(plan.acknowledged(answer))
  return ms
}

/** Cuts the power after `ms`, or as soon as the verb is acknowledged. The result's `status` is 0 if it was. */
async function cutOff(site, plan, ms) {
  const call = plan.call().then((answer) => ({ ...answer, status: 0 }))
  await (plan.isCutAfter ? call : Promise.race([call, setTimeout(ms)]))
  const result = call.catch(() => ({ status: 1 }))
  await site.guest.kill()
  await site.powerOn()
  return result
}

describe(`${cuts} power cuts`, () => {
  const tally = { acknowledged: 0, cutShort: 0, lostUnflushedData: 0 }
  let site: GuestSite
  beforeAll(async () => {
    site = new GuestSite(current.guest)
    await site.open()
  })
  afterAll(() => site.close())

  test.for(ROUNDS)('cut $number, in $verb, loses nothing that was acknowledged', async ({ number, prepare }) => {
    const random = seeded(`${seed} ${number}`)
    let plan = await prepare(site, random)
    let ms = 0
    if (!plan.isCutAfter) {
      ms = ((await rehearse(site, plan)) * random(1200)) / 1000
      plan = await prepare(site, random)
    }
    const users = site.host(PRINT)
    site.host(`echo unflushed > /home/user/canary-${number}`)
    const result = await cutOff(site, plan, ms)
    tally[result.status === 0 ? 'acknowledged' : 'cutShort']++
    if (site.host(`cat /home/user/canary-${number} 2> /dev/null || :`) === '') tally.lostUnflushedData++
    await site.checkAfter(plan, users, result)
  })

  test('the cuts lost unflushed data, and every acknowledged checkpoint is still whole', async () => {
    console.log(JSON.stringify({ ...tally, checkpoints: site.acknowledged.length }))
    expect(tally.lostUnflushedData).toBeGreaterThan(0)
    if (ROUNDS.length >= PLANS.length) expect(tally.cutShort).toBeGreaterThan(0)
    for (const checkpoint of site.acknowledged) await site.checkCheckpoint(checkpoint)
  })
})
