import { join } from 'node:path'
import { expect, test } from 'vitest'
import { pinnedTool } from '../../scripts/pinned-tools.js'
import { Playground } from '../support/playground.ts'

function inspector(box, ...server) {
  const env = Object.entries(box.env).flatMap((pair) => ['-e', pair.join('=')])
  const ask = (...args) => {
    const { stdout, stderr } = box.exec(join(pinnedTool('mcp-inspector'), 'mcp-inspector'), [
      '--cli',
      ...server,
      ...args,
      ...env,
    ])
    expect(stdout, stderr).toMatch(/^\{/)
    return JSON.parse(stdout)
  }
  const call = (name, input = {}) => {
    const args = Object.entries(input).flatMap((pair) => ['--tool-arg', pair.join('=')])
    const { content, isError } = ask('--method', 'tools/call', '--tool-name', name, ...args)
    return (isError ? 'error: ' : '') + content[0].text
  }
  return { ask, call }
}

test('the MCP Inspector lists the tools and calls each, as an agent', () => {
  const box = new Playground()
  const { ask, call } = inspector(box, 'pawl', 'mcp')
  const names = ask('--method', 'tools/list').tools.map(({ name }) => name)
  expect(names.join(' ')).toBe('brief tasks add_task claim_task end_task check once note log checkpoint undo')

  call('add_task', { id: 'make', check: 'test -f made' })
  expect(call('claim_task')).toContain('"owner":"agent@default"')
  expect(call('end_task', { id: 'make', ending: 'done' })).toMatch(/^error: cannot finish make/)
  expect(call('once', { key: 'k', command: 'touch made; echo hello' })).toContain('added made')
  expect(call('once', { key: 'k', command: 'echo again' })).toBe('{"replayed":true,"stdout":"hello\\n"}')
  expect(call('check', { name: 'unit', command: 'cat lib/alpha' })).toContain('"stdout":"alpha\\n"')
  expect(call('tasks')).toContain('in_progress')
  expect(call('note', { path: 'memory/fact.md', text: 'A fact' })).toContain('is unreviewed')
  expect(call('brief')).toContain('fact.md (unreviewed): A fact')
  expect(call('checkpoint', { name: 'here' })).toContain('"name":"here"')
  expect(call('log')).toContain('"added made"')
  box.ok('apply')
  expect(call('undo')).toMatch(/^error: an agent cannot undo step/)
  expect(new Set(box.json('log').map(({ actor, trigger, kind }) => kind === 'apply' || `${actor} ${trigger}`))).toEqual(
    new Set(['agent mcp', true]),
  )
})

test("a workspace's own copy of pawl serves it too, from within its step", () => {
  const box = new Playground()
  const { call } = inspector(box, 'pawl', 'run', '/run/pawl/bin/pawl', 'mcp')
  call('add_task', { id: 'a' })
  expect(box.json('log')[1]).toMatchObject({ parent: 1, actor: 'agent', trigger: 'mcp' })
})

test('a client that closes its side at once still gets its answers', () => {
  const box = new Playground()
  const hello = { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'test', version: '1' } }
  const input = [
    { id: 1, method: 'initialize', params: hello },
    { method: 'notifications/initialized' },
    { id: 2, method: 'tools/call', params: { name: 'once', arguments: { key: 'k', command: 'sleep 0.5; echo late' } } },
  ].map((message) => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`)
  expect(box.exec(box.bin, ['mcp'], { input: input.join('') }).stdout).toMatch(/late\\\\n.*"id":2/)
})
