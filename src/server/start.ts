// Loads the daemon with the code cache that the build made. With `--compile`, it makes that cache. It is built twice: as
// `daemon.cjs`, and as `worker.cjs` for a cluster's worker.
import { writeFileSync } from 'node:fs'
import { setFlagsFromString } from 'node:v8'
import { packagePath, programPath } from '../model/programs.ts'
import { CachedScript } from '../protocol/code-cache.ts'

const program = String(import.meta.url).endsWith('/worker.cjs') ? 'worker-server' : 'server'
const file = programPath(program)
const cacheFile = packagePath(`dist/${program}.cache`)

if (process.argv[2] === '--compile') {
  // V8 would otherwise compile each function only when it is first called.
  setFlagsFromString('--no-lazy')
  const script = new CachedScript(file)
  // V8 accepts a cache only under the flags that it was saved with.
  setFlagsFromString('--lazy')
  writeFileSync(cacheFile, script.toCache())
} else {
  new CachedScript(file, cacheFile).run(require)
}
