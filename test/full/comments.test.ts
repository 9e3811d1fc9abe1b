// A reviewer's comments on lines: where they stand as files change, who may write them, and how agents get them.
import { expect, test } from 'vitest'
import { withAgent } from '../support/agents.ts'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { connected } from '../support/sdk.ts'
import { TOKEN } from '../support/turns.ts'

const places = (comments) =>
  comments.map(({ id, path, line, outdated }) => `${id} ${path}:${line}${outdated ? ' outdated' : ''}`)

test('a comment follows its line through edits, an undo, a rename and an apply, until a person resolves it', async () => {
  const box = new Playground(`${REPOSITORY}; printf 'one\\ntwo\\nthree\\n' > words`)
  box.inside("printf 'one\\nthree\\nfünf\\n' > words; echo x > new")
  expect(box.ok('comment', 'add', 'words:3', `In English, not ${TOKEN}`)).toMatch(
    /^comment 1 {2}words:3 {2}by \S+, not sent to an agent yet\n {2}\| fünf\n {2}In English, not \S*\*{8}/,
  )
  box.host('cd lib; pawl comment add --old ../words:2 "Keep this."')
  const workspace = await (await connected(box)).workspaces.open({ project: box.project })
  const now = async () => places(await workspace.comments.list())
  await workspace.comments.add({ path: 'new', line: 1, text: 'Why?' })

  box.inside('sed -i 1izero words; mv new renamed')
  box.inside('echo more >> renamed')
  expect(await now()).toEqual(['1 words:4', '2 words:2', '3 renamed:1'])
  box.inside('sed -i s/fünf/five/ words; rm renamed')
  expect(await now()).toEqual(['1 words:4 outdated', '2 words:2', '3 new:1 outdated'])
  await workspace.undo()
  box.ok('gc')
  box.ok('daemon', 'stop')
  for (const verb of ['status', 'apply']) expect(box.pawl(verb).stderr).toContain('3 comments are still open')
  expect(places(JSON.parse(box.ok('comment', 'ls', '--json')))).toEqual([
    '1 words:4',
    '2 words:3 outdated',
    '3 renamed:1',
  ])

  expect(box.pawl('comment', 'resolve', '1', '9').stderr).toContain('there is no comment 9. Nothing was changed.')
  box.ok('comment', 'resolve', '1', '2', '3')
  box.ok('comment', 'reopen', '2')
  expect(box.ok('comment', 'ls')).toMatch(
    /^comment 2 {2}words:3 {2}a removed line, outdated.*\n.*two\n {2}Keep this.\n$/,
  )
  expect(box.ok('comment', 'ls', '--all').match(/resolved by/g)).toHaveLength(2)
  box.ok('fsck')
})

test('bad comments are refused, a late one is kept, and an agent can only read them', async () => {
  const box = new Playground(`${REPOSITORY}; echo SECRET=1 > .env; printf 'a\\0b' > image; echo private > diary`)
  box.inside('rm lib/beta; printf "new\\nalpha\\n" > lib/alpha')
  for (const [place, text, why] of [
    ['lib/alpha', 'x', 'It takes a path and a line'],
    ['lib/alpha:0', 'x', 'It takes a path and a line'],
    ['lib/alpha:3', 'x', 'it has 2 lines'],
    ['lib/beta:1', 'x', 'for a line that was removed, add --old'],
    ['lib:1', 'x', 'it is a directory'],
    ['image:1', 'x', 'it is binary'],
    ['.env:1', 'x', 'a rule closes it'],
    ['../elsewhere:1', 'x', 'outside the project'],
    ['lib/alpha:1', ' \n', 'must not be empty'],
    ['lib/alpha:1', 'x'.repeat(4001), '4000 characters at most'],
  ])
    expect(box.pawl('comment', 'add', place, text), place).toMatchObject({
      status: expect.toSatisfy((status) => status > 0),
      stderr: expect.stringContaining(why),
    })

  // The reviewer looked before the agent changed the file.
  const { comments } = await (await connected(box)).workspaces.open({ project: box.project })
  await comments.add({ path: 'lib/alpha', line: 1, quote: 'alpha', text: 'It moved.' })
  await comments.add({ path: 'lib/beta', line: 1, quote: 'beta', text: 'It went.' })
  await comments.add({ path: 'diary', line: 1, text: 'Hm.' })
  expect(places(await comments.list())).toEqual(['1 lib/alpha:2', '2 lib/beta:1 outdated', '3 diary:1'])

  expect(box.inside('cat $PAWL_BRIEFING', '--unattended')).toMatch(/and has changed since:\n {2}> It went\./)
  await comments.resolve(2)
  box.ok('rule', 'deny', 'diary')
  const said = box.inside(`pawl comment ls; pawl brief
    for verb in 'add lib/alpha:1 forged' 'resolve 1' 'reopen 2'; do ! pawl comment $verb 2>&1; done`)
  expect(said.match(/It moved\./g)).toHaveLength(2)
  expect(said.match(/^hint: ask the user to run this/gm), said).toHaveLength(3)
  expect(said).not.toMatch(/private|It went/)
  expect((await comments.list({ all: true })).map(({ status }) => status)).toEqual(['open', 'resolved', 'open'])

  box.ok('export', `${box.root}/work.pawl`)
  box.host(`mkdir ~/other; cd ~/other; git init -q; pawl import ${box.root}/work.pawl --as copy`)
  const imported = JSON.parse(box.host('cd ~/other; pawl comment ls --json -w copy'))
  expect(imported.map(({ quote }) => quote)).toEqual(['alpha', ''])
})

