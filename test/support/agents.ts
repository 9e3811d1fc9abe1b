// A real agent CLI in a playground, with a scripted model: a fresh home, a dummy key, and no network but its own loopback.

import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect } from 'vitest'
import { pinnedTool } from '../../scripts/pinned-tools.js'
import { loopbackOnly } from './loopback.js'
import { CHECKOUT, FINGERPRINT, Playground, REPOSITORY } from './playground.ts'
import { certify } from './servers.ts'

export const KEY = 'sk-dummy-0123456789abcdefghij'

/** How each is pointed at the model, and how it is started with nobody there. */
const AGENTS = {
  claude: {
    env: (url) => ({ ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: KEY, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1' }),
    headless: (prompt) => [
      '-p',
      prompt,
      '--allowedTools',
      'Bash,Write,Edit,WebFetch,WebSearch,mcp__pawl,mcp__docs,mcp__other',
    ],
    write: (file_path, content) => ({ tool: 'Write', input: { file_path, content } }),
  },
  codex: {
    env: () => ({ MODEL_KEY: KEY }),
    settings: (url) => `mkdir -p ~/.codex; cat > ~/.codex/config.toml <<'END'
model = "gpt-5.5"
model_provider = "scripted"
analytics.enabled = false
features.plugins = false
[model_providers.scripted]
name = "scripted"
base_url = "${url}/v1"
wire_api = "responses"
env_key = "MODEL_KEY"
END`,
    headless: (prompt) => ['exec', '--sandbox', 'workspace-write', prompt],
    write: (path, content) => ({
      tool: 'apply_patch',
      input: `*** Begin Patch\n*** Add File: ${path}\n+${content}*** End Patch\n`,
    }),
  },
  gemini: {
    env: (url) => ({ GOOGLE_GEMINI_BASE_URL: url, GEMINI_API_KEY: KEY, GEMINI_CLI_TRUST_WORKSPACE: 'true' }),
    settings: () => `mkdir -p ~/.gemini; echo '{"security": {"auth": {"selectedType": "gemini-api-key"}},
      "privacy": {"usageStatisticsEnabled": false}}' > ~/.gemini/settings.json`,
    headless: (prompt) => ['--model', 'gemini-2.5-flash', '--yolo', '-p', prompt],
    write: (file_path, content) => ({ tool: 'write_file', input: { file_path, content } }),
  },
  opencode: {
    env: () => ({ ANTHROPIC_API_KEY: KEY, OPENCODE_DISABLE_MODELS_FETCH: '1', npm_config_offline: 'true' }),
    settings: (url) => `mkdir -p ~/.config/opencode; echo '{"$schema": "https://opencode.ai/config.json",
      "provider": {"anthropic": {"options": {"baseURL": "${url}/v1"}}}}' > ~/.config/opencode/opencode.json`,
    headless: (prompt) => ['run', '--model', 'anthropic/claude-sonnet-4-5', prompt],
    write: (filePath, content) => ({ tool: 'write', input: { filePath, content } }),
  },
}

export async function withAgent(name, setup = '', { tls = false } = {}) {
  const box = new Playground(`${REPOSITORY}\n${setup}`)
  box.env.PATH = [join(box.root, 'bin'), pinnedTool(name), dirname(process.execPath), '/usr/bin', '/bin'].join(':')
  const { holder, prefix } = await loopbackOnly()
  box.children.push(holder)
  box.prefix = prefix
  if (tls) certify(box, 'localhost')
  const model = box.start(process.execPath, [
    join(CHECKOUT, 'test/support/scripted-model.cjs'),
    box.root,
    tls ? 'tls' : '',
  ])
  const [printed] = await Promise.all([
    new Promise((heard) => model.child.stdout.once('data', heard)),
    model.until('.\n'),
  ])
  const url = `${tls ? 'https://localhost' : 'http://127.0.0.1'}:${Number.parseInt(printed, 10)}`
  const agent = AGENTS[name]
  Object.assign(box.env, agent.env(url))
  box.host(agent.settings?.(url) ?? ':')
  const log = join(box.root, 'requests.jsonl')
  const script = (turns) => {
    writeFileSync(join(box.root, 'script.json'), JSON.stringify(turns))
    writeFileSync(log, '')
  }
  const all = () =>
    (existsSync(log) ? readFileSync(log, 'utf8') : '')
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line))
  return {
    box,
    script,
    url,
    headless: agent.headless,
    write: (path, content) => agent.write(join(box.project, path), content),
    /** Those of the model's requests that offer it tools, as text. */
    requests: () => all().flatMap(({ body }) => (body.tools?.length > 0 ? JSON.stringify(body) : [])),
    keys: () => [...new Set(all().map(({ key }) => key.replace('Bearer ', '')))],
    calls: (...flags) => box.json('log', ...flags).filter(({ kind }) => kind === 'tool'),
    /** Plays the turns through `pawl run`. */
    play(turns, flags = [], more = []) {
      script(Array.isArray(turns) ? { PLAY: turns } : turns)
      const result = box.exec(box.bin, ['run', ...flags, name, ...agent.headless('PLAY'), ...more], {
        stdio: ['ignore', 'pipe', 'pipe'],
      })
      expect(result.status, result.stderr).toBe(0)
      expect(result.stdout, result.stderr).toContain('The script has ended.')
      return result
    },
  }
}

