// Builds dist/. On a fresh clone, and when npm installs from a Git URL, it first installs what that takes.
import { execFileSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

const root = fileURLToPath(new URL('..', import.meta.url))
const run = (program, args, env) => execFileSync(program, args, { cwd: root, env, stdio: ['ignore', 2, 2] })

if (!['esbuild', 'vitest', 'koffi'].every((name) => existsSync(join(root, 'node_modules', name)))) {
  // `npm install --global` hands its settings down to this script.
  const inherited = /^npm_config_(global|prefix|location|local_prefix|omit|dry_run)$/i
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !inherited.test(name)))
  run('npm', ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'], env)
}

const { build } = await import('esbuild')
const common = {
  absWorkingDir: root,
  bundle: true,
  packages: 'external',
  platform: 'node',
  target: 'node20.19',
  logLevel: 'warning',
}

await Promise.all([
  // CommonJS, because Node starts it sooner.
  build({
    ...common,
    entryPoints: {
      cli: 'src/cli/main.ts',
      daemon: 'src/server/main.ts',
      copier: 'src/store/snapshot/copier.ts',
      supervisor: 'src/supervisor/main.ts',
      keeper: 'src/supervisor/keeper/keeper.ts',
      tracer: 'src/supervisor/tracer/tracer.ts',
    },
    format: 'cjs',
    outdir: 'dist',
    outExtension: { '.js': '.cjs' },
    supported: { 'dynamic-import': false },
    define: { 'import.meta.url': 'ownUrl' },
    banner: { js: "'use strict'\nconst ownUrl = require('node:url').pathToFileURL(__filename)" },
  }),
  build({ ...common, entryPoints: ['src/client/index.ts'], format: 'esm', outfile: 'dist/index.js' }),
])

if (process.argv.includes('--types')) run(join(root, 'node_modules/.bin/tsc'), ['-p', 'tsconfig.types.json'])
