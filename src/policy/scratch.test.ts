import { expect, test } from 'vitest'
import { chatFiles, SCRATCH, ScratchPaths } from './scratch.ts'

test.each([
  ['/home/u', '/home/u/app', ['/tmp/a', '/var/tmp/a/b', '/home/u/.npm/x', '/home/u/.bash_history', '/extra/x'], true],
  ['/home/u', '/home/u/app', ['/home/u/.claude.json', '/home/u/.claude/todos/1.json'], true],
  ['/home/u', '/home/u/app', ['/home/u/notes', '/home/u/.bashrc', '/tmpfile', '/home/u/app/.cache/x'], false],
  ['/home/u', '/home/u/app', ['/home/u/.claude/CLAUDE.md', '/home/u/.claude/projects/p/memory/a.md'], false],
  ['/tmp/t/home', '/tmp/t/app', ['/tmp/t/home/archive/f', '/tmp/t/app/f'], false],
  ['/tmp/t/home', '/tmp/t/app', ['/tmp/t/other', '/tmp/t/home/.cache/f'], true],
  ['/home/u', '/home/u/.cache/app', ['/home/u/.cache/app/f'], false],
  [
    '/home/u',
    '/home/u/app',
    ['/home/u/.vscode-server/a', '/home/u/.vscode-server-insiders', '/home/u/.zed_server'],
    true,
  ],
  ['/home/u', '/home/u/app', ['/home/u/.cursor-server/bin', '/home/u/.tool/a.log'], true],
  ['/home/u', '/home/u/app', ['/home/u/.vscode/argv.json', '/home/u/.tool/config'], false],
  ['/home/u', '/tmp', ['/tmp/f'], false],
])('with the home %s and the project %s, whether %j are scratch is %s', (home, project, paths, expected) => {
  const scratch = new ScratchPaths({ home, project }, [...SCRATCH, '~/.tool/*.log'], ['/extra'])
  expect(paths.map((path) => scratch.has(path))).toEqual(paths.map(() => expected))
})

test.each([
  ['/moved/.gemini/tmp/app/chats/session-1.json', true],
  ['/moved/sessions/2026/01/02/rollout-2026-01-02T10-00-00-a.jsonl', true],
  ['/moved/archived_sessions/rollout-2026-01-02T10-00-00-a.jsonl', true],
  ['/home/u/app/fixtures/chats/session-1.json', false],
  ['/home/u/app/runs/rollout-2026-01-02T10-00-00.jsonl', false],
])("whether an export takes %s for an agent's chat is %s", (path, expected) => {
  expect(chatFiles({ home: '/home/u', project: '/home/u/app' }, [])(path)).toBe(expected)
})
