// The real programs that tests and the benchmark drive. They are large, so each is installed when it is first wanted.
import { execFileSync, spawnSync } from 'node:child_process'
import {
  closeSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

export const PINNED = {
  claude: '@anthropic-ai/claude-code@2.1.358',
  'code-interpreter': '@e2b/code-interpreter@2.8.0',
  codex: '@openai/codex@0.177.3',
  gemini: '@google/gemini-cli@0.72.0',
  opencode: 'opencode-ai@1.19.5',
  'mcp-inspector': '@modelcontextprotocol/inspector@2.12.0',
  'oidc-provider': 'oidc-provider@9.16.1',
  pnpm: 'pnpm@10.34.9',
  srt: '@anthropic-ai/sandbox-runtime@0.0.84',
}
/** From conda-forge, by the name of their program. */
const CONDA = {
  minio: 'minio-server=2025.01.20.14.49.07',
  'otel-tui': 'otel-tui=0.7.1',
  nomad: 'nomad=1.11.3',
  jj: 'jujutsu=0.40.0',
  fnm: 'fnm=1.38.1',
}
/** From conda-forge, for one environment in a throwaway home directory. */
export const TOOLCHAINS = ['python=3.12', 'pip', 'setuptools', 'uv=0.12.21', 'cmake=4.4.4', 'rust=1.96.0']
const NODES = { 22: '22.22.3', 24: '24.16.0' }
/** Debian 12's Git is too old for the reftable format. */
const GIT = '2.56.0'
export const CACHE = fileURLToPath(new URL('../.cache/tools', import.meta.url))

/** Gives the directory that has the program. */
export function pinnedTool(name) {
  const place = join(CACHE, `${name}-${PINNED[name].split('@').at(-1)}`)
  if (!existsSync(place)) {
    mkdirSync(CACHE, { recursive: true })
    const draft = mkdtempSync(`${place}.`)
    // `npm run` hands its own settings down, and they would send this into the checkout.
    const env = Object.fromEntries(
      Object.entries(process.env).filter(([key]) => !/^npm_config_(local_)?prefix$/i.test(key)),
    )
    const flags = ['--prefix', draft, '--no-audit', '--no-fund', '--loglevel=error']
    try {
      execFileSync('npm', ['install', ...flags, PINNED[name]], { cwd: draft, env, stdio: ['ignore', 'ignore', 2] })
      execFileSync('chmod', ['a+rx', draft])
      if (!existsSync(place)) renameSync(draft, place)
    } finally {
      rmSync(draft, { recursive: true, force: true })
    }
  }
  return join(place, 'node_modules/.bin')
}

/** Gives the program itself, which needs nothing beside it. One on the PATH does if micromamba is missing. */
export function condaTool(name) {
  const program = join(CACHE, `${name}-${CONDA[name].split('=')[1]}`)
  if (existsSync(program)) return program
  const onPath = (wanted) => spawnSync('sh', ['-c', `command -v ${wanted}`], { encoding: 'utf8' }).stdout.trim()
  if (!onPath('micromamba')) {
    if (onPath(name)) return onPath(name)
    throw new Error(`this test needs ${name}, or micromamba to install ${CONDA[name]} from conda-forge`)
  }
  mkdirSync(CACHE, { recursive: true })
  const draft = mkdtempSync(`${program}.`)
  try {
    installFromConda(CONDA[name], draft)
    renameSync(join(draft, 'env/bin', name), program)
  } finally {
    rmSync(draft, { recursive: true, force: true })
  }
  return program
}

/** Gives the directory that has that major version of Node, without its npm. */
export function pinnedNode(major) {
  return condaEnvironment('node', 'nodejs', NODES[major])
}

/**
 * Gives the directory that has a recent Git. Given `defaults`, that Git makes every new repository with those formats of
 * refs and objects, whatever its environment and config are.
 */
export function pinnedGit(defaults) {
  const plain = condaEnvironment('git', 'git', GIT)
  if (!defaults) return plain
  const place = join(plain, `../${defaults.refs}-${defaults.hash}`)
  if (!existsSync(join(place, 'git'))) {
    mkdirSync(place, { recursive: true })
    const draft = join(place, `git.${process.pid}`)
    const variables = `GIT_DEFAULT_REF_FORMAT=${defaults.refs} GIT_DEFAULT_HASH=${defaults.hash}`
    writeFileSync(draft, `#!/bin/sh\n${variables} exec "\${0%/*}/../bin/git" "$@"\n`, { mode: 0o755 })
    renameSync(draft, join(place, 'git'))
  }
  return place
}

/** Installs a program that needs its libraries beside it, and gives a directory that holds only the program. */
function condaEnvironment(program, name, version) {
  const place = join(CACHE, `${program}-${version}`)
  const bin = join(place, 'bin')
  if (existsSync(join(bin, program))) return bin
  // An environment cannot be moved, so it is made in place, and a test file that wants it meanwhile waits for the lock.
  mkdirSync(CACHE, { recursive: true })
  const lock = openSync(`${place}.lock`, 'w')
  try {
    execFileSync('flock', ['0'], { stdio: [lock, 'ignore', 2] })
    if (existsSync(join(bin, program))) return bin
    rmSync(place, { recursive: true, force: true })
    installFromConda(`${name}=${version}`, place)
    rmSync(join(place, 'pkgs'), { recursive: true, force: true })
    mkdirSync(bin)
    symlinkSync(`../env/bin/${program}`, join(bin, program))
    return bin
  } finally {
    closeSync(lock)
  }
}

function installFromConda(spec, root) {
  const flags = ['-q', '-y', '-r', root, '-p', join(root, 'env'), '--override-channels', '-c', 'conda-forge']
  execFileSync('micromamba', ['create', ...flags, spec], { stdio: ['ignore', 'ignore', 2] })
}
