// The real programs that tests and the benchmark drive. They are large, so each is installed when it is first wanted.
import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

const PINNED = {
  claude: '@anthropic-ai/claude-code@2.1.358',
  codex: '@openai/codex@0.177.3',
  gemini: '@google/gemini-cli@0.72.0',
  opencode: 'opencode-ai@1.19.5',
  'mcp-inspector': '@modelcontextprotocol/inspector@2.12.0',
}
const CACHE = fileURLToPath(new URL('../.cache/tools', import.meta.url))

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
