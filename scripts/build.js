// Builds dist/. On a fresh clone, and when npm installs from a Git URL, it first installs what that takes.
import { execFileSync } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { mendGlobalInstall } from './mend-global-install.js'

const root = fileURLToPath(new URL('..', import.meta.url))
const run = (program, args, env) => execFileSync(program, args, { cwd: root, env, stdio: ['ignore', 2, 2] })

mendGlobalInstall(root)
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

// CommonJS, because Node starts it sooner.
const program = {
  ...common,
  format: 'cjs',
  outdir: 'dist',
  outExtension: { '.js': '.cjs' },
  supported: { 'dynamic-import': false },
  define: { 'import.meta.url': 'ownUrl' },
  banner: { js: "'use strict'\nconst ownUrl = require('node:url').pathToFileURL(__filename)" },
}
// Every command pays for finding and loading the CLI's libraries, so they are built in, with their licences.
const licences = (...names) =>
  names.map((name) => `/* ${name}\n${readFileSync(join(root, 'node_modules', name, 'LICENSE'), 'utf8')}*/`).join('\n')
// Few commands need these, and the others should not have to parse them.
const apart = {
  name: 'apart',
  setup: ({ onResolve }) =>
    onResolve({ filter: /^(ws|modern-tar)$|\.\.\/adapters\/mcp\.ts$/ }, ({ path }) => ({
      path: `./${basename(path, '.ts')}.cjs`,
      external: true,
    })),
}

await Promise.all([
  build({
    ...program,
    entryPoints: { cli: 'src/cli/main.ts' },
    packages: 'bundle',
    mainFields: ['main'],
    plugins: [apart],
    footer: { js: licences('commander', 'picocolors') },
  }),
  build({
    ...program,
    entryPoints: { ws: 'node_modules/ws/index.js' },
    packages: 'bundle',
    // It does without these.
    external: ['bufferutil', 'utf-8-validate'],
    footer: { js: licences('ws') },
  }),
  build({
    ...program,
    entryPoints: { 'modern-tar': 'modern-tar' },
    packages: 'bundle',
    footer: { js: licences('modern-tar') },
  }),
  build({
    ...program,
    entryPoints: { mcp: 'src/adapters/mcp.ts' },
    packages: 'bundle',
    plugins: [apart],
    minify: true,
    footer: { js: licences('@modelcontextprotocol/server', 'zod') },
  }),
  build({
    ...program,
    entryPoints: {
      daemon: 'src/server/main.ts',
      copier: 'src/store/snapshot/copier.ts',
      supervisor: 'src/supervisor/main.ts',
      guest: 'src/supervisor/guest/main.ts',
      keeper: 'src/supervisor/keeper/keeper.ts',
      tracer: 'src/supervisor/tracer/tracer.ts',
    },
    plugins: [apart],
  }),
  build({
    ...common,
    entryPoints: { index: 'src/client/index.ts', state: 'src/state/index.ts' },
    format: 'esm',
    outdir: 'dist',
    // So that both throw the same class of error.
    splitting: true,
    chunkNames: 'shared',
  }),
])

if (process.argv.includes('--types')) run(join(root, 'node_modules/.bin/tsc'), ['-p', 'tsconfig.types.json'])
