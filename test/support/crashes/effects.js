// Runs side effects against a server that counts them, and kills the CLI, the daemon, a supervisor or the connection
// in the middle. After each try the effect is blindly tried again, in any workspace, until `once` says that it is done.
// The seed fixes the plan of each try, but not the kernel's timing.
import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { readdirSync, readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { setTimeout } from 'node:timers/promises'

/** How many effects are in flight, so that a kill of the daemon or a supervisor also hits others than its target. */
const LANES = 3
const WORKSPACES = ['default', 'second', 'fork']
/** A try that takes this long is waiting for an effect that will never end. */
const PATIENCE_MS = 90_000
const MOST_TRIES = 60
export const VICTIMS = ['cli', 'daemon', 'supervisor', 'connection']
const PHASES = ['before the command', 'before the request', 'at the server', 'after the answer']
/** A connection exists only from the request to the answer. */
const PLANS = VICTIMS.flatMap((victim) =>
  PHASES.map((phase) => ({ victim, phase: victim === 'connection' ? 'at the server' : phase })),
)

export class EffectCrashes {
  tally = { kills: 0, effects: 0, tries: 0, landed: {}, outcomes: {}, settled: {}, repeatedAfterSettling: 0 }
  /** Every try, by the path that it asks the server for. */
  tries = new Map()
  /** How long the phases that have no event at their end took lately. */
  usualMs = { 'before the command': 200, 'before the request': 20, 'after the answer': 20 }
  /** The plans that are next. One whose kill did not land goes back to the front. */
  queue = []
  rounds = 0
  server = createServer((request, response) => void this.answer(this.tries.get(request.url), response))

  constructor(box, seed, kills) {
    Object.assign(this, { box, seed, kills })
  }

  async run() {
    const { box, server } = this
    await once(server.listen(0, '127.0.0.1'), 'listening')
    try {
      box.ok('rule', 'allow', '--host', `localhost:${server.address().port}`)
      box.ok('create', 'second')
      box.ok('fork', 'fork')
      this.ids = Object.fromEntries(box.json('ls').map(({ name, id }) => [name, id]))
      const lane = async () => {
        while (this.tally.kills < this.kills && !this.hasFailed) await this.finish(`effect-${this.tally.effects++}`)
      }
      await Promise.all(Array.from({ length: LANES }, lane))
      const ledger = JSON.parse((await this.cli('once', '--list', '--json').ended).stdout)
      assert.equal(ledger.filter(({ status }) => status === 'done').length, this.tally.effects)
      for (const { key } of ledger) this.check(key)
      this.tally.repeatedAfterSettling = ledger.filter(({ key }) => this.happenings(key).length > 1).length
      return this.tally
    } finally {
      this.hasFailed = true
      server.close().closeAllConnections()
    }
  }

  /** A number from 0 up to 1. */
  draw(...about) {
    return createHash('sha256').update(`${this.seed} ${about}`).digest().readUInt32BE() / 2 ** 32
  }

  cli(...args) {
    const running = this.box.start(this.box.bin, args)
    running.child.stdin.end()
    return running
  }

  triesOf(key) {
    return [...this.tries.values()].filter((each) => each.key === key)
  }

  happenings(key) {
    return this.triesOf(key).flatMap((each) => Array(each.happened).fill(each))
  }

  /** Gives the effect's tries as text, for other failures to quote. */
  check(key) {
    const story = this.triesOf(key).map(({ workspace, struck, happened, outcome, isWrittenOff }) =>
      JSON.stringify({ workspace, struck, happened, outcome, isWrittenOff }),
    )
    const times = this.happenings(key).filter((each) => !each.isWrittenOff).length
    assert.ok(times <= 1, `seed ${this.seed}: ${key} happened twice, and nobody settled it\n${story.join('\n')}`)
    return story.join('\n')
  }

  async finish(key) {
    for (let number = 0; number < MOST_TRIES && !this.hasFailed; number++) {
      const outcome = await this.attempt(key, number)
      const story = this.check(key)
      const hasHappened = this.happenings(key).length > 0
      if (outcome === 'done' || outcome === 'replayed')
        return assert.ok(hasHappened, `seed ${this.seed}: ${key} counts as done, and never happened\n${story}`)
      if (outcome !== 'unsettled') continue
      // As a person would, by asking the server. Whoever says `retry` answers for the tries so far.
      const as = hasHappened ? 'done' : 'retry'
      if (as === 'retry') for (const each of this.triesOf(key)) each.isWrittenOff = true
      if ((await this.cli('once', key, '--settle', as).ended).status === 0) add(this.tally.settled, as)
    }
    assert.ok(this.hasFailed, `seed ${this.seed}: ${key} never got done\n${this.check(key)}`)
  }

  async attempt(key, number) {
    const draw = (what) => this.draw(key, number, what)
    const path = `/${key}/${number}`
    const workspace = WORKSPACES[Math.floor(draw('workspace') * WORKSPACES.length)]
    // A try that is going to be refused or replayed has no phases, so only one that may run is a target.
    const mayRun = this.happenings(key).length === 0
    const plan = mayRun && draw('spared') < 0.9 ? this.nextPlan() : undefined
    const script = `echo started; exec curl -sf -d x localhost:${this.server.address().port}${path}`
    const { child, ended } = this.cli('once', '-w', workspace, key, '--', 'sh', '-c', script)
    const attempt = { key, workspace, plan, draw, child, happened: 0 }
    this.tries.set(path, attempt)
    this.tally.tries++
    this.enter(attempt, 'before the command')
    child.stdout.once('data', () => mayRun && this.enter(attempt, 'before the request'))
    const result = await Promise.race([ended, setTimeout(PATIENCE_MS, undefined, { ref: false })])
    assert.ok(result, `seed ${this.seed}: ${key} stays running\n${this.check(key)}`)
    assert.doesNotMatch(result.stderr, /^\s+at /m)
    this.enter(attempt, 'over')
    if (plan && !attempt.struck) this.queue.unshift(plan)
    attempt.outcome = outcomeOf(result)
    add(this.tally.outcomes, attempt.outcome)
    return attempt.outcome
  }

  /** Goes through all plans in a seeded order, so that a short run has each of them too. */
  nextPlan() {
    if (this.queue.length === 0) {
      const round = this.rounds++
      const lot = (plan) => this.draw('plan', round, PLANS.indexOf(plan))
      this.queue = PLANS.toSorted((one, other) => lot(one) - lot(other))
    }
    return this.queue.shift()
  }

  enter(attempt, phase) {
    const order = [...PHASES, 'over']
    const step = order.indexOf(phase) - order.indexOf(attempt.phase)
    if (step <= 0) return
    const now = performance.now()
    if (step === 1 && !attempt.struck && attempt.phase in this.usualMs)
      this.usualMs[attempt.phase] = Math.min(now - attempt.since, 1.25 * this.usualMs[attempt.phase] + 5)
    Object.assign(attempt, { phase, since: now })
    if (attempt.plan?.phase !== phase || !(phase in this.usualMs)) return
    // Node takes the first half of the time before the command to start.
    const share = phase === 'before the command' ? 0.5 + attempt.draw('delay') / 2 : attempt.draw('delay') ** 2
    void setTimeout(share * this.usualMs[phase]).then(() => this.strike(attempt))
  }

  async answer(attempt, response) {
    this.enter(attempt, 'at the server')
    const isTarget = attempt.plan?.phase === 'at the server'
    if (isTarget && attempt.plan.victim === 'connection' && this.count(attempt)) {
      // The request is lost, the answer is lost, or the answer breaks off.
      const how = Math.floor(attempt.draw('how') * 3)
      if (how > 0) attempt.happened++
      if (how < 2) response.socket.resetAndDestroy()
      else response.writeHead(200, { 'content-length': 100 }).write('se', () => response.destroy())
      return
    }
    attempt.happened++
    if (isTarget) this.strike(attempt)
    await setTimeout(attempt.draw('work') * 40)
    response.end('sent')
    this.enter(attempt, 'after the answer')
  }

  strike(attempt) {
    const { plan, child, workspace } = attempt
    if (this.tally.kills >= this.kills || this.hasFailed || child.exitCode !== null || child.signalCode) return
    const pid = plan.victim === 'cli' ? child.pid : this.find(plan.victim, workspace)
    try {
      if (pid && process.kill(pid, 'SIGKILL')) this.count(attempt)
    } catch (error) {
      if (error.code !== 'ESRCH') throw error
    }
  }

  /** Counts a kill under the phase that its try is really in. False if there have been enough. */
  count(attempt) {
    if (this.tally.kills >= this.kills) return false
    const { plan, phase } = attempt
    this.tally.kills++
    this.tally.landed[plan.victim] ??= {}
    add(this.tally.landed[plan.victim], phase)
    attempt.struck = `${plan.victim} ${phase}`
    return true
  }

  /** A process of this playground's, if one is running. */
  find(victim, workspace) {
    const home = this.box.env.PAWL_HOME
    const isWanted = (line) =>
      victim === 'daemon'
        ? line.includes('/daemon.cjs\0') && line.includes(home)
        : line.replace(/\0+$/, '') === `pawl supervisor ${home}/workspaces/${this.ids[workspace]}`
    return Number(readdirSync('/proc').find((pid) => pid > 0 && isWanted(commandLineOf(pid))))
  }
}

function outcomeOf({ status, stderr }) {
  if (status === 0) return stderr.includes('was done before') ? 'replayed' : 'done'
  if (status === null) return 'cli killed'
  if (stderr.includes('is unsettled')) return 'unsettled'
  return status === 125 ? 'pawl failed' : 'command failed'
}

function commandLineOf(pid) {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, 'utf8')
  } catch {
    return ''
  }
}

function add(counts, name) {
  counts[name] = (counts[name] ?? 0) + 1
}
