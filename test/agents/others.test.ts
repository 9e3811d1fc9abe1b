import { test } from 'vitest'
import { damageAndUndo } from '../support/agents.ts'

test('Gemini CLI is told of hidden damage, undoes it, and leaves the host as it was', async () => {
  await damageAndUndo('gemini')
})

test('opencode is told of hidden damage, undoes it, and leaves the host as it was', async () => {
  await damageAndUndo('opencode')
})
