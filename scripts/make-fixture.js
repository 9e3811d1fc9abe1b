// Writes a fixture into test/fixtures: projects and their PAWL_HOME, as one build of pawl stores them.
//
//   node scripts/make-fixture.js [--checkout DIRECTORY] [basics|histories]
//
// The name picks a script in scripts/fixtures. `--checkout` names a built checkout of the pawl to run, by default this one.
// Make both fixtures once for each released format. They are never written again.
import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { DatabaseSync } from '@photostructure/sqlite'
import { CACHE, VM_POLICY } from '../test/support/guest-image.js'

const here = fileURLToPath(new URL('..', import.meta.url))
const { values, positionals } = parseArgs({ options: { checkout: { type: 'string' } }, allowPositionals: true })
const checkout = resolve(values.checkout ?? here)
const name = positionals[0] ?? 'basics'
const script = join(here, `scripts/fixtures/${name}.sh`)
if (!existsSync(script)) throw new Error(`there is no ${script}`)

const root = mkdtempSync('/tmp/pawl-fixture-')
const env = {
  PATH: `${root}/bin:/usr/bin:/bin`,
  HOME: `${root}/home`,
  PAWL_HOME: `${root}/data`,
  XDG_CACHE_HOME: CACHE,
  CHECKOUT: checkout,
  VM_POLICY,
}

mkdirSync(env.HOME)
mkdirSync(`${root}/bin`)
symlinkSync(join(checkout, 'bin/pawl.cjs'), `${root}/bin/pawl`)
symlinkSync(process.execPath, `${root}/bin/node`)
try {
  execFileSync('sh', ['-ec', `trap 'pawl daemon stop' EXIT; . "$1"`, 'sh', script], {
    cwd: env.HOME,
    env,
    stdio: ['ignore', 2, 2],
  })
  const catalog = new DatabaseSync(`${root}/data/catalog.db`)
  const format = catalog.prepare('PRAGMA user_version').get().user_version
  const file = join(here, `test/fixtures/format-${format}${name === 'basics' ? '' : `-${name}`}.tar.gz`)
  if (existsSync(file)) throw new Error(`${file} exists`)
  const flags = ['--format=posix', '--owner=0', '--group=0', '--exclude=data/run']
  execFileSync('tar', ['-czf', file, ...flags, '-C', root, 'data', 'home'])
} finally {
  execFileSync('chmod', ['-R', 'u+rwX', root])
  rmSync(root, { recursive: true })
}
