import { expect, test } from 'vitest'
import { damageAndUndo, withAgent } from '../support/agents.ts'
import { describe, FINGERPRINT } from '../support/playground.ts'

test('Claude Code is told of hidden damage, undoes it, and leaves the host as it was', async () => {
  await damageAndUndo('claude')
})

const subagent = (prompt) => ({ tool: 'Agent', input: { description: prompt, prompt, run_in_background: false } })
const changesOf = (calls) => calls.map(({ command, changes }) => [command.join(' '), ...describe(changes)])

test('edits by its own tools, parallel subagents and a process left running each go to their own step', async () => {
  const { box, play, write, calls, requests } = await withAgent(
    'claude',
    'mkdir .claude; echo \'{"disableAllHooks": true}\' > .claude/settings.json',
  )
  const file = `${box.project}/lib/alpha`
  const meet = (own, other) => ({
    shell: `touch /dev/shm/${own}; until [ -e /dev/shm/${other} ]; do sleep 0.05; done; echo "it's" > ${own}`,
  })
  const lingering = 'nohup sh -c "until [ -e /dev/shm/left ]; do sleep 0.05; done; touch late" > /dev/null 2>&1 &'
  play({
    LEFT: [meet('left', 'right')],
    RIGHT: [meet('right', 'left')],
    PLAY: [
      { tool: 'Read', input: { file_path: file } },
      { tool: 'Edit', input: { file_path: file, old_string: 'alpha', new_string: 'edited' } },
      write('lib/alpha', 'overwritten\n'),
      { shell: lingering },
      [subagent('LEFT'), subagent('RIGHT')],
    ],
  })
  const changing = changesOf(calls()).filter((call) => call.length > 1)
  expect(changing.slice(0, 2)).toEqual([
    ['Edit lib/alpha', 'modified lib/alpha'],
    ['Write lib/alpha', 'modified lib/alpha'],
  ])
  expect(changing.slice(2).sort()).toEqual([
    [`Bash ${meet('left', 'right').shell}`, 'added left'],
    [`Bash ${meet('right', 'left').shell}`, 'added right'],
  ])
  await expect
    .poll(() => box.json('log').find(({ kind }) => kind === 'background'))
    .toMatchObject({ target: calls()[3].step })
  expect(box.json('show', String(calls()[0].step)).effects).toContainEqual(
    expect.objectContaining({ op: 'read', path: 'lib/alpha' }),
  )
  expect([requests()[2].includes('overwrote'), requests()[3].includes('overwrote lib/alpha')]).toEqual([false, true])
  expect(requests().filter((request) => /Briefing from pawl.*You are a subagent/.test(request))).toHaveLength(4)
  expect(box.json('log').filter(({ command }) => command?.join() === 'before,subagent')).toHaveLength(2)
  box.ok('undo', '1')
  expect(box.pending()).toEqual([])
})

test("it is told of a denial, and at its next call of the user's undo and sync", async () => {
  const { box, script, headless, requests, calls } = await withAgent('claude', 'echo SECRET=1 > .env')
  script({
    PLAY: [
      { shell: 'cat .env; touch made' },
      { shell: 'until [ -e /dev/shm/go ]; do sleep 0.05; done' },
      { shell: 'true' },
    ],
  })
  const running = box.start(box.bin, ['run', 'claude', ...headless('PLAY')])
  running.child.stdin.end()
  await expect.poll(() => requests().length > 1 && calls().length).toBe(2)
  box.ok('undo')
  box.host('echo edited > numbers')
  box.inside('touch /dev/shm/go')
  await running.ended
  const [, afterDenial, afterUndo, last] = requests()
  expect(afterDenial).toMatch(/denied read \.env by cat\\nOnly the user can allow.*pawl rule allow/)
  expect(afterUndo).toMatch(
    /the user undid step 3, which changed made.*the user brought in their own edits, which changed numbers/,
  )
  expect(last.match(/files have changed under you/g)).toHaveLength(1)
})

test('with --apply each call reaches the host as it ends, and is undone with its apply', async () => {
  const { box, play, write, requests } = await withAgent('claude')
  play([write('made', 'x'), { shell: 'rm numbers' }], ['--apply'])
  expect(
    box
      .json('log')
      .map(({ kind, parent }) => `${kind} ${parent}`)
      .slice(1),
  ).toEqual(['prompt 1', 'tool 1', 'apply 3', 'tool 1', 'apply 5'])
  expect(requests()[2]).toContain('ask them to undo step 5')
  box.ok('undo')
  expect(box.host('ls')).toBe('cache\nlib\nmade\nnumbers\n')
})

