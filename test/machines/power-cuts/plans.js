// What is going on when the power is cut. A plan is that of the crash harness, with a `call` that runs its verb.
// The power goes when a plan with `isCutAfter` is acknowledged, and at a seeded moment of any other.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { printOf } from '../../support/crashes/site.js'
import { VERBS } from '../../support/crashes/verbs.js'

const DAY_SECONDS = 86_400

/** The SDK's form of each verb, because the CLI would spend nearly all its time starting Node. */
const CALLS = {
  async run(site, [, ...command]) {
    const { step, stdout } = await site.inside(site.main, command.at(-1))
    return { stdout, stderr: `step ${step}` }
  },
  checkpoint: ({ main }, [name]) => main.checkpoint(name),
  undo: ({ main }, [step]) => main.undo(Number(step)),
  sync: ({ main }) => main.sync(),
  merge: ({ main, side }) => main.merge(side),
  apply: ({ main }) => main.apply(),
  gc: ({ pawl }) => pawl.gc(),
}

function fromCrashHarness(verb) {
  return async (site, random) => {
    const plan = await VERBS[verb](site, random)
    if (verb === 'sync') site.flush('host')
    return { ...plan, call: () => CALLS[verb](site, plan.args.slice(3)) }
  }
}

async function expiry(site, ttlSeconds) {
  const [fork] = await site.main.fork({ filesOnly: true, ttlSeconds: DAY_SECONDS })
  return {
    isCutAfter: true,
    call: () => fork.update({ ttlSeconds }),
    async check({ expiresAt }) {
      assert.equal((await fork.info()).expiresAt, expiresAt, 'an acknowledged change of expiry was lost')
      await erase(fork)
    },
  }
}

async function fork(site, random) {
  const [name, print] = [`fork-${random(1e9)}`, await site.print()]
  return {
    call: () => site.main.fork({ name }).then(() => ({})),
    async check({ status }) {
      const all = await site.pawl.workspaces.list({ project: site.project })
      if (status !== 0 && !all.some((each) => each.name === name)) await site.main.fork({ name })
      const made = await site.pawl.workspaces.get(name, { project: site.project })
      assert.equal(await site.print(made), print, 'a fork is not as its parent was')
      await erase(made)
    },
  }
}

/** The side effect is its output reaching this machine. The power goes either then, or when it is acknowledged. */
function effect(site, random, isCutShort) {
  const key = `effect-${random(1e9)}`
  const start = (script) => site.cli(`once -w main ${key} -- sh -c '${script}'`)
  return {
    isCutAfter: true,
    async call() {
      const child = start(`echo first; sleep ${isCutShort ? 3600 : 0}`)
      if (isCutShort) assert.equal(String((await once(child.stdout, 'data'))[0]), 'first\n')
      else assert.equal((await outcomeOf(child)).status, 0)
    },
    async check() {
      const { stdout, stderr } = await outcomeOf(start('echo second'))
      assert.equal(stdout, isCutShort ? '' : 'first\n', 'a side effect ran twice')
      assert.match(stderr, isCutShort ? /is unsettled/ : /was done before/)
    },
  }
}

async function revocation({ pawl }) {
  const { id } = await pawl.tokens.create()
  return {
    isCutAfter: true,
    call: () => pawl.tokens.revoke(id),
    check: async () => assert.deepEqual(await pawl.tokens.list(), [], 'a revoked token is back'),
  }
}

function rule({ pawl, project }, random) {
  const host = `host-${random(1e9)}.invalid`
  return {
    isCutAfter: true,
    movesHost: true,
    call: () => pawl.rules.set({ host, rule: 'deny' }, { project, save: true }),
    check: async () => assert.equal((await pawl.rules.explain({ host }, { project })).rule, 'deny', 'a rule was lost'),
  }
}

/** A new project's first step is applied before its snapshot is flushed, so the snapshot has the only old version. */
function snapshot(site, random) {
  const project = site.project.replace(/app$/, `new-${random(1e9)}`)
  const look = () => site.host(`cd ${project}; ${printOf('.')}`)
  site.host(`mkdir ${project}; cd ${project}; seq ${1 + random(9000)} > kept; seq 2 900 > replaced; git init -q`)
  site.flush(project)
  const before = look()
  let workspace
  return {
    isCutAfter: true,
    async call() {
      workspace = await site.pawl.workspaces.create({ project })
      await site.inside(workspace, 'echo new > replaced')
      await workspace.apply()
    },
    async check() {
      assert.equal(site.host(`cat ${project}/replaced`), 'new\n', 'an acknowledged apply was lost')
      await workspace.undo()
      assert.equal(look(), before, 'an apply cannot be undone')
      await erase(workspace)
    },
  }
}

function erase(workspace) {
  return workspace.remove({ force: true, forget: true, collect: false })
}

async function outcomeOf(child) {
  const [[status], stdout, stderr] = await Promise.all([
    once(child, 'close'),
    child.stdout.toArray(),
    child.stderr.toArray(),
  ])
  return { status, stdout: stdout.join(''), stderr: stderr.join('') }
}

const shared = Object.fromEntries(Object.keys(CALLS).map((verb) => [verb, fromCrashHarness(verb)]))

/** An apply comes twice, because it alone changes the user's files. */
export const PLANS = [
  ['cancelling an expiry', (site) => expiry(site, null)],
  ['a running once', (site, random) => effect(site, random, true)],
  ...Object.entries({ snapshot, apply: shared.apply, rule, revocation, fork }),
  ['extending an expiry', (site) => expiry(site, 2 * DAY_SECONDS)],
  ['a finished once', (site, random) => effect(site, random, false)],
  ...Object.entries(shared),
]
