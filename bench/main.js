// Measures pawl beside what it is compared with. Arguments pick the cases whose names contain them.
// With `--against CHECKOUT`, the other side of each case is that checkout's build of pawl.

import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from 'node:fs'
import { availableParallelism, cpus, release, tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { condaTool, pinnedTool } from '../scripts/pinned-tools.js'
import { compare, TABLE_HEAD, tableRow } from './compare.js'
import { measureCrowd, removeAll } from './crowd.js'
import { PROJECT_FILES, writeFiller, writeProject } from './fixture.js'
import { measureFreezes } from './freeze.js'
import { emptyHome, fullAndEmptyHome } from './home.js'
import { crossedMerges } from './merges.js'
import { measureNeighbours } from './neighbours.js'
import { pageWithFiles, pageWithSteps } from './page.js'
import { reading } from './reading.js'
import { saveToWatcher } from './saves.js'
import { measureScale } from './scale.js'
import { briefing, toolCall } from './sessions.js'
import { sshCommand } from './ssh.js'
import { daemonStart, tenantCreate, tenantList } from './tenants.js'
import { measureVm } from './vm.js'

const checkout = fileURLToPath(new URL('..', import.meta.url))
const { values: flags, positionals: wanted } = parseArgs({
  options: { against: { type: 'string' } },
  allowPositionals: true,
})
const root = realpathSync(mkdtempSync(join(tmpdir(), 'pawl-bench-')))
const [home, project, bare] = ['home', 'home/project', 'home/bare'].map((path) => join(root, path))
const cache = join(home, '.npm')
const env = { PATH: process.env.PATH, HOME: home, npm_config_update_notifier: 'false' }

const exec = (cwd, program, args, options) => execFileSync(program, args, { cwd, env, stdio: 'pipe', ...options })
const sh = (cwd, script) => exec(cwd, 'sh', ['-ec', script])
/** Neither side pays for flushing what the other wrote. */
const settle = () => sh(root, 'sync -f .')

async function buildAt(directory, name) {
  const [bin, data] = [join(directory, 'bin/pawl.cjs'), join(root, `data-${name}`)]
  const run = (cwd, args, PAWL_HOME = data) => exec(cwd, bin, args, { env: { ...env, PAWL_HOME } })
  const { connect } = await import(join(directory, 'dist/index.js'))
  return { name, bin, data, run, connect, pawl: (...args) => run(project, args) }
}

function setUp() {
  mkdirSync(project, { recursive: true })
  writeProject(project, checkout)
  sh(
    project,
    `git config --global user.name Bench; git config --global user.email bench@example.invalid; git config --global gc.auto 0
    git init -qb main; git add -A; git commit -qm first; git gc -q; git worktree add -q ../bare`,
  )
  // Something for the default rules to close.
  sh(
    home,
    'mkdir .ssh .aws; for file in project/.env .netrc .aws/credentials .ssh/id_ed25519 .ssh/config; do echo "# dummy" > $file; done',
  )
  // Fills the cache through the user's own registry settings. The measured installs are offline.
  const registry = exec(checkout, 'npm', ['config', 'get', 'registry'], { env: process.env }).toString().trim()
  exec(bare, 'npm', ['ci', '--ignore-scripts', '--cache', cache], { env: process.env })
  writeFileSync(join(home, '.npmrc'), `registry=${registry}\noffline=true\naudit=false\nfund=false\n`)
}

/** A command in a new workspace through the CLI, so with its checkpoint, against the same in a plain checkout. */
function command({ pawl }, script, clean) {
  let runs = 0
  const prepare = () => {
    if (runs++ > 0) pawl('rm', 'build', '--force')
    pawl('run', '--new', 'build', 'true')
    settle()
  }
  return {
    pawl: { prepare, work: () => pawl('run', '-w', 'build', 'sh', '-ec', script) },
    other: { prepare: () => sh(bare, `rm -rf ${clean}; sync -f .`), work: () => sh(bare, script) },
    done: () => pawl('rm', 'build', '--force'),
  }
}

/** Each sets itself up beside the plain checkout, and gives the way to take a snapshot. */
const SNAPSHOTTERS = {
  git() {
    const directory = mkdtempSync(join(root, 'shadow-'))
    const shadow = `git --git-dir='${directory}' --work-tree=.`
    sh(directory, 'git init -q --bare')
    return { cwd: bare, snapshot: () => sh(bare, `${shadow} add -A && ${shadow} write-tree`) }
  },
  jj() {
    const [jj, cwd] = [condaTool('jj'), mkdtempSync(join(root, 'jj-'))]
    sh(cwd, `git -C '${project}' archive HEAD | tar -x; '${jj}' git init --no-colocate`)
    return { cwd, snapshot: () => exec(cwd, jj, ['util', 'snapshot', '--quiet']) }
  },
}

/** pawl's side runs a shell that writes the file. The other side is given the write for free. */
async function oneFileStep({ connect, data }, snapshotter, { pending = 0, beside } = {}) {
  const workspace = await (await connect({ home: data })).workspaces.create({ project, follow: true })
  const { cwd, snapshot } = SNAPSHOTTERS[snapshotter]()
  if (pending > 0) {
    writeFiller(join(bare, 'pending'), pending)
    await workspace.exec(['cp', '-r', join(bare, 'pending'), '.'])
  }
  if (beside) await workspace.exec(['sh', '-c', beside], { background: true })
  sh(root, 'sleep 1')
  snapshot()
  settle()
  const file = 'text/area0/part0/file0.txt'
  let edits = 0
  const step = async () => {
    const { changes } = await workspace.exec(['sh', '-c', `echo ${++edits} > ${file}`])
    if (changes.length !== 1) throw new Error(`the step recorded ${changes.length} changes`)
  }
  return {
    pawl: { work: step },
    other: { prepare: () => writeFileSync(join(cwd, file), `${++edits}\n`), work: snapshot },
    done: () => workspace.remove({ force: true }).then(() => sh(bare, `rm -rf pending; git checkout -q ${file}`)),
  }
}

function warmRun({ run }, cwd, [program, ...args] = [process.execPath, '-e', '0']) {
  return {
    pawl: { work: () => run(cwd, ['run', '--', 'true']) },
    other: { work: () => exec(cwd, program, args) },
  }
}

function addWorktree() {
  const work = () => exec(project, 'git', ['worktree', 'add', '-q', '--detach', mkdtempSync(join(root, 'tree-'))])
  return { prepare: settle, work }
}

/** Each round has an empty PAWL_HOME whose daemon is running. */
function firstSnapshot({ run, name }) {
  let homes = 0
  const fresh = (...args) => run(project, args, join(root, `data-${name}-${homes}`))
  const prepare = () => {
    fresh('daemon', 'stop')
    homes++
    fresh('daemon', 'start')
    settle()
  }
  return {
    pawl: { prepare, work: () => fresh('create', 'first') },
    other: addWorktree(),
    done: () => fresh('daemon', 'stop'),
  }
}

/** curl times itself, so that neither side's start counts. */
async function relay({ pawl }) {
  const code = `const block = Buffer.alloc(2 ** 20)
    const server = require('http').createServer((_, reply) => require('stream').Readable.from(Array(1024).fill(block)).pipe(reply))
    server.listen(0, '127.0.0.1', () => console.log(server.address().port))`
  const server = spawn(process.execPath, ['-e', code], { stdio: ['ignore', 'pipe', 'inherit'] })
  const host = `localhost:${Number(await once(server.stdout, 'data'))}`
  const curl = ['-sSf', '-o', '/dev/null', '-w', '%{time_total}', host]
  const seconds = (printed) => ({ ms: 1000 * Number(printed) })
  pawl('rule', 'allow', '--host', host)
  return {
    pawl: { work: () => seconds(pawl('run', 'curl', ...curl)) },
    other: { work: () => seconds(exec(bare, 'curl', curl)) },
    done: () => server.kill(),
  }
}

/** From a workspace with a pending file, so that the fork has a layer to share. */
async function forkAndRun({ connect, data }, { inARow } = {}) {
  const parent = await (await connect({ home: data })).workspaces.create({ project })
  await parent.files.write('pending', 'x')
  const forks = []
  const work = async () => (await parent.fork().then(([fork]) => forks.push(fork) && fork)).exec(['true'])
  // The daemon's spare supervisor starts while neither side is timed.
  const rest = () => sh(root, 'sleep 1; sync -f .')
  const prepare = () => rest() && inARow && work()
  return {
    pawl: { prepare, work },
    other: { ...addWorktree(), prepare: rest },
    done: () => removeAll([parent, ...forks]),
  }
}

/** Against a fork of the workspace that the template was saved from. */
async function templateAndRun({ connect, data }) {
  const pawl = await connect({ home: data })
  const parent = await pawl.workspaces.create({ project })
  await parent.files.write('pending', 'x')
  await pawl.templates.save('bench', { workspace: parent })
  const made = []
  const run = (workspace) => made.push(workspace) && workspace.exec(['true'])
  const prepare = () => sh(root, 'sleep 1; sync -f .')
  return {
    pawl: { prepare, work: async () => run(await pawl.workspaces.create({ template: 'bench' })) },
    other: { prepare, work: async () => run((await parent.fork())[0]) },
    done: () => pawl.templates.remove('bench').then(() => removeAll([parent, ...made])),
  }
}

async function execTrue({ connect, data }) {
  const workspace = await (await connect({ home: data })).workspaces.create({ project })
  return {
    pawl: { work: () => workspace.exec(['true']) },
    other: { work: () => once(spawn('true', { cwd: bare, env }), 'close') },
    done: () => removeAll([workspace]),
  }
}

const tsc = join(checkout, 'node_modules/.bin/tsc')
const [ONE_IN_SEVEN, RG] = [0.143, 'rg -c -e pick7 -e unit7 .']
const read = (command, options) => (build) => reading(build, { project, bare, env }, command, options)
/** Each has a name, the other side, the target, the rounds, its maker, and perhaps a target against another build. */
const CASES = [
  ['first snapshot', '`git worktree add`', 1.2, 7, firstSnapshot],
  [
    'warm `pawl run -- true`',
    '`srt true`',
    0.2,
    41,
    (build) => warmRun(build, project, [join(pinnedTool('srt'), 'srt'), 'true']),
  ],
  ['warm `pawl run -- true`', '`node -e 0`', 3, 41, (build) => warmRun(build, project)],
  ['warm `run`, in a home of 200,000 files', 'an empty home', 1.1, 41, (build) => fullAndEmptyHome(build, root), 1.1],
  ['warm `run`, in an empty home', '`node -e 0`', 3, 41, (build) => emptyHome(build, root), 1.1],
  ['one-file step, SDK', 'shadow Git', ONE_IN_SEVEN, 41, (build) => oneFileStep(build, 'git')],
  ['one-file step, SDK', 'jujutsu', ONE_IN_SEVEN, 41, (build) => oneFileStep(build, 'jj')],
  [
    'one-file step, 20,000 files pending',
    'shadow Git',
    ONE_IN_SEVEN,
    41,
    (build) => oneFileStep(build, 'git', { pending: PROJECT_FILES }),
  ],
  [
    'one-file step, beside an idle service',
    'shadow Git',
    ONE_IN_SEVEN,
    41,
    (build) => oneFileStep(build, 'git', { beside: 'exec sleep 3600 > /tmp/service.log' }),
  ],
  ['C build, `make -j2`', 'native', 1.2, 7, (build) => command(build, 'make -s -j2', 'out')],
  ['`tsc`, 300 modules', 'native', 1.2, 7, (build) => command(build, `'${tsc}'`, 'out')],
  ['`npm ci`, offline', 'native', 1.4, 7, (build) => command(build, 'npm ci --ignore-scripts', 'node_modules')],
  ['`git status`', 'native', 2.5, 41, read('git status')],
  ['`git status`, `record: writes`', 'native', 1.5, 41, read('git status', { record: 'writes' })],
  ['`rg`', 'native', 4.5, 21, read(RG)],
  ['`rg`, with its checkpoint', 'native', 4.5, 21, read(RG, { isWhole: true })],
  ['`rg`, `record: writes`', 'native', 1.5, 21, read(RG, { record: 'writes' })],
  ['a fork through its first command, SDK', '`git worktree add`', 0.1, 21, forkAndRun],
  ['a workspace from a template through its first command', 'a fork', 1.2, 21, templateAndRun],
  ['a fork straight after another', '`git worktree add`', 0.1, 21, (build) => forkAndRun(build, { inARow: true })],
  ['crossed merges, after 50 rounds', 'after 5', 1.5, 11, (build) => crossedMerges(build, { project })],
  ['`exec` of `true`, SDK', '`spawn`', 5, 201, execTrue],
  ['what a Claude Code tool call gains', '`node -e 0`', 2, 7, (build) => toolCall(build, { root, project, bare, env })],
  ['a briefing after 10,000 steps', 'one after 100', 2, 101, (build) => briefing(build, { project })],
  ['the page, with 10,000 steps', 'with 100', 3, 11, (build) => pageWithSteps(build, { project, env })],
  ['the page, with 30,000 changed files', 'with 100', 3, 11, (build) => pageWithFiles(build, { project, env })],
  ['a save reaches a watcher', 'native, or 10 ms', 10, 11, (build) => saveToWatcher(build, { project, bare, env, sh })],
  ['a command over SSH', '`sshd` on loopback', 1.5, 41, (build) => sshCommand(build, { root, env })],
  [
    "the daemon's start, with 1,000 tenants",
    'with ten workspaces',
    1.5,
    7,
    (build) => daemonStart(build, { root, env }),
  ],
  ['`create`, with 1,000 tenants', 'with ten workspaces', 1.5, 41, (build) => tenantCreate(build, { root, env })],
  ['`ls`, with 1,000 tenants', 'with ten workspaces', 1.5, 101, (build) => tenantList(build, { root, env })],
  ['1 GiB through the relay', 'direct loopback', 10, 7, relay],
]

try {
  setUp()
  const builds = [
    await buildAt(checkout, 'own'),
    ...(flags.against ? [await buildAt(resolve(flags.against), 'other')] : []),
  ]
  const user = process.getuid() === 0 ? 'root' : 'unprivileged'
  console.log(
    `${availableParallelism()} cores (${cpus()[0].model}), Linux ${release()}, Node ${process.version}, ${user}\n\n${TABLE_HEAD}`,
  )
  for (const [name, against, limit, rounds, make, buildLimit = 1.05] of CASES) {
    if (wanted.length > 0 && !wanted.some((word) => name.includes(word))) continue
    if (flags.against && /relay|SSH|watcher|Claude|briefing|crossed|tenants/.test(name)) continue
    const sides = []
    for (const build of builds) {
      // Holds the project's snapshot while other workspaces come and go.
      if (make !== firstSnapshot) build.pawl('status')
      sides.push(await make(build))
    }
    const [own, other] = sides
    // Two builds differ by little, so the quick cases take more rounds to show it.
    const result = other
      ? await compare(rounds >= 41 ? 401 : rounds, { pawl: own.pawl, other: other.pawl })
      : await compare(rounds, own)
    console.log(other ? tableRow(name, 'the other build', buildLimit, result) : tableRow(name, against, limit, result))
    for (const each of sides) await each.done?.()
  }
  const isWanted = (part) => !flags.against && (wanted.length === 0 || wanted.includes(part))
  if (isWanted('scale')) await measureScale(builds[0], { home, sh })
  if (isWanted('neighbours')) await measureNeighbours(builds[0], { home, project, sh, exec })
  if (isWanted('freeze')) console.log(await measureFreezes(builds[0], { root, project }))
  if (isWanted('awake')) console.log(await measureCrowd(builds[0], project))
  if (isWanted('vm')) await measureVm(builds[0], { root, project, cache: join(checkout, '.cache/bench'), env })
} finally {
  sh(
    '/',
    `for home in '${root}'/data-*; do PAWL_HOME=$home '${checkout}/bin/pawl.cjs' daemon stop; done; chmod -R u+rwX '${root}'; rm -rf '${root}'`,
  )
}
