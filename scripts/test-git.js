// Runs the Git tests with the machine's Git, and with the newest one in each format. Arguments name the runs to make.
// Those after `--` go to Vitest, in place of the list of files.
import { spawnSync } from 'node:child_process'
import { pinnedGit } from './pinned-tools.js'

const RUNS = {
  system: undefined,
  files: { refs: 'files', hash: 'sha1' },
  // The defaults of Git 3.
  reftable: { refs: 'reftable', hash: 'sha256' },
}
const FULL =
  'apply-repositories autorun both-commit git-index git-whole histories-of-commits host-git sparse taken-back'
const FILES = ['test/git.test.ts', ...FULL.split(' ').map((name) => `test/full/${name}.test.ts`)]
/** How many random histories each run compares with plain clones. */
const HISTORIES = process.env.PAWL_TEST_RUNS ?? '20'

const args = process.argv.slice(2)
const split = args.includes('--') ? args.indexOf('--') : args.length
const [names, filters] = [args.slice(0, split), args.slice(split + 1)]
const unknown = names.find((name) => !Object.hasOwn(RUNS, name))
if (unknown) {
  console.error(`there is no run named ${unknown}; choose from ${Object.keys(RUNS).join(', ')}`)
  process.exit(2)
}

const results = (names.length > 0 ? names : Object.keys(RUNS)).map((name) => {
  const PATH = RUNS[name] ? `${pinnedGit(RUNS[name])}:${process.env.PATH}` : process.env.PATH
  const env = { ...process.env, PATH, PAWL_TEST_RUNS: HISTORIES }
  const git = spawnSync('git', ['--version'], { env, encoding: 'utf8' }).stdout.trim()
  console.log(`\n${name}: ${git}`)
  const vitest = ['vitest', 'run', '--project', 'quick', '--project', 'full', ...(filters.length > 0 ? filters : FILES)]
  return { run: name, git, passed: spawnSync('npx', vitest, { env, stdio: 'inherit' }).status === 0 }
})
console.table(results)
process.exitCode = results.every(({ passed }) => passed) ? 0 : 1
