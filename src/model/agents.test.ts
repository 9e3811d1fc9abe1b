import { expect, test } from 'vitest'
import { withoutPrompt } from './agents.ts'

test.for([
  ['claude -p hello --model opus', 'claude -p … --model opus'],
  ['claude --continue hello', 'claude --continue …'],
  ['/bin/codex exec --sandbox=read-only resume hello', '/bin/codex exec --sandbox=read-only resume …'],
  ['gemini --prompt=hello', 'gemini --prompt=…'],
  ['gemini -phello', 'gemini …'],
  ['opencode run -- --hello review', 'opencode run -- … …'],
  ['make -p hello', 'make -p hello'],
])('%s is logged as %s', ([given = '', logged]) => {
  expect(withoutPrompt(given.split(' ')).join(' ')).toBe(logged)
})