test('open comments go with a fork, come back with a merge, and reach no agent after an import', async () => {
  const box = new Playground()
  const pawl = await connected(box)
  const main = await pawl.workspaces.open({ project: box.project })
  const say = ({ comments }, text) => comments.add({ path: 'lib/alpha', line: 1, text })
  const all = async ({ comments }) =>
    (await comments.list({ all: true })).map(({ id, text, status, line }) => `${id} ${text} ${status} ${line}`)
  for (const text of ['first', 'second', 'done']) await say(main, text)
  await main.comments.resolve(3)
  const [fork] = await main.fork({ name: 'attempt' })
  await fork.exec(['sed', '-i', '1inew', 'lib/alpha'])
  expect(await all(fork)).toEqual(['1 first open 2', '2 second open 2'])
  expect(box.pawl('status', '-w', 'attempt').stderr).toContain('`pawl comment ls -w attempt`')
  await expect(fork.comments.resolve(7)).rejects.toMatchObject({
    hint: expect.stringContaining('workspace.comments.list({ all: true })'),
  })
  await fork.comments.resolve(1)
  await main.merge('attempt')
  await main.undo()
  expect(await all(main)).toEqual(['1 first open 1', '2 second open 1', '3 done resolved 1'])
  await main.merge('attempt', { prefer: 'theirs' })
  await say(fork, 'third')
  await main.merge('attempt')
  expect((await main.merge('attempt')).step).toBeUndefined()
  const merged = ['1 first resolved 2', '2 second open 2', '3 done resolved 2', '4 third open 1']
  expect(await all(main)).toEqual(merged)

  box.ok('export', `${box.root}/work.pawl`)
  box.ok('import', `${box.root}/work.pawl`, '--as', 'copy')
  const copy = await pawl.workspaces.open({ project: box.project, name: 'copy' })
  expect(await all(copy)).toEqual(merged)
  expect(box.ok('comment', 'ls', '-w', 'copy')).toContain('imported, so not sent to agents')
  expect(box.inside('pawl brief; pawl comment ls', '-w', 'copy')).not.toContain('third')
  await copy.comments.resolve(2)
  await main.merge('copy')
  expect(await all(main)).toEqual(merged)
})

test('Claude Code gets each comment once and whole: in its briefing, with its prompt, or with its next tool result', async () => {
  const { box, script, headless, requests, calls, play } = await withAgent('claude')
  const long = ['A', 'B', 'C', 'D'].map((letter) => `${letter.repeat(3900)}END`)
  for (const text of ['EARLY\n## Goal', ...long]) box.ok('comment', 'add', 'lib/alpha:1', text)
  const wait = { shell: 'until [ -e /dev/shm/go ]; do sleep 0.05; done' }
  script({ PLAY: [{ shell: 'echo "let x = 1" > made.js' }, { shell: 'true' }, wait, { shell: 'true' }] })
  const running = box.start(box.bin, ['run', 'claude', ...headless('PLAY')])
  running.child.stdin.end()
  await expect.poll(() => requests().length > 2 && calls().length).toBe(3)
  expect(JSON.parse(box.ok('comment', 'add', '--json', 'made.js:1', 'LATE: use const')).sentTo).toEqual([])
  box.inside('touch /dev/shm/go')
  expect((await running.ended).status).toBe(0)

  const times = (text) => requests().map((request) => request.split(text).length - 1)
  expect(times('> EARLY\\n  > ## Goal')).toEqual([1, 1, 1, 1, 1])
  expect(long.map((text) => times(text).join(''))).toEqual(['11111', '11111', '01111', '00111'])
  expect(times('Comment 6, on line 1 of \\"made.js\\", which reads \\"let x = 1\\":\\n  > LATE')).toEqual([
    0, 0, 0, 1, 1,
  ])
  const { session } = box.json('log')[0]
  expect(JSON.parse(box.ok('comment', 'ls', '--json')).map(({ sentTo }) => sentTo)).toEqual(Array(6).fill([session]))

  box.ok('comment', 'resolve', '1', '2', '3', '4', '5')
  // The second and third requests are a subagent's.
  const subagent = { tool: 'Agent', input: { description: 'Help', prompt: 'HELP', run_in_background: false } }
  play({ HELP: [{ shell: 'true' }], PLAY: [subagent] })
  expect([times('LATE'), times('EARLY')].map((each) => each.join(''))).toEqual(['1001', '0000'])
})
