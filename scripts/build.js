// Builds dist/. On a fresh clone, and when npm installs from a Git URL, it first installs what that takes.
import { execFileSync } from 'node:child_process'
import { appendFileSync, existsSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { basename, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { mendGlobalInstall } from './mend-global-install.js'
import { spellOutWireTypes } from './wire-types.js'

const root = fileURLToPath(new URL('..', import.meta.url))
const run = (program, args, env, shell) =>
  execFileSync(program, args, { cwd: root, env, shell, stdio: ['ignore', 2, 2] })

mendGlobalInstall(root)
if (!['esbuild', 'vitest', 'koffi', 'preact'].every((name) => existsSync(join(root, 'node_modules', name)))) {
  // `npm install --global` hands its settings down to this script.
  const inherited = /^npm_config_(global|prefix|location|local_prefix|omit|dry_run)$/i
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !inherited.test(name)))
  // Through the shell, because on Windows npm is a batch file.
  run('npm ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error', [], env, true)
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
const web = { ...common, platform: 'browser', target: 'es2023', minify: true, outdir: 'dist/web', entryNames: '[name]' }
// Few commands need these, and the others should not have to parse them.
const LIBRARIES = [
  'ssh2',
  'prom-client',
  'busboy',
  'modern-tar',
  'aws4fetch',
  'fast-xml-parser',
  'jose',
  'openid-client',
  'pg',
  '@opentelemetry/otlp-transformer',
]
const apart = {
  name: 'apart',
  setup: ({ onResolve }) =>
    onResolve({ filter: new RegExp(`^(ws|${LIBRARIES.join('|')})$|\\.\\./adapters/mcp\\.ts$`) }, ({ path }) => ({
      path: `./${basename(path, '.ts')}.cjs`,
      external: true,
    })),
}

// The same goes for these parts of Node. Each function in their place loads the real one when it is called.
const onFirstUse = {
  name: 'on first use',
  setup({ onResolve, onLoad }) {
    onResolve(
      { filter: /^node:(child_process|crypto|readline|fs\/promises|stream\/consumers)$/ },
      ({ path, namespace }) => (namespace === 'late' ? { external: true } : { path, namespace: 'late' }),
    )
    onLoad({ filter: /./, namespace: 'late' }, async ({ path }) => ({
      contents: Object.entries(await import(path))
        .filter(([name, value]) => typeof value === 'function' && /^[a-z]/.test(name) && name !== 'default')
        .map(([name]) => `export const ${name} = (...args) => require('${path}').${name}(...args)`)
        .join('\n'),
    }))
  },
}

// zod would bring its messages in dozens of languages, and pawl uses only the English ones.
const englishOnly = {
  name: 'English only',
  setup: ({ onLoad }) =>
    onLoad({ filter: /\/zod\/v4\/locales\/index\.js$/ }, () => ({
      contents: "export { default as en } from './en.js'",
    })),
}

/** Builds the libraries in, and ends each file with their licences. */
async function bundle(options) {
  const { metafile } = await build({ ...options, packages: 'bundle', metafile: true })
  for (const [file, { inputs }] of Object.entries(metafile.outputs)) {
    const used = Object.keys(inputs).flatMap((input) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? [])
    const licences = [...new Set(used)].map((library) => {
      const name = readdirSync(join(root, library)).find((each) => /^licen[sc]e/i.test(each))
      const text = name
        ? readFileSync(join(root, library, name), 'utf8')
        : JSON.parse(readFileSync(join(root, library, 'package.json'))).license
      return `/* ${library.replace(/.*node_modules\//, '')}\n${text.replaceAll('*/', '* /')}*/\n`
    })
    appendFileSync(join(root, file), licences.join(''))
  }
}

// Their names change with their content.
for (const directory of [join(root, 'dist'), join(root, web.outdir)].filter(existsSync))
  for (const name of readdirSync(directory))
    if (name.startsWith('shared')) rmSync(join(directory, name), { recursive: true })
await Promise.all([
  // Every command would pay for finding and loading the CLI's libraries.
  bundle({ ...program, entryPoints: { cli: 'src/cli/main.ts' }, mainFields: ['main'], plugins: [apart, onFirstUse] }),
  // A code cache covers one file, so the daemon's libraries are built in too, apart from the native ones.
  bundle({
    ...program,
    entryPoints: {
      server: 'src/server/main.ts',
      'worker-server': 'src/server/worker/main.ts',
      watchdog: 'src/server/worker/watchdog-main.ts',
    },
    external: ['koffi', '@photostructure/sqlite'],
    // jsonc-parser's CommonJS form loads its parts in a way that cannot be bundled.
    mainFields: ['module', 'main'],
    plugins: [apart, englishOnly],
  }),
  bundle({ ...program, entryPoints: { gateway: 'src/gateway/main.ts' }, plugins: [apart, englishOnly] }),
  // It does without the external ones.
  bundle({ ...program, entryPoints: { ws: 'node_modules/ws/index.js' }, external: ['bufferutil', 'utf-8-validate'] }),
  bundle({
    ...program,
    entryPoints: Object.fromEntries(LIBRARIES.map((name) => [basename(name), name])),
    // ssh2 and pg do without these, which need a compiler.
    external: ['cpu-features', '*.node', 'pg-native'],
    // ssh2 tells its objects apart by the names of their classes.
    keepNames: true,
    minify: true,
  }),
  bundle({ ...program, entryPoints: { mcp: 'src/adapters/mcp.ts' }, plugins: [apart], minify: true }),
  // The AWS SDK's ES modules, of which only the used parts are kept.
  bundle({ ...program, entryPoints: { aws: 'src/egress/aws/main.ts' }, mainFields: ['module', 'main'], minify: true }),
  // What the page imports with `import()` goes into files of its own, which load when they are needed.
  bundle({ ...web, entryPoints: ['src/web/page.tsx'], format: 'esm', splitting: true, chunkNames: 'shared-[hash]' }),
  bundle({
    ...web,
    entryPoints: ['index.html', 'page.css', 'code/highlighter.ts', 'report.ts', 'report.css'].map(
      (name) => `src/web/${name}`,
    ),
    loader: { '.html': 'copy' },
  }),
  // A guest has only the package's own dependencies, so the supervisor's other libraries are built in.
  bundle({
    ...program,
    entryPoints: { supervisor: 'src/supervisor/main.ts', guest: 'src/supervisor/guest/main.ts' },
    external: Object.keys(JSON.parse(readFileSync(join(root, 'package.json'))).dependencies),
  }),
  build({
    ...program,
    entryPoints: {
      start: 'src/cli/start.ts',
      daemon: 'src/server/start.ts',
      worker: 'src/server/start.ts',
      sql: 'src/evidence/sql/main.ts',
      copier: 'src/store/snapshot/copier.ts',
      walker: 'src/linux/walker.ts',
      reader: 'src/maintenance/reader.ts',
      'ssh-helper': 'src/supervisor/ssh/main.ts',
      keeper: 'src/supervisor/keeper/keeper.ts',
      tracer: 'src/supervisor/tracer/tracer.ts',
    },
    plugins: [apart],
  }),
  build({
    ...common,
    entryPoints: {
      index: 'src/client/index.ts',
      state: 'src/state/index.ts',
      langgraph: 'src/adapters/langgraph/index.ts',
      deepagents: 'src/adapters/deepagents.ts',
    },
    format: 'esm',
    outdir: 'dist',
    // So that all throw the same class of error.
    splitting: true,
    chunkNames: 'shared-[hash]',
  }),
])
// Without NODE_OPTIONS, as the daemon runs.
for (const loader of ['dist/daemon.cjs', 'dist/worker.cjs'])
  run(process.execPath, [loader, '--compile'], { ...process.env, NODE_OPTIONS: '' })

if (process.argv.includes('--types')) {
  run(process.execPath, ['node_modules/typescript/bin/tsc', '-p', 'tsconfig.types.json'])
  await spellOutWireTypes(root, build)
  // Only members that are marked `@internal` use these, and their declarations need zod's.
  for (const path of ['endpoints', 'requests.d.ts'])
    rmSync(join(root, 'dist/types/protocol', path), { recursive: true })
}
