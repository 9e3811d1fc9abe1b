// Whenever pawl calls a check fresh, the plain command passes. PAWL_TEST_SEED and PAWL_TEST_RUNS vary the histories.
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { Playground } from '../support/playground.ts'
import { seeded } from '../support/seeded.ts'

const [FIRST, RUNS] = [Number(process.env.PAWL_TEST_SEED ?? 1), Number(process.env.PAWL_TEST_RUNS ?? 1)]
const ACTIONS_IN_HISTORY = 30

/** Each prints all that its check uses, and the check fails if that has the word BAD. */
const PROBES = {
  file: 'cat a',
  absent: 'cat optional 2> /dev/null',
  listing: 'ls d',
  link: 'cat link 2> /dev/null',
  variable: 'echo "$MODE"',
  program: 'tool',
  outside: 'ls ~/data; cat ~/data/x',
}
const checkOf = (name) => `! { ${PROBES[name]}; } | grep -q BAD`

const SETUP = `git init -qb main; mkdir d ~/data ~/good ~/bad ~/none; echo good | tee a b d/x other ~/data/x; ln -s a link
  echo 'echo good' > ~/good/tool; echo 'echo BAD' > ~/bad/tool; chmod +x ~/*/tool; git add .; git commit -qm first`

const EDITS = [
  ...['a', 'b', 'other', 'optional', 'd/x'].flatMap((file) => [`echo good > ${file}`, `echo BAD > ${file}`]),
  ...[
    'touch a',
    'date +%N >> other',
    'rm -f optional',
    'touch d/BAD',
    'rm -f d/BAD',
    'ln -sfn b link',
    'ln -sfn a link',
  ],
  ...['touch ~/data/BAD', 'rm -f ~/data/BAD', 'echo BAD > ~/data/x', 'echo good > ~/data/x'],
]
const VARIABLES = [
  ...[undefined, 'BAD'].map((MODE) => ({ MODE })),
  ...[undefined, '1'].map((UNUSED) => ({ UNUSED })),
  ...['1', '2'].map((id) => ({ TERM: `xterm-${id}`, TMUX_PANE: `%${id}`, SHLVL: id })),
]
const PATHS = [['good'], ['none', 'good'], ['good', 'bad'], ['bad', 'good']]

class Trial {
  workspaces = ['default']
  workspace = 'default'
  /** What each probe printed when its check ran, by workspace and step. */
  printed = new Map()
  done = []

  constructor(draw, tally) {
    this.box = new Playground(SETUP).showing('~/data', '~/good', '~/bad', '~/none')
    this.pick = (choices) => choices[draw(choices.length)]
    this.tally = tally
    this.usualPath = this.box.env.PATH
    this.path(PATHS[0])
  }

  play() {
    for (const name of Object.keys(PROBES)) this.check(name)
    const actions = ['edit', 'edit', 'edit', 'hostEdit', 'undo', 'undo', 'sync', 'fork', 'move', 'set', 'set', 'path']
    for (let left = ACTIONS_IN_HISTORY; left > 0; left--) {
      const action = this.pick([...actions, 'apply', 'check', 'check', 'check', 'check'])
      this.done.push(`${action} ${JSON.stringify(this[action]())}`)
      this.compare()
    }
    this.box.dispose()
  }

  pawl = (verb, ...args) => this.box.pawl(verb, '-w', this.workspace, ...args)
  edit = (script = this.pick(EDITS)) => [script, this.pawl('run', '--', 'sh', '-c', script).status]
  hostEdit = (script = this.pick(EDITS)) => [script, this.box.host(script)]
  undo = () => this.pawl('undo').status
  sync = () => this.pawl('sync').status
  set = (variables = this.pick(VARIABLES)) => Object.assign(this.box.env, variables) && variables

  move() {
    this.workspace = this.pick(this.workspaces)
    return this.workspace
  }

  fork() {
    const name = `fork${this.workspaces.length}`
    expect(this.pawl('fork', name).status).toBe(0)
    this.workspaces.push(name)
    this.workspace = name
  }

  path(names = this.pick(PATHS)) {
    this.box.env.PATH = [...names.map((name) => join(this.box.home, name)), this.usualPath].join(':')
    return names
  }

  check(name = this.pick(Object.keys(PROBES))) {
    const [{ step }] = JSON.parse(this.pawl('check', '--json', name, '--', 'sh', '-c', checkOf(name)).stdout)
    this.printed.set(`${this.workspace} ${step}`, this.probe()[name])
    return name
  }

  /** What `--require` lets through passes on the host. */
  apply() {
    const [name, paths] = [this.pick(Object.keys(PROBES)), this.pick([[], [], ['a'], ['d', 'link']])]
    const { status } = this.pawl('apply', '--require', name, ...paths)
    if (status === 0) expect(this.box.exec('sh', ['-c', checkOf(name)]).status, this.done.join('\n')).toBe(0)
    this.count(status === 0 ? 'applies that passed on the host' : 'applies refused')
    return [name, paths, status]
  }

  /** Runs every probe outside pawl, on a copy of what a command in the workspace finds. */
  probe() {
    const copy = join(this.box.root, 'copy')
    const script = `rm -rf '${copy}'; mkdir '${copy}'; cd '${copy}'
      pawl run -q --project ~/app -w ${this.workspace} -- tar -c -C ~ --exclude .git app data < /dev/null | tar -x
      cd app; export HOME='${copy}'; set +e; ${Object.values(PROBES).join("; printf '\\0'; ")}; true`
    const outputs = this.box.host(script).split('\0')
    return Object.fromEntries(Object.keys(PROBES).map((name, at) => [name, outputs[at]]))
  }

  compare() {
    const checks = JSON.parse(this.pawl('check', '--list', '--json').stdout)
    const now = this.probe()
    for (const { name, status, changed, step, workspace = this.workspace } of checks) {
      const isNeedless = status === 'stale' && now[name] === this.printed.get(`${workspace} ${step}`)
      const cause = changed.every((each) => each.startsWith('$')) ? 'a variable that it did not use' : 'a file'
      if (status === 'fresh') expect(now[name], `${name} after\n${this.done.join('\n')}`).not.toContain('BAD')
      this.count(isNeedless ? `stale for ${cause}, with nothing that it used changed` : status)
    }
  }

  count(what) {
    this.tally[what] = (this.tally[what] ?? 0) + 1
  }
}

test('after random edits, syncs, undos, forks and changes of variables, a fresh check passes', { timeout: 0 }, () => {
  const tally = {}
  for (let seed = FIRST; seed < FIRST + RUNS; seed++) new Trial(seeded(seed), tally).play()
  if (process.env.PAWL_TEST_RUNS) console.log(tally)
  expect(tally.fresh).toBeGreaterThan(RUNS * 10)
  expect(tally.stale).toBeGreaterThan(RUNS)
  expect(tally['stale for a file, with nothing that it used changed'] ?? 0).toBeLessThan(tally.fresh / 10)
})
