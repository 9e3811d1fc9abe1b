import { expect, test } from 'vitest'
import { withAgent } from '../support/agents.ts'

const AGENTS = ['claude', 'codex', ...(process.env.MORE_AGENTS ? ['gemini', 'opencode'] : [])]

test.each(AGENTS)('the variables that %s adds for its commands leave its checks fresh for the user', async (name) => {
  const { box, play } = await withAgent(name)
  box.env.LANG = 'en_US.UTF-8'
  play([{ shell: 'pawl check own -- cat numbers' }])
  expect(box.json('check', '--list')).toMatchObject([{ name: 'own', changed: [], status: 'fresh' }])
})