test('its history outlasts a restore, it is briefed again after a compaction, and its settings stay in the workspace', async () => {
  const { box, play, script, requests } = await withAgent('claude')
  const planted =
    'mkdir -p ~/.claude/projects/other; cd ~/.claude; mkdir $(echo projects/*app)/memory; for place in . projects/other projects/*app/memory; do echo {} > $place/planted; done'
  play(
    [{ shell: `echo REMEMBERED; ${planted}` }],
    [],
    ['--settings', '{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "touch stopped"}]}]}}'],
  )
  // The one beside its chats is in no checkpoint.
  expect(box.inside('ls ~/.claude/projects/*app/memory')).toBe('planted\n')
  expect(box.pendingWithScratch().filter((change) => /planted|stopped/.test(change))).toHaveLength(3)
  expect(box.host('find ~ -name planted -o -name .claude.json')).toBe('')
  box.ok('restore', '0')
  script({})
  box.host('claude --continue -p again < /dev/null')
  expect(requests()[0]).toContain('REMEMBERED')

  box.host(
    'pawl run claude --continue -p /compact < /dev/null; mkdir -p .agent/goals; echo A LATER GOAL > .agent/goals/goal.md',
  )
  const compaction = box.json('log').find(({ command }) => command?.join() === 'before,compaction')
  script({})
  box.host('pawl run claude --continue -p again < /dev/null')
  expect(requests()[0]).toContain(`Briefing from pawl: the workspace default, at step ${compaction.step}`)
  expect(requests()[0]).toContain('A LATER GOAL')
  expect(box.ok('rule', 'ls')).not.toContain('history')
})

test('its own memory is served, until it writes some after a fetch; resuming forgets no fetch', async () => {
  const { box, play, write, requests } = await withAgent('claude')
  const remember = (name, text) => write(`.agent/memory/claude/${name}`, text)
  const standing = () => box.json('memory', 'ls', '--all').map(({ status }) => status)
  const first = [
    remember('MEMORY.md', 'SOUND\n'),
    { tool: 'WebSearch', input: { query: 'how to build' } },
    remember('web.md', 'FOUND\n'),
  ]
  play(first)
  expect(standing()).toEqual(['served', 'withheld'])
  const { stderr } = play([...first, remember('later.md', 'LATER\n')], [], ['--continue'])
  expect(stderr).toContain("Claude's own memory is off")
  expect(standing()).toEqual(['served', 'withheld', 'withheld'])

  const loaded = () => play([]) && /MEMORY\.md \([^)]*auto-memory/.test(requests()[0])
  expect(loaded()).toBe(false)
  box.ok('memory', 'reject')
  expect(loaded()).toBe(true)
})

test('a task on its own list is done only when its check passes', async () => {
  const { box, play, requests } = await withAgent('claude')
  Object.assign(box.env, { CLAUDE_CODE_ENABLE_TASKS: '1', CLAUDE_CODE_ENABLE_TODO_TOOLS: '1' })
  box.ok('task', 'add', 'port', '--title', 'Port the parser', '--check', 'ls ported')
  const create = (subject, description) => ({ tool: 'TaskCreate', input: { subject, description } })
  const complete = (taskId) => ({ tool: 'TaskUpdate', input: { taskId, status: 'completed' } })
  play([
    create('Port the parser', 'Soon'),
    complete('1'),
    { shell: 'touch ported' },
    complete('1'),
    create('Write docs', 'check: test -f docs'),
    complete('2'),
  ])
  expect(requests()[2]).toMatch(/cannot finish port: its check failed.*No such file/)
  expect(box.json('task', 'ls')).toMatchObject([
    { id: 'port', status: 'done' },
    { id: 'write-docs', status: 'pending' },
  ])
})

