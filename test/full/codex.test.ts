import { test } from 'vitest'
import { damageAndUndo } from '../support/agents.ts'

test('Codex is told of hidden damage, undoes it, and leaves the host as it was', async () => {
  await damageAndUndo('codex')
})
