// Loads the CLI with V8's code cache, which saves a sixth of a short command's time. The cache is kept in PAWL_HOME,
// where no workspace can reach it.
import { readdirSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { programPath } from '../model/programs.ts'
import { CachedScript, ifPossible } from '../protocol/code-cache.ts'
import { COMPILED, pawlHome } from '../protocol/home.ts'

const file = programPath('cli')
const { ctimeMs, ino } = statSync(file)
const directory = join(pawlHome(), 'run')
const cacheFile = join(directory, `${COMPILED}${ino}-${ctimeMs}-${process.versions.v8}`)
const script = new CachedScript(file, cacheFile)
// The cache holds only code that has run, so save it after `run`, the verb that is used most.
if (!script.usedCache && process.argv[2] === 'run') process.once('exit', () => ifPossible(keep))
script.run(require)

function keep(): void {
  for (const old of readdirSync(directory)) if (old.startsWith(COMPILED)) rmSync(join(directory, old), { force: true })
  const draft = join(directory, `${COMPILED}${process.pid}`)
  writeFileSync(draft, script.toCache(), { mode: 0o600 })
  renameSync(draft, cacheFile)
}
