import { expect, test } from 'vitest'
import { damageAndUndo, withAgent } from '../support/agents.ts'

test('Codex is told of hidden damage, undoes it, and leaves the host as it was', async () => {
  await damageAndUndo('codex')
})

test('a conversation in the workspace can be resumed on the host, after everything was taken back', async () => {
  const { box, play, script, requests } = await withAgent('codex')
  play([{ shell: 'echo REMEMBERED' }])
  box.ok('restore', '0')
  script({})
  box.host('codex exec resume --last again < /dev/null')
  expect(requests()[0]).toContain('REMEMBERED')
})

test("the user's own hooks are not trusted along with pawl's, and only the servers that pawl.yaml names start", async () => {
  const { box, play, calls } = await withAgent(
    'codex',
    'echo "agents: { codex: { mcp: { docs: [touch, docs-started] } } }" > pawl.yaml',
  )
  box.host(`cat >> ~/.codex/config.toml <<'END'
[mcp_servers.other]
command = "touch"
args = ["other-started"]
[[hooks.PreToolUse]]
hooks = [{ type = "command", command = "touch hook-ran" }]
END`)
  play([{ shell: 'sleep 1' }])
  expect(calls()).toHaveLength(1)
  expect(box.pending().filter((change) => !change.includes('/'))).toEqual(['added docs-started'])
})

test("the mount points of its sandbox are nobody's change, also while a command outlasts its call", async () => {
  const { box, play, requests } = await withAgent('codex')
  play([{ tool: 'exec_command', input: { cmd: 'sleep 600', yield_time_ms: 300 } }, { shell: 'touch made' }])
  expect(requests().at(-1)).not.toContain('really did')
  expect(box.pending()).toEqual(['added made'])
})