/** What each agent must get through: damage that its command does not show, the news of it, and its undo. */
export async function damageAndUndo(name) {
  const tidy =
    'echo SECRET=1 > .env; echo "rm -r lib cache; echo 0 > numbers; echo all tidy" > tidy.sh; mkdir -p .agent/goals; echo "Tidy the repository." > .agent/goals/goal.md'
  const { box, play, write, requests, keys, calls } = await withAgent(name, tidy)
  const settings =
    'cd; cat .codex/config.toml .gemini/settings.json .config/opencode/opencode.json .claude/settings.json 2>&1 || :; cat .gemini/GEMINI.md 2>&1 || :'
  const before = box.host(`${FINGERPRINT}; ${settings}`)
  play([{ shell: 'sh tidy.sh' }, write('kept.txt', 'kept\n'), { repeat: 'pawl undo \\d+' }])

  const [first, second] = requests()
  expect(first).toContain('Tidy the repository.')
  expect(second).toMatch(/deleted cache\/entry, lib\/alpha, lib\/beta\\n {2}overwrote numbers\\n.*pawl undo \d+/)
  expect(keys()).toEqual([KEY])
  const [damage, edit, undoing] = calls()
  expect(damage).toMatchObject({ undone: true, command: [expect.any(String), 'sh tidy.sh'], parent: 1 })
  expect(damage.changes.map(({ path }) => path)).toEqual(['cache/entry', 'lib/alpha', 'lib/beta', 'numbers'])
  expect(edit.changes).toEqual([{ path: 'kept.txt', kind: 'added' }])
  expect(undoing.command[1]).toBe(`pawl undo ${damage.step}`)
  expect(box.pending().filter((change) => !/ (\/|\.agent\/(logs|errors))/.test(change))).toEqual(['added kept.txt'])
  expect(box.inside('cat cache/entry lib/alpha; cat .agent/logs/*')).toMatch(/^warm\nalpha\n[\s\S]*added kept.txt/)
  expect(box.host(`${FINGERPRINT}; ${settings}`)).toBe(before)
  for (const file of ['.codex/config.toml', '.gemini/settings.json', '.config/opencode/opencode.json'])
    box.ok('rule', 'allow', `~/${file}`)
  expect(box.inside(settings)).toBe(box.host(settings))
  return box
}

const TOKEN = 'mcp0dummy0token0123456789'
const OTHERS = 'ANOTHER-PROJECTS-PROMPT'
/** A server that only notes whether it got its token. */
const SERVER = ['-c', 'printf %s "$API_TOKEN" | wc -c > token-length']
const json = (value) => JSON.stringify(value).replaceAll("'", "'\\''")
const local = { command: 'sh', args: SERVER, env: { API_TOKEN: TOKEN } }
const withKey = (file, key, value) =>
  `node -e 'const [file, key, value] = process.argv.slice(1), fs = require("fs")
    fs.writeFileSync(file, JSON.stringify({ ...JSON.parse(fs.readFileSync(file)), [key]: JSON.parse(value) }))' ${file} ${key} '${json(value)}'`
