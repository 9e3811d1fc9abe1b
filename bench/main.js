// Measures pawl beside what it is compared with. Arguments pick the cases whose names contain them.
import { execFileSync } from 'node:child_process'
import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from 'node:fs'
import { availableParallelism, cpus, release, tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { connect } from '../dist/index.js'
import { compare, TABLE_HEAD, tableRow } from './compare.js'
import { PROJECT_FILES, writeFiller, writeProject } from './fixture.js'

const checkout = fileURLToPath(new URL('..', import.meta.url))
const bin = join(checkout, 'bin/pawl.cjs')
const root = realpathSync(mkdtempSync(join(tmpdir(), 'pawl-bench-')))
const [home, project, bare] = ['home', 'home/project', 'home/bare'].map((path) => join(root, path))
const cache = join(home, '.npm')
const env = { PATH: process.env.PATH, HOME: home, PAWL_HOME: join(root, 'data'), npm_config_update_notifier: 'false' }

const exec = (cwd, program, args, options) => execFileSync(program, args, { cwd, env, stdio: 'pipe', ...options })
const sh = (cwd, script) => exec(cwd, 'sh', ['-ec', script])
const pawl = (...args) => exec(project, bin, args)
/** Neither side pays for flushing what the other wrote. */
const settle = () => sh(root, 'sync -f .')

function setUp() {
  mkdirSync(project, { recursive: true })
  writeProject(project, checkout)
  sh(
    project,
    `git config --global user.name Bench; git config --global user.email bench@example.invalid; git config --global gc.auto 0
    git init -qb main; git add -A; git commit -qm first; git gc -q; git worktree add -q ../bare`,
  )
  // Fills the cache through the user's own registry settings. The measured installs are offline.
  const registry = exec(checkout, 'npm', ['config', 'get', 'registry'], { env: process.env }).toString().trim()
  exec(bare, 'npm', ['ci', '--ignore-scripts', '--cache', cache], { env: process.env })
  writeFileSync(join(home, '.npmrc'), `registry=${registry}\noffline=true\naudit=false\nfund=false\n`)
}

/** A command in a new workspace through the CLI, so with its checkpoint, against the same in a plain checkout. */
function command(script, clean) {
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

/** pawl's side runs a shell that writes the file. Git's side is given the write for free. */
async function oneFileStep(pending) {
  const workspace = await (await connect({ home: env.PAWL_HOME })).workspaces.create({ project, follow: true })
  const shadow = `git --git-dir='${root}/shadow-${pending}' --work-tree=.`
  const snapshot = () => sh(bare, `${shadow} add -A && ${shadow} write-tree`)
  if (pending > 0) {
    writeFiller(join(bare, 'pending'), pending)
    await workspace.exec(['cp', '-r', join(bare, 'pending'), '.'])
  }
  sh(bare, `git init -q --bare '${root}/shadow-${pending}'; sleep 1`)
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
    other: { prepare: () => writeFileSync(join(bare, file), `${++edits}\n`), work: snapshot },
    done: () => workspace.remove({ force: true }).then(() => sh(bare, 'rm -rf pending')),
  }
}

function warmRun(cwd) {
  return {
    pawl: { work: () => exec(cwd, bin, ['run', '--', 'true']) },
    other: { work: () => exec(cwd, process.execPath, ['-e', '0']) },
  }
}

/** Each round has an empty PAWL_HOME whose daemon is running. */
function firstSnapshot() {
  let homes = 0
  let trees = 0
  const fresh = (...args) => exec(project, bin, args, { env: { ...env, PAWL_HOME: join(root, `first-${homes}`) } })
  const prepare = () => {
    fresh('daemon', 'stop')
    homes++
    fresh('daemon', 'start')
    settle()
  }
  return {
    pawl: { prepare, work: () => fresh('create', 'first') },
    other: {
      prepare: settle,
      work: () => exec(project, 'git', ['worktree', 'add', '-q', '--detach', join(root, `tree-${trees++}`)]),
    },
    done: () => fresh('daemon', 'stop'),
  }
}

function tinyProject() {
  sh(home, 'mkdir tiny; echo x > tiny/file')
  return join(home, 'tiny')
}

const tsc = join(checkout, 'node_modules/.bin/tsc')
const CASES = [
  ['first snapshot', '`git worktree add`', 1.5, 7, firstSnapshot],
  ['warm `pawl run -- true`', '`node -e 0`', 3, 41, () => warmRun(project)],
  ['the same, in a one-file project', '`node -e 0`', 3, 41, () => warmRun(tinyProject())],
  ['one-file step, SDK', 'shadow Git', 0.2, 41, () => oneFileStep(0)],
  ['one-file step, 20,000 files pending', 'shadow Git', 0.2, 41, () => oneFileStep(PROJECT_FILES)],
  ['C build, `make -j2`', 'native', 1.25, 7, () => command('make -s -j2', 'out')],
  ['`tsc`, 300 modules', 'native', 1.25, 7, () => command(`'${tsc}'`, 'out')],
  ['`npm ci`, offline', 'native', 1.5, 7, () => command('npm ci --ignore-scripts', 'node_modules')],
]

try {
  setUp()
  const wanted = process.argv.slice(2)
  const user = process.getuid() === 0 ? 'root' : 'unprivileged'
  console.log(
    `${availableParallelism()} cores (${cpus()[0].model}), Linux ${release()}, Node ${process.version}, ${user}\n\n${TABLE_HEAD}`,
  )
  for (const [name, against, limit, rounds, make] of CASES) {
    if (wanted.length > 0 && !wanted.some((word) => name.includes(word))) continue
    // Holds the project's snapshot while other workspaces come and go.
    if (make !== firstSnapshot) pawl('status')
    const sides = await make()
    console.log(tableRow(name, against, limit, await compare(rounds, sides)))
    await sides.done?.()
  }
} finally {
  sh(
    '/',
    `for home in '${root}'/data '${root}'/first-*; do PAWL_HOME=$home '${bin}' daemon stop; done; chmod -R u+rwX '${root}'; rm -rf '${root}'`,
  )
}
