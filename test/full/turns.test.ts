// Prompts in the log, undoing a turn, and an agent's own rewind.
import { createHash } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { Sandbox } from 'e2b'
import { expect, test } from 'vitest'
import { KEY, withAgent } from '../support/agents.ts'
import { servingE2b } from '../support/e2b.ts'
import { startUi, visit } from '../support/page.ts'
import { Playground } from '../support/playground.ts'
import { connected, served } from '../support/sdk.ts'
import { serve } from '../support/servers.ts'
import { inTmux } from '../support/tmux.ts'
import { inProject, twoTurns } from '../support/turns.ts'

const promptsIn = (box, ...flags) => box.json('log', ...flags).filter(({ kind }) => kind === 'prompt')

test("Claude Code's turns are undone one by one, and the user's own work stays", async () => {
  await twoTurns('claude')
})

test("Codex's turns are undone one by one, and its prompts leave only when asked for", async () => {
  const { box } = await twoTurns('codex')
  const everything = (name) => {
    const flags = ['-w', name]
    const [session] = box.json('log', ...flags)
    return [box.ok('log', '--json', ...flags), box.pawl('show', String(session.step), '--output', ...flags).stdout]
  }
  expect(everything('default').map((text) => text.includes('FIRSTWISH'))).toEqual([true, true])
  expect(box.ok('report', '--prompts')).toMatch(/Prompts[\s\S]*FIRSTWISH[\s\S]*SECONDWISH/)
  expect(box.ok('brief') + box.ok('sql', 'SELECT * FROM steps')).not.toContain('WISH')
  expect(box.inside('pawl log; pawl log --graph; pawl show 1 --json; pawl show 2 --json')).not.toContain('WISH')
  box.refuses('pawl report --prompts', /cannot read other sessions' prompts/)
  box.ok('commit', '--branch', 'work')
  expect(box.host('git log work')).not.toContain('WISH')

  for (const [name, ...flags] of [['plain'], ['whole', '--prompts']]) {
    box.ok('export', join(box.root, `${name}.pawl`), ...flags)
    box.ok('import', join(box.root, `${name}.pawl`), '--as', name)
  }
  expect(everything('plain').join()).not.toContain('WISH')
  expect(promptsIn(box, '-w', 'plain')).toHaveLength(2)
  expect(everything('whole').map((text) => text.includes('FIRSTWISH'))).toEqual([true, true])
  const hash = createHash('sha256').update('SECONDWISH').digest('base64url')
  expect(readFileSync(join(box.root, 'plain.pawl'), 'latin1')).not.toMatch(new RegExp(`WISH|${hash}`))
  box.ok('gc')
  box.ok('fsck')

  box.ok('rm', 'whole', '--force')
  expect(promptsIn(box, '-w', 'whole')[1].prompt).toBe('SECONDWISH')
  for (const name of ['whole', 'default']) box.ok('rm', name, '--force', '--forget')
  await expect.poll(() => box.host('grep -rl -D skip SECONDWISH "$PAWL_HOME" || :')).toBe('')
})

/** A program that goes by Claude Code's name, and runs a script that sends the hooks. */
function withHooks() {
  const box = new Playground()
  const program = `#!/bin/bash
    hook() { curl -s -d "$1" http://127.112.97.119/v1/agent-hook; }
    prompt() { hook '{"hook_event_name": "UserPromptSubmit", "prompt": "'$1'"}'; }
    open() { hook '{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_use_id": "'$1'", "tool_input": {"command": "'"$2"'"}}'; }
    close() { hook '{"hook_event_name": "PostToolUse", "tool_name": "Bash", "tool_use_id": "'$1'"}'; }
    call() { open 1 "$1"; sh -c "$1"; close 1; }
    stop() { hook '{"hook_event_name": "Stop"}'; }
    eval "\${@: -1}"`
  writeFileSync(join(box.root, 'bin/claude'), program, { mode: 0o755 })
  return { box, session: (script, ...flags) => box.ok('run', ...flags, 'claude', script) }
}

test('a turn includes parallel calls, its own undos and writes between calls, but not what was typed after it', () => {
  const { box, session } = withHooks()
  session(`prompt one; call 'touch first'; stop
    prompt two; open a 'echo a >> both'; open b 'echo b >> both'; sh -c 'echo a >> both'; sh -c 'echo b >> both'
    close a; close b; echo formatted >> both; call 'rm numbers'; call 'pawl undo'; call 'pawl undo 3'; stop
    touch typed; prompt question; stop`)
  expect(inProject(box)).toEqual(['added both', 'added typed'])
  box.ok('undo', '--turn')
  expect(inProject(box)).toEqual(['added first', 'added typed'])
})

test('an agent reads the output, screen and arguments of its own sessions, and of no other', async () => {
  const { box, session } = withHooks()
  session("prompt one; call 'echo called'; echo WISH")
  box.ok('term', 'open', 'chat', '--', 'claude', 'echo WISH; sleep 600; :')
  await expect.poll(() => box.ok('term', 'screen', 'chat')).toContain('WISH')
  const running = box.json('log').findLast(({ agent }) => agent).step
  expect(box.ok('show', '1', '--output') + box.ok('ps', '--json')).toMatch(/WISH.*WISH/s)
  for (const verb of ['show 1 --output', `show ${running} --output`, 'term screen chat', 'term send chat text'])
    box.refuses(`pawl ${verb}`, /belongs to another session/)
  expect(box.inside('pawl ps --json')).not.toContain('WISH')
  box.inside('pawl show 3 --output')
  const next = box.json('log').at(-1).step + 1
  expect(
    session(`echo mine; pawl run claude 'echo child'; pawl show ${next + 1} --output; pawl show ${next} --output`),
  ).toMatch(/^mine\nchild\nchild\nmine\n/)

  const { url, token: create } = await served(box)
  const request = (token, path, body) =>
    fetch(`${url}/v1/${path}`, {
      method: body ? 'POST' : 'GET',
      headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
      body: JSON.stringify(body),
    })
  const [agent, viewer] = ['agent', 'viewer'].map((role) => create('--role', role))
  const handedOn = (await (await request(agent, 'tokens', { role: 'viewer' })).json()).token
  const statuses = (path) =>
    Promise.all([agent, handedOn, viewer].map(async (token) => (await request(token, path)).status))
  const [{ id }] = box.json('ls')
  for (const path of ['steps/1/output', `steps/${running}/recording`, 'terminals/chat/screen'])
    expect(await statuses(`workspaces/${id}/${path}`), path).toEqual([403, 403, 200])
  for (const path of [`steps/${running}/attach`, 'terminals/chat/attach', 'report?prompts=true'])
    expect((await statuses(`workspaces/${id}/${path}`)).slice(0, 2), path).toEqual([403, 403])
  const { step } = await (await request(agent, `workspaces/${id}/steps`, { command: ['claude', 'true'] })).json()
  expect(await statuses(`workspaces/${id}/steps/${step}/output`)).toEqual([200, 200, 200])
  box.ok('rm', 'default', '--force')
  for (const path of ['steps/1/output', `steps/${running}/recording`])
    expect(await statuses(`removed/${id}/${path}`), path).toEqual([403, 403, 200])
})

test('a session in a fork is private to the session that started it, also through MCP', () => {
  const { box, session } = withHooks()
  const start = "pawl fork child; pawl run -w child claude 'echo WISH' > /dev/null"
  const read = 'pawl show -w child 1 --output 2>&1; pawl log -w child'
  expect(session(`${start}; ${read}`)).toMatch(/^WISH\n.*echo WISH/ms)
  for (const said of [session(read), box.inside(`set +e; ${read}`)]) {
    expect(said).toContain('belongs to another session')
    expect(said).not.toContain('WISH')
  }
  const clientInfo = { name: 'test', version: '1' }
  const input = [
    { id: 1, method: 'initialize', params: { protocolVersion: '2025-06-18', capabilities: {}, clientInfo } },
    { id: 2, method: 'tools/call', params: { name: 'log', arguments: {} } },
  ].map((message) => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`)
  for (const name of ['default', 'child']) {
    const { stdout } = box.exec(box.bin, ['mcp', '-w', name], { input: input.join('') })
    expect(stdout).toContain('claude')
    expect(stdout, name).not.toContain('WISH')
  }
})

test("E2B's SDK neither follows nor types into a session that its token did not start", async () => {
  const { box } = withHooks()
  await servingE2b(box)
  const sandbox = await Sandbox.create()
  await sandbox.files.write('claude', '#!/bin/sh\necho WISH; touch ready; read line\n')
  await sandbox.commands.run('chmod +x claude')
  const flags = ['--no-project', '-w', sandbox.sandboxId]
  box.ok('term', 'open', 'chat', ...flags, '--', './claude')
  await expect.poll(() => sandbox.files.exists('ready')).toBe(true)
  const [{ pid }] = await sandbox.commands.list()
  await expect(sandbox.pty.connect(pid)).rejects.toThrow(/belongs to another session/)
  await expect(sandbox.pty.sendInput(pid, Buffer.from('text'))).rejects.toThrow(/belongs to another session/)
  expect(await sandbox.commands.kill(pid)).toBe(true)
})

test('an agent can take back its own turns, and putting a file back by a command is no rewind', () => {
  const { box, session } = withHooks()
  session("prompt other; call 'touch others'")
  session(`prompt one; call 'touch first; rm numbers'; stop; git checkout numbers
    prompt two; call 'touch second'; stop; prompt three; call 'touch third'; stop
    prompt regret; call 'pawl undo --turn'; call 'pawl undo --turn'`)
  expect(inProject(box)).toEqual(['added first', 'added others'])
})

test("a turn that was applied is taken back on the host, and one that conflicts with the user's edit is refused", () => {
  const { box, session } = withHooks()
  session("prompt one; call 'echo one > file'; prompt two; call 'rm numbers'; call 'touch made'", '--apply')
  box.ok('undo', '--turn')
  expect(box.host('git status --short')).toBe('?? file\n')
  box.host('echo mine > file')
  expect(box.pawl('undo', '--turn').stderr).toContain('changed on the host since')
  expect(box.host('cat file')).toBe('mine\n')

  session('touch without-hooks')
  expect(box.pawl('undo', '--turn').stderr).toContain('reported no prompts')
  expect(box.pawl('undo', '--turn', '2').stderr).toContain('--turn takes no step')
})

test("a workspace with no project is exported without the agents' chat files, unless prompts are asked for", async () => {
  const box = new Playground()
  const workspace = await (await connected(box)).workspaces.create({ project: null, name: 'job' })
  const closed = ['.claude/history.jsonl', '.claude/projects/-home-user/a.jsonl', '.codex/state_5.sqlite']
  const chats = `.claude/paste-cache/a.txt .codex/log/codex-tui.log .local/state/opencode/prompt-history.jsonl
    moved/projects/-home-user/a.jsonl`.split(/\s+/)
  const kept = ['.claude/CLAUDE.md', 'work/a.jsonl']
  for (const path of [...closed, ...chats, ...kept]) await workspace.files.write(path, 'text')
  const imported = (name, ...flags) => {
    box.ok('export', join(box.root, name), '-w', 'job', '--no-project', ...flags)
    box.ok('import', join(box.root, name), '--as', name)
    return box.inside('find . -type f -printf "%P\\n"', '-w', name).trim().split('\n').sort()
  }
  expect(imported('plain')).toEqual(kept)
  expect(imported('whole', '--prompts')).toEqual([...chats, ...kept].sort())
})

/** Only what Claude Code's own program writes is a rewind, so the shell must have its name. */
function withOwnWrites() {
  const { box, session } = withHooks()
  box.host(`cd ${box.root}/bin; mkdir shell; cp /bin/bash shell/claude; sed -i "1c #!$PWD/shell/claude" claude`)
  return { box, session }
}

test('a file that the agent puts back in a turn that it finishes is no rewind, even if its hook got lost', () => {
  const { box, session } = withOwnWrites()
  session(`prompt one; call 'echo one > lib/alpha; touch first'; stop
    prompt two; echo alpha > lib/alpha; stop; prompt three; stop`)
  expect(inProject(box)).toEqual(['added first'])
})

test('a rewind that the user took back with another one undoes nothing', () => {
  const { box } = withOwnWrites()
  const session = (rewinds) =>
    box.ok(
      'run',
      'claude',
      `prompt one; call 'echo one > lib/alpha; touch first'; stop; prompt two; call 'touch second'; stop
      for text in ${rewinds}; do echo $text > lib/alpha; pawl status; done; prompt three; stop`,
    )
  session('alpha')
  expect(inProject(box)).toEqual([])
  session('alpha one')
  expect(inProject(box)).toEqual(['added first', 'added second', 'modified lib/alpha'])
})

test("traces have a turn's steps, and no prompt", async () => {
  const { box, session } = withHooks()
  const collector = `server = http.createServer(async (request, reply) => {
    note(String(Buffer.concat(await request.toArray()))); reply.end() })`
  box.env.OTEL_EXPORTER_OTLP_ENDPOINT = `http://127.0.0.1:${await serve(box, collector)}`
  box.env.OTEL_EXPORTER_OTLP_PROTOCOL = 'http/json'
  session("prompt WISH; call 'touch first'; stop")
  box.ok('daemon', 'stop')
  const sent = readFileSync(join(box.root, 'seen'), 'utf8')
  expect(sent).toMatch(/"prompt".*touch first.*invoke_agent/s)
  expect(sent).not.toContain('WISH')
})

test("undoing a turn keeps the saves and edits made during it, and takes back the agent's commit", async () => {
  const { box } = withHooks()
  const script = `prompt one; call 'sed -i 1d numbers; git commit -qam first'
    echo paused; until grep -q saved numbers && test -e by-hand; do sleep 0.05; done; call 'touch made'; stop`
  const step = box.start(box.bin, ['run', 'claude', script])
  await step.until('paused\n')
  box.host('echo saved >> numbers')
  box.inside('touch by-hand')
  await step.ended
  box.ok('undo', '--turn')
  expect(inProject(box)).toEqual(['added by-hand'])
  const state = 'cat numbers; git log --oneline; git status --short -uno'
  expect(box.inside(state)).toBe(box.host(state))
})

test('undoing an applied turn keeps what the user saved and committed on the host during it', async () => {
  const { box } = withHooks()
  const script = `prompt one; call 'sed -i 1d numbers'
    echo paused; until grep -q saved numbers; do sleep 0.05; done; call 'touch made'; stop`
  const before = box.host('cat numbers')
  const step = box.start(box.bin, ['run', '--apply', 'claude', script])
  await step.until('paused\n')
  box.host('echo mine > lib/beta; git commit -qm mine lib/beta; echo saved >> numbers')
  await step.ended
  box.ok('undo', '--turn')
  expect(box.host('cat numbers lib/beta; git log -1 --format=%s; git status --short')).toBe(
    `${before}saved\nmine\nmine\n M numbers\n`,
  )
  expect(inProject(box)).toEqual([])
})

test('the page and the SDK show a prompt as text, and undo its turn', async () => {
  const { box, session } = withHooks()
  session("prompt plain; call 'touch first'; prompt '<b>bold</b>'; call 'touch second'")
  const page = await visit(box, (await startUi(box)).url)
  await page.getByRole('option', { name: /^2 ?plain/ }).click()
  await page.button('Undo turn').press('Enter')
  const deleted = page.getByRole('list', { name: 'Files to delete' }).getByRole('listitem')
  await expect.poll(() => deleted.allInnerTexts()).toEqual(['first'])
  await page.keys('Escape')
  await page.getByRole('option', { name: /^4 ?<b>bold<\/b> ?prompt/ }).click()
  await page.shows('Step 4 of default')
  await page.button('Undo turn').click()
  await page.shows('Undid step 4')
  expect(inProject(box)).toEqual(['added first'])

  const workspace = await (await connected(box)).workspaces.get('default', { project: box.project })
  expect((await workspace.undo({ turn: true })).step).toMatchObject({ target: 2, changes: [{ path: 'first' }] })
  expect((await workspace.report({ prompts: true })).prompts.map(({ text }) => text)).toEqual(['plain', '<b>bold</b>'])
})

test("a running Claude Code is told of an undone turn, and its /rewind takes its commands' changes back too", async () => {
  const { box, script, requests, write, calls } = await withAgent('claude')
  const account = {
    hasCompletedOnboarding: true,
    customApiKeyResponses: { approved: [KEY.slice(-20)] },
    projects: { [box.project]: { hasTrustDialogAccepted: true } },
  }
  writeFileSync(join(box.home, '.claude.json'), JSON.stringify(account))
  const { type, keys, until } = await inTmux(box)
  const enter = async (text) => {
    keys(text)
    await until(new RegExp(`❯\\s\\S*${text}`))
    keys('Enter')
  }
  /** `earlier` counts the tool calls that the conversation has so far. */
  const say = async (text, earlier, turns) => {
    script({ PLAY: [...Array(earlier).fill({}), ...turns] })
    await enter(text)
    await until(new RegExp(`❯\\s\\S*${text}\\n[^❯]*The script has ended[^❯]*done`))
  }
  const rewind = async (choice, ...prompts) => {
    await enter('/rewind')
    await until(/❯ \(current\)/)
    for (const prompt of prompts) {
      keys('Up')
      await until(new RegExp(`^ +❯ \\S*${prompt}`, 'm'))
    }
    keys('Enter')
    await until(choice)
    keys('Enter')
    await until(/─\n❯\s\w+\n─/)
  }
  type('pawl run claude --permission-mode default --allowedTools Bash,Write')
  await until(/Claude Code[\s\S]*❯/)
  await say('PLAY', 0, [{ shell: 'touch regretted' }])
  box.ok('undo', '--turn')
  await say('keep', 1, [{ shell: 'touch kept' }])
  expect(requests()[0]).toMatch(/the user undid the whole turn that began at step 2, which changed regretted/)

  await say('edit', 2, [{ shell: 'rm numbers' }, write('written', 'text\n')])
  await say('more', 4, [write('written', 'other\n'), { shell: 'touch touched' }])
  box.host('echo mine > saved')
  await rewind(/❯ 1. Restore code and conversation/, 'more', 'edit')
  await say('again', 2, [])
  await until(/pawl took back the rest of what you rewound: numbers, touched/)
  expect(box.inside('cat saved')).toBe('mine\n')
  expect(inProject(box)).toEqual(['added kept'])

  // No hook says that Esc has ended a turn.
  script({ PLAY: [{}, {}, write('half', 'text\n'), { shell: 'rm numbers; sleep 600' }] })
  await enter('halted')
  await expect.poll(() => inProject(box)).toContain('deleted numbers')
  keys('Escape')
  await until(/Interrupted/)
  await expect.poll(() => calls().at(-1).endedAt).toBeDefined()
  await rewind(/❯ 1. Restore code and conversation/, 'halted')
  await say('onward', 2, [])
  await until(/onward[^❯]*pawl took back the rest of what you rewound: numbers\./)
  expect(inProject(box)).toEqual(['added kept'])

  // Esc before the model has answered takes the prompt back, and the rewind then goes to the turn before it.
  await say('early', 2, [write('half', 'text\n'), { shell: 'rm numbers' }])
  const model = box.children.find(({ spawnargs }) => spawnargs.join().includes('scripted-model'))
  model.kill('SIGSTOP')
  await enter('unheard')
  await expect.poll(() => promptsIn(box).at(-1).prompt).toContain('unheard')
  keys('Escape')
  await until(/─\n❯\s\w*unheard\n─/)
  model.kill('SIGCONT')
  keys('C-u')
  await rewind(/❯ 1. Restore code and conversation/, 'early')
  await say('later', 2, [])
  expect(inProject(box)).toEqual(['added kept'])

  await say('shell', 2, [{ shell: 'rm -r lib' }])
  const { step } = promptsIn(box).at(-1)
  await rewind(/❯ 1. Restore conversation/, 'shell')
  await say('anew', 2, [])
  await say('last', 2, [])
  await until(new RegExp(`still in the workspace[^❯]*pawl\\s+undo\\s+${step}`))
  box.ok('undo', String(step))
  expect(inProject(box)).toEqual(['added kept'])
  await enter('/exit')
  await until(/ready>$/)

  expect(box.json('report').recordings).toEqual([])
  expect(box.json('report', '--prompts').recordings).toHaveLength(1)
  box.ok('undo', '1')
  expect(inProject(box)).toEqual([])
})