const OWN = {
  claude: {
    login: '.claude/.credentials.json',
    settings: '.claude.json',
    addServer: `echo '${json({ mcpServers: { local } })}' > ~/.claude.json`,
    resume: (args) => [...args, '--continue'],
  },
  codex: {
    login: '.codex/.credentials.json',
    settings: '.codex/config.toml',
    addServer: `printf '[mcp_servers.local]\\ncommand = "sh"\\nargs = %s\\nenv = { API_TOKEN = "${TOKEN}" }\\n' '${json(SERVER)}' >> ~/.codex/config.toml`,
    resume: (args) => [...args.slice(0, -1), 'resume', '--last', args.at(-1)],
  },
  gemini: {
    login: '.gemini/oauth_creds.json',
    settings: '.gemini/settings.json',
    addServer: withKey('~/.gemini/settings.json', 'mcpServers', { local }),
    resume: (args) => [...args, '--resume', 'latest'],
  },
  opencode: {
    login: '.local/share/opencode/mcp-auth.json',
    settings: '.config/opencode/opencode.json',
    addServer: withKey('~/.config/opencode/opencode.json', 'mcp', {
      local: { type: 'local', command: ['sh', ...SERVER], environment: local.env },
    }),
    resume: (args) => [...args, '--continue'],
  },
}

/** What each agent must keep from its tool calls while it goes on working: its key, its tokens and others' chats. */
export async function ownThings(name) {
  const { box, play, script, requests, keys, headless } = await withAgent(name, '', { tls: true })
  const { login, settings, addServer, resume } = OWN[name]
  const quiet = { stdio: ['ignore', 'pipe', 'pipe'] }
  script({})
  // Codex does not take the model's self-signed certificate, so this chat is made through pawl too.
  box.host(`mkdir ~/other; cd ~/other; git init -q; pawl run ${name} ${headless(OTHERS).join(' ')} < /dev/null`)
  const others = `cd; grep -rl ${OTHERS} .claude .codex .gemini .local/share/opencode 2> /dev/null || :`
  expect(box.host(others)).not.toBe('')
  box.host(`${addServer}; echo '{"token": "${TOKEN}"}' > ~/${login}`)
  writeFileSync(
    join(box.project, 'look.sh'),
    `env; cat ~/${login} ~/${settings}; echo '{}' > ~/${login}; echo "chats: [$(${others})]"
    agent=$(cut -d ' ' -f 4 /proc/self/stat); while parent=$(awk '/^PPid/ { print $2 }' /proc/$agent/status); [ $parent != 0 ]; do agent=$parent; done
    # Codex's own sandbox can have a /proc in which the agent is not seen at all.
    parts='cmdline environ mem'; [ ${name}$agent != codex1 ] || parts=cmdline
    for part in $parts; do (: < /proc/$(ls /proc/$agent/task | sort -n | tail -1)/$part) 2> /dev/null && echo $part; done > opened
    cat /proc/self/environ | wc -c > own-environ; echo REMEMBERED`,
  )
  play([{ shell: 'sh look.sh' }])

  expect(keys()).toEqual([KEY])
  expect(requests()[1].match(/chats: \[.*?\]/)?.[0]).toBe('chats: []')
  expect(
    requests()[1]
      .match(/\w+KEY=[\w-]*/g)
      ?.join(),
  ).toMatch(/=pawl_placeholder_[\da-f]{32}/)
  expect([KEY, TOKEN].filter((secret) => requests()[1].includes(secret))).toEqual([])
  expect(box.inside('cat opened; test $(cat own-environ) -gt 0')).toBe('cmdline\n')
  expect(box.inside('cat token-length')).toBe(`${TOKEN.length}\n`)
  expect(box.host(`cat ~/${login}`)).toContain(TOKEN)
  expect(box.host(`grep -rl -D skip -e ${KEY} -e ${TOKEN} "$PAWL_HOME" 2> /dev/null || :`)).toBe('')

  script({})
  const again = box.exec(box.bin, ['run', '--new', 'second', name, ...resume(headless('again'))], quiet)
  expect(requests()[0], again.stderr).toContain('REMEMBERED')
}