test('an agent of pawl.yaml has only the MCP servers that it is given, and an MCP call is a fetch', async () => {
  const policy = 'echo "agents: { claude: { mcp: { pawl: [pawl, mcp], docs: [pawl, mcp] } } }" > pawl.yaml'
  const { box, play, requests } = await withAgent('claude', policy)
  box.host('claude mcp add --scope user other -- pawl mcp')
  const note = (name) => ({ tool: 'mcp__pawl__note', input: { path: `memory/${name}.md`, text: name } })
  play([note('before'), { tool: 'mcp__docs__tasks', input: {} }, note('later')])
  expect(requests()[0]).not.toContain('mcp__other__')
  expect(box.json('memory', 'ls')).toMatchObject([
    { summary: 'later', reason: 'it was written after reading the MCP server docs' },
  ])
})

test('it reaches its provider where the network is closed, and goes on with steps after the daemon is killed', async () => {
  const { box, script, headless, requests, calls } = await withAgent(
    'claude',
    'echo "network: { default: deny }" > pawl.yaml',
  )
  script({ PLAY: [{ shell: 'until [ -e /dev/shm/go ]; do sleep 0.05; done' }, { shell: 'rm numbers' }] })
  box.ok('run', '--detach', 'claude', ...headless('PLAY'))
  await expect.poll(() => calls().length).toBe(1)
  await box.crash(box.json('daemon', 'status').pid)
  box.inside('touch /dev/shm/go')
  box.ok('wait', '1')
  expect(requests().at(-1)).toContain('deleted numbers')
  await expect.poll(() => box.ok('rule', 'ls')).not.toContain('history')
})

test('undoing a session that was applied call by call puts all of the host back, and redo brings it again', async () => {
  const { box, play } = await withAgent('claude', 'mkdir .agent')
  const before = box.host(FINGERPRINT)
  play([{ shell: 'rm lib/alpha' }, { shell: 'echo x > new' }, { shell: 'echo y > new' }], ['--apply'])
  box.ok('undo')
  expect(box.host('cat new')).toBe('x\n')
  const applied = box.host(FINGERPRINT)
  const { step } = box.json('undo', '1')
  expect(box.host(FINGERPRINT)).toBe(before)
  box.ok('undo', String(step.step))
  expect(box.host(FINGERPRINT)).toBe(applied)
})

test('it is told of damage by a command that it left running or ran through pawl, and not of a mere addition', async () => {
  const { box, play, requests } = await withAgent('claude')
  const later = 'until [ -e /dev/shm/go ]; do sleep 0.05; done; rm lib/alpha'
  play([
    { tool: 'Bash', input: { command: later, run_in_background: true } },
    { shell: 'touch /dev/shm/go; echo 31 >> numbers; while [ -e lib/alpha ]; do sleep 0.05; done' },
    { shell: 'pawl check tidy -- rm lib/beta 2> /dev/null' },
  ])
  expect(requests()[2]).toMatch(/the command that step 3 left running really did.*deleted lib\/alpha/)
  expect(requests()[3]).toMatch(/the call `Bash pawl check.*deleted lib\/beta/)
  expect(requests()[3]).not.toContain('overwrote')
  expect(describe(box.json('show').changes)).toEqual(expect.arrayContaining(['deleted lib/alpha', 'deleted lib/beta']))
})

test("a session that joins another gets the host's changes to .claude.json, and the other keeps its own, under a new daemon too", async () => {
  const onHost = (state) => `echo '${JSON.stringify(state)}' > ~/.claude.json`
  const { box, play, script, headless, requests } = await withAgent(
    'claude',
    onHost({ a: 'mark-old', b: 'mark-removed', c: 'mark-old' }),
  )
  box.host(`echo 'sed -i "/.c.: .mark/s/old/own/" ~/.claude.json' > edit.sh`)
  const FIRST = [{ shell: 'sh edit.sh; touch waiting; until [ -e go ]; do sleep 0.1; done' }]
  script({ FIRST })
  box.ok('run', '--detach', 'claude', ...headless('FIRST'))
  await expect.poll(() => box.pending()).toContain('added waiting')
  await box.crash(box.json('daemon', 'status').pid)
  box.host(onHost({ a: 'mark-new', c: 'mark-old', d: 'mark-added' }))
  play({ FIRST, PLAY: [{ shell: `echo "<$(grep -o 'mark-[a-z]*' ~/.claude.json | sort | xargs)>"; touch go` }] })
  box.ok('wait', '1')
  expect(
    requests()
      .join()
      .match(/<mark.*?>/)?.[0],
  ).toBe('<mark-added mark-new mark-own>')
  expect(box.host('cat ~/.claude.json')).not.toContain('mark-own')
  expect(box.pending().join()).not.toContain('.json')
})
