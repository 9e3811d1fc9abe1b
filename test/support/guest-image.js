// Builds the image that the tests of virtual machines share, the way a first use does, and boots its template.
import { execFileSync } from 'node:child_process'
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

const checkout = fileURLToPath(new URL('../..', import.meta.url))
export const CACHE = join(checkout, '.cache')
export const VM_POLICY = 'engine: vm\nimage: { packages: [redis-server, gdb] }\nresources: { memory: 512MiB }\n'

export default function setup() {
  const root = mkdtempSync(join(tmpdir(), 'pawl-test-'))
  const cwd = join(root, 'app')
  const { PATH, http_proxy, PAWL_DEBIAN_MIRROR } = process.env
  const env = { PATH, http_proxy, PAWL_DEBIAN_MIRROR, HOME: root, PAWL_HOME: join(root, 'data'), XDG_CACHE_HOME: CACHE }
  const pawl = (...args) => execFileSync(join(checkout, 'bin/pawl.cjs'), args, { cwd, env, stdio: ['ignore', 2, 2] })
  mkdirSync(cwd)
  writeFileSync(join(cwd, 'pawl.yaml'), VM_POLICY)
  try {
    pawl('trust')
    pawl('run', '--rm', 'true')
  } finally {
    pawl('daemon', 'stop')
    rmSync(root, { recursive: true })
  }
}
