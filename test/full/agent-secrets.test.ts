// An agent's key, login and history: it can use them, and what it runs can neither read nor destroy them.
import { readFileSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { pinnedTool } from '../../scripts/pinned-tools.js'
import { KEY, ownThings, withAgent } from '../support/agents.ts'
import { DENIED, Playground } from '../support/playground.ts'
import { certify, ownNetwork, serve } from '../support/servers.ts'

for (const name of ['claude', 'codex'])
  test(`${name} works over TLS and keeps its key, its tokens and other projects' chats from its tool calls`, async () => {
    await ownThings(name)
  })

test('a tool call that deletes and rewrites history is in the log, and the host keeps every line', async () => {
  const { box, play, calls } = await withAgent('claude')
  play([{ shell: 'echo EARLIER' }])
  const chat = box.host('ls ~/.claude/projects/*/*.jsonl').trim()
  const before = readFileSync(chat, 'utf8')
  const prompt = `${JSON.stringify({ display: 'earlier', project: box.project })}\n`
  box.host(`printf '%s' '${prompt}' > ~/.claude/history.jsonl`)
  writeFileSync(join(box.project, 'tidy.sh'), `rm ${chat}; sed -i s/earlier/spoilt/ ~/.claude/history.jsonl`)
  const { stderr } = play([{ shell: 'sh tidy.sh' }])
  expect(stderr).toMatch(/chat history was rewritten.*history\.jsonl/)
  expect(box.ok('show', String(calls().at(-1).step))).toMatch(/delete .*\.jsonl/)
  expect([readFileSync(chat, 'utf8'), box.host('cat ~/.claude/history.jsonl')]).toEqual([before, prompt])
  expect(box.pendingWithScratch().filter((change) => /\.claude|cc-socks/.test(change))).toEqual([])
  play([{ shell: `grep -c EARLIER ${chat} > found` }])
  expect(Number(box.inside('cat found'))).toBeGreaterThan(0)
})

test('an edit to an earlier task lasts in the workspace, until the host changes that task', async () => {
  const { box, play } = await withAgent('claude')
  play([{ shell: 'true' }])
  const task = box.host('cd ~/.claude; echo $PWD/tasks/$(basename projects/*/*.jsonl .jsonl)/1.json').trim()
  const saving = (status) => `mkdir -p ${dirname(task)}; echo '{"status": "${status}"}' > ${task}`
  const status = () => {
    play([{ shell: `cat ${task} > seen` }])
    return JSON.parse(box.inside('cat seen')).status
  }
  box.host(`${saving('pending')}; echo "${saving('completed').replaceAll('"', '\\"')}" > finish.sh`)
  play([{ shell: 'sh finish.sh' }])
  expect([status(), box.host(`cat ${task}`)]).toEqual(['completed', '{"status": "pending"}\n'])
  box.host(saving('in_progress'))
  expect(status()).toBe('in_progress')
})

test("a key in Claude Code's settings is a placeholder too, and it and the history outlast the daemon", async () => {
  const { box, script, headless, requests, keys, calls } = await withAgent('claude', '', { tls: true })
  delete box.env.ANTHROPIC_API_KEY
  box.host(`mkdir ~/.claude; echo '{"env": {"ANTHROPIC_AUTH_TOKEN": "${KEY}"}}' > ~/.claude/settings.json`)
  script({ PLAY: [{ shell: 'until [ -e /dev/shm/go ]; do sleep 0.05; done; env' }, { shell: 'echo LATER' }] })
  box.ok('run', '--detach', 'claude', ...headless('PLAY'))
  await expect.poll(() => calls().length).toBe(1)
  box.refuses('cat ~/.claude/settings.json', DENIED)
  await box.crash(box.json('daemon', 'status').pid)
  box.inside('touch /dev/shm/go')
  box.ok('wait', '1')
  expect([keys(), requests().length]).toEqual([[KEY], 3])
  expect(requests()[1]).toContain('ANTHROPIC_AUTH_TOKEN=pawl_placeholder_')
  await expect.poll(() => box.host('cat ~/.claude/projects/*/*.jsonl')).toContain('LATER')
})

const claims = (payload) => `e30.${Buffer.from(JSON.stringify(payload)).toString('base64url')}.c2ln`
const LOGINS = {
  claude: {
    file: '.claude/.credentials.json',
    expired: {
      claudeAiOauth: { accessToken: 'old', refreshToken: 'FIRST-TOKEN', expiresAt: 1, scopes: ['user:inference'] },
    },
    args: ['-p', 'hello'],
  },
  codex: {
    file: '.codex/auth.json',
    expired: {
      tokens: { id_token: claims({}), access_token: claims({ exp: 1 }), refresh_token: 'FIRST-TOKEN', account_id: 'a' },
      last_refresh: '2020-01-01T00:00:00Z',
    },
    args: ['exec', 'hello'],
  },
}

for (const [name, { file, expired, args }] of Object.entries(LOGINS))
  test(`two sessions of ${name} spend a refresh token once, and the host gets the new login and keeps the old`, async () => {
    const box = new Playground()
    const names = ['platform.claude.com', 'api.anthropic.com', 'auth.openai.com', 'chatgpt.com']
    // An address of the loopback in this network, which has no other interface.
    await ownNetwork(box, Object.fromEntries(names.map((host) => [host, '203.0.113.7'])))
    certify(box, ...names)
    const renewed = {
      access_token: claims({ exp: 4e9 }),
      refresh_token: 'SECOND-TOKEN',
      expires_in: 36_000,
      scope: 'user:inference',
    }
    const spent = join(box.root, 'spent')
    await serve(
      box,
      `server = https.createServer(tls(), async (request, response) => {
        const body = Buffer.concat(await request.toArray()).toString()
        response.setHeader('content-type', 'application/json')
        if (!request.url.endsWith('/oauth/token')) return response.writeHead(400).end('{}')
        require('fs').appendFileSync('${spent}', body.match(/[A-Z]+-TOKEN/) + '\\n')
        setTimeout(() => response.end(${JSON.stringify(JSON.stringify(renewed))}), 3000)
      })`,
      { host: '203.0.113.7', port: 443 },
    )
    box.env.PATH = [join(box.root, 'bin'), pinnedTool(name), dirname(process.execPath), '/usr/bin', '/bin'].join(':')
    box.host(`mkdir ~/${dirname(file)}; echo '${JSON.stringify(expired)}' > ~/${file}`)
    const sessions = ['one', 'two'].map((each) => box.start(box.bin, ['run', '--new', each, name, ...args]))
    for (const { child } of sessions) child.stdin.end()
    await expect.poll(() => box.host(`cat ~/${file}`)).toContain('SECOND-TOKEN')
    // No model answers here, and Codex would go on trying.
    for (const each of ['one', 'two']) {
      await expect.poll(() => box.pawl('log', '-w', each).stdout).toContain(name)
      box.pawl('kill', '-w', each, '1')
    }
    await Promise.all(sessions.map(({ ended }) => ended))
    expect(readFileSync(spent, 'utf8')).toBe('FIRST-TOKEN\n')
    expect(box.host(`cat ~/${file}.before-pawl`)).toContain('FIRST-TOKEN')
    expect(box.host('grep -rl -D skip -e FIRST-TOKEN -e SECOND-TOKEN "$PAWL_HOME" 2> /dev/null || :')).toBe('')
  })

test('a placeholder that Codex saves as its login reaches the host as the real key', async () => {
  const { box, play, requests } = await withAgent('codex')
  play([{ shell: 'printenv MODEL_KEY' }])
  // Its first screen offers to save the key that it finds in its environment.
  const [placeholder] = requests()[1].match(/pawl_placeholder_[\da-f]{32}/)
  box.host(`echo ${placeholder} | pawl run codex login --with-api-key`)
  expect(JSON.parse(box.host('cat ~/.codex/auth.json')).OPENAI_API_KEY).toBe(KEY)
})

test('a list of prompts that a crash has damaged stops no session', async () => {
  const { box, play } = await withAgent('claude')
  const prompt = JSON.stringify({ display: 'earlier', project: box.project })
  box.host(`mkdir ~/.claude; printf '{"display":"caf\\303\\0\\0\\n%s\\n' '${prompt}' > ~/.claude/history.jsonl`)
  writeFileSync(join(box.project, 'look.sh'), 'cat ~/.claude/history.jsonl > seen')
  play([{ shell: 'sh look.sh' }])
  expect(box.inside('cat seen')).toBe(`${prompt}\n`)
})
