// With arguments this is pawl. Without, it shows pawl on a copy of examples/tidy, in a home of its own.
import { spawnSync } from 'node:child_process'
import { cpSync, mkdtempSync, realpathSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

const inCheckout = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url))
const bin = inCheckout('bin/pawl.cjs')

const TOUR = [
  ['The build says that it succeeded. pawl says what else it did.', 'pawl run -- ./build.sh'],
  ['The kernel saw which program deleted the fixtures.', 'pawl show'],
  ['The real files were never touched.', 'ls . fixtures'],
  ['Take the step back.', 'pawl undo'],
  ['Mend the script and build again.', "pawl run -- sh -c 'sed -i /^rm/d build.sh && ./build.sh'"],
  ['Look before keeping it.', 'pawl diff -- build.sh'],
  ['Only now do the real files change.', 'pawl apply'],
  ['The build is there, and so are the fixtures.', 'ls out fixtures'],
]

function tour() {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'pawl-tour-')))
  const cwd = join(root, 'home/tidy')
  const env = {
    ...process.env,
    HOME: join(root, 'home'),
    PAWL_HOME: join(root, 'data'),
    PAWL_URL: '',
    PAWL_WORKSPACE: '',
  }
  const run = (line, stdio) =>
    spawnSync('sh', ['-c', `pawl() { node "$0" "$@"; }; ${line}`, bin], { cwd, env, stdio }).status
  cpSync(inCheckout('examples/tidy'), cwd, { recursive: true })
  try {
    for (const [remark, line] of TOUR) {
      console.log(`\n# ${remark}\n$ ${line}`)
      const status = run(line, ['ignore', 1, 1])
      if (status !== 0) return status ?? 1
    }
    return 0
  } finally {
    run(`pawl daemon stop; chmod -R u+rwX '${root}'; rm -rf '${root}'`, 'ignore')
  }
}

if (process.argv.length > 2) {
  // npm runs scripts in the checkout, and the user means where they typed.
  process.chdir(process.env.INIT_CWD ?? '.')
  process.env.PWD = process.cwd()
  await import(bin)
} else {
  process.exitCode = tour()
}
