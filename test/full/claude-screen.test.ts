// Claude Code with a person at the terminal.
import { writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { pinnedTool } from '../../scripts/pinned-tools.js'
import { KEY, withAgent } from '../support/agents.ts'
import { DENIED, Playground } from '../support/playground.ts'
import { certify, ownNetwork, serve } from '../support/servers.ts'
import { inTmux } from '../support/tmux.ts'

test("its screen works, and pawl's question is answered over it", async () => {
  const { box, script, requests, calls } = await withAgent(
    'claude',
    'echo SECRET=opened > private; pawl rule ask private 2>&1; pawl daemon stop',
  )
  const account = {
    hasCompletedOnboarding: true,
    customApiKeyResponses: { approved: [KEY.slice(-20)] },
    projects: { [box.project]: { hasTrustDialogAccepted: true } },
  }
  writeFileSync(join(box.home, '.claude.json'), JSON.stringify(account))
  script({ PLAY: [{ shell: 'cat private; rm numbers' }] })
  const { type, keys, until, answer, screen } = await inTmux(box)
  type('pawl run claude --permission-mode default --allowedTools Bash')
  await until(/Claude Code[\s\S]*❯/)
  keys('PLAY')
  await until(/❯\sPLAY/)
  keys('Enter')
  await until(/cat.* private[\s\S]*once/)
  await answer('o', /once/)
  await until(/The script has ended/)
  expect(screen()).toMatch(/Claude Code[\s\S]*PLAY/)
  expect(requests().at(-1)).toMatch(/SECRET=opened.*deleted numbers/)
  expect(box.json('show', String(calls()[0].step)).answers).toMatchObject([{ path: 'private', answer: 'once' }])

  script({ PLAY: [{ shell: 'true' }, { shell: 'touch regretted; sleep 600' }] })
  keys('more')
  await until(/❯\smore/)
  keys('Enter')
  await expect.poll(() => box.pending()).toContain('added regretted')
  keys('Escape')
  await expect.poll(() => box.pawl('undo').status).toBe(0)
  expect(box.pending().filter((change) => !change.includes('/'))).toEqual(['deleted numbers'])
  keys('/exit')
  await until(/❯\s\/exit/)
  keys('Enter')
  await until(/deleted {3}numbers[\s\S]*pawl run claude --resume[\s\S]*your files are unchanged[\s\S]*ready>$/)
})

/** Logs in to a provider that grants `scope`. */
async function loggedIn(scope, flags = '') {
  const box = new Playground()
  const names = ['platform.claude.com', 'api.anthropic.com', 'claude.com', 'claude.ai']
  // An address of the loopback in this network, which has no other interface.
  await ownNetwork(box, Object.fromEntries(names.map((name) => [name, '203.0.113.7'])))
  certify(box, ...names)
  const account = { uuid: 'a1', email_address: 'test@example.invalid', email: 'test@example.invalid' }
  const tokens = {
    access_token: 'ACCESS',
    refresh_token: 'REFRESH',
    expires_in: 3600,
    scope,
    raw_key: 'sk-dummy-from-the-console',
  }
  const answer = JSON.stringify(JSON.stringify({ ...tokens, account, organization: { uuid: 'o1' } }))
  await serve(
    box,
    `server = https.createServer(tls(), (_, response) => response.setHeader('content-type', 'application/json').end(${answer}))`,
    { host: '203.0.113.7', port: 443 },
  )
  const browser = `#!/usr/bin/env node
    const query = new URL(process.argv[2]).searchParams
    fetch(query.get('redirect_uri') + '?code=CODE&state=' + query.get('state'), { redirect: 'manual' })`
  writeFileSync(join(box.root, 'bin/browser'), browser, { mode: 0o755 })
  box.env.PATH = [join(box.root, 'bin'), pinnedTool('claude'), dirname(process.execPath), '/usr/bin', '/bin'].join(':')
  box.env.BROWSER = join(box.root, 'bin/browser')

  const { type, until, screen } = await inTmux(box)
  type(`pawl run claude auth login ${flags}; echo status $?`)
  await until(/status 0/)
  expect(screen()).not.toContain('more than keys')
  return box
}

test("a first login opens in the user's browser, reaches the host, and is in no checkpoint", async () => {
  const box = await loggedIn('user:inference user:profile')
  expect(box.host('cd; stat -c %a .claude/.credentials.json; cat .claude/.credentials.json')).toMatch(
    /^600\n.*REFRESH/s,
  )
  expect(JSON.parse(box.host('cat ~/.claude.json')).oauthAccount.emailAddress).toBe('test@example.invalid')
  box.ok('restore', '0')
  expect(box.ok('log')).not.toContain('credentials')
  expect(JSON.parse(box.ok('run', 'claude', 'auth', 'status'))).toMatchObject({ loggedIn: true })
})

test('a login with a Console account holds for the next session', async () => {
  const box = await loggedIn('org:create_api_key user:profile', '--console')
  const { stdout, stderr } = box.pawl('run', 'claude', 'auth', 'status')
  expect(JSON.parse(stdout)).toMatchObject({ loggedIn: true })
  expect(stderr).toContain('its tool calls can read the real value')
})

test("outside its agent's session a login is closed", async () => {
  const { box, play } = await withAgent('claude', 'mkdir ~/.claude; echo {} > ~/.claude/.credentials.json')
  box.refuses('cat ~/.claude/.credentials.json', DENIED)
  play([])
  box.refuses('cat ~/.claude/.credentials.json', DENIED)
})
