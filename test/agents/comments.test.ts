// Opt-in, with `npm run test:agents`. Claude Code has these checks in `full/comments`.
import { expect, test } from 'vitest'
import { withAgent } from '../support/agents.ts'

test.each(['codex', 'gemini', 'opencode'])(
  '%s gets a comment at its start, and one with its next tool result',
  async (name) => {
    const { box, script, headless, requests } = await withAgent(name)
    box.ok('comment', 'add', 'lib/alpha:1', 'EARLY')
    script({ PLAY: [{ shell: 'until [ -e /dev/shm/go ]; do sleep 0.05; done' }, { shell: 'true' }] })
    const running = box.start(box.bin, ['run', name, ...headless('PLAY')])
    running.child.stdin.end()
    await expect.poll(() => requests().length, { timeout: 120_000 }).toBe(1)
    box.ok('comment', 'add', 'lib/beta:1', 'USE-CONST')
    box.inside('touch /dev/shm/go')
    expect((await running.ended).status).toBe(0)
    expect(requests()[0]).toContain('> EARLY')
    // Codex stops waiting for a slow command, and no hook ends that call. So the comment may come with the second.
    expect(
      requests()
        .at(-1)
        .match(/USE-CONST/g),
    ).toHaveLength(1)
  },
)

test.each([
  ['gemini', { tool: 'invoke_agent', input: { agent_name: 'generalist', prompt: 'HELP' } }],
  ['opencode', { tool: 'task', input: { description: 'Help', prompt: 'HELP', subagent_type: 'general' } }],
])('a comment that comes while a subagent of %s works waits for the main agent', async (name, subagent) => {
  const { box, script, headless, requests } = await withAgent(name)
  script({ HELP: [{ shell: 'until [ -e /dev/shm/go ]; do sleep 0.05; done' }], PLAY: [subagent] })
  const running = box.start(box.bin, ['run', name, ...headless('PLAY')])
  running.child.stdin.end()
  await expect.poll(() => requests().length, { timeout: 120_000 }).toBe(2)
  box.ok('comment', 'add', 'lib/beta:1', 'USE-CONST')
  box.inside('touch /dev/shm/go')
  expect((await running.ended).status).toBe(0)
  const given = requests().map((request) => request.includes('USE-CONST'))
  expect([given.slice(0, -1).includes(true), given.at(-1)]).toEqual([false, true])
})
