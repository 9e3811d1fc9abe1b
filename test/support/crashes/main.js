// `node main.js DIRECTORY SEED KILLS native|vm`, in mount and process namespaces of its own, as run.ts starts it.
// It cuts each verb off in turn, at a random moment, until that many processes were killed, and prints a tally.
// The seed fixes each round's draws, but not the kernel's timing.
import assert from 'node:assert/strict'
import { setTimeout } from 'node:timers/promises'
import { LocalSite } from './local-site.js'
import { PRINT, seeded } from './site.js'
import { VERBS } from './verbs.js'

const ROUNDS_AT_ONE_SITE = 40
const [root, seed, kills, engine] = process.argv.slice(2)
const inner = engine === 'vm' ? 'qemu' : 'supervisor'
const FAULTS = [inner, inner, 'daemon', 'daemon', 'disk', 'cli']

const tally = { kills: 0, rounds: 0, failedVerbs: 0, checkpointsRestored: 0, faults: {}, verbs: {} }
let random = seeded(`${seed} 0`)
const pick = (all) => all[random(all.length)]
/** How long each takes undisturbed, and how long the CLI takes to reach the daemon. */
const usualMs = {}

async function timed(running) {
  const began = performance.now()
  const result = await running.ended
  return { ...result, ms: performance.now() - began }
}

/** False if the verb had ended first. */
async function strike(site, fault, { child }, delayMs) {
  const [lot, sparing] = [random(1e6), random(3) * random(300_000)]
  await setTimeout(delayMs)
  const pids = fault === 'cli' ? [child.pid] : fault === 'disk' ? [] : site.victims(fault)
  if (child.exitCode !== null) return false
  if (fault === 'disk') return !site.fillDisk(sparing)
  try {
    return pids.length > 0 && process.kill(pids[lot % pids.length], 'SIGKILL')
  } catch (error) {
    if (error.code === 'ESRCH') return false
    throw error
  }
}

async function round(site, verb, fault) {
  const plan = await VERBS[verb](site, random)
  const users = site.host(PRINT)
  const running = site.cli(...plan.args)
  const from = 0.6 * usualMs.start
  const delayMs = from + (random(1000) / 1000) * Math.max(0, usualMs[verb] - from)
  const [result, hasStruck] = await Promise.all([timed(running), fault && strike(site, fault, running, delayMs)])
  if (!hasStruck) {
    assert.equal(result.status, 0, result.stderr)
    usualMs[verb] = result.ms
  }
  assert.doesNotMatch(result.stderr, /^\s+at /m)
  // A checkpoint that names a file which it had no room for does not claim to be whole.
  if (fault === 'disk' && result.stderr.includes('cannot store')) result.status ||= 1
  await site.checkAfter(plan, users, result)
  const { acknowledged } = site
  if (acknowledged.length > 0 && random(4) === 0) await site.checkCheckpoint(pick(acknowledged))
  tally.rounds++
  random = seeded(`${seed} ${tally.rounds}`)
  if (!hasStruck) return
  tally.kills += Number(fault !== 'disk')
  tally.failedVerbs += Number(result.status !== 0)
  tally.faults[fault] = (tally.faults[fault] ?? 0) + 1
  tally.verbs[verb] = (tally.verbs[verb] ?? 0) + 1
}

while (tally.kills < Number(kills)) {
  const site = new LocalSite(root, engine === 'vm')
  let [verb, fault] = []
  try {
    await site.open()
    usualMs.start = (await timed(site.cli('daemon', 'status'))).ms
    for (let count = 0; count < ROUNDS_AT_ONE_SITE && tally.kills < Number(kills); count++) {
      const strikes = tally.kills + (tally.faults.disk ?? 0)
      verb = Object.keys(VERBS)[strikes % Object.keys(VERBS).length]
      // Also a short run has every fault.
      fault = usualMs[verb] && (FAULTS.find((each) => !tally.faults[each]) ?? pick(FAULTS))
      await round(site, verb, fault)
    }
    for (const checkpoint of site.acknowledged) await site.checkCheckpoint(checkpoint)
    tally.checkpointsRestored += site.acknowledged.length
    await site.close()
  } catch (error) {
    console.error(`seed ${seed}, round ${tally.rounds}: ${verb} with the fault ${fault}\n`, error)
    console.error(site.host('rm -f ../../filler; tail -n 30 "$PAWL_HOME/run/daemon.log"'))
    await site.cli('daemon', 'stop').ended
    process.exit(1)
  }
}
console.log(JSON.stringify(tally))
