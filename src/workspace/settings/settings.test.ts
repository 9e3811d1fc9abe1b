import { expect, test } from 'vitest'
import { decodeSettings, encodeSettings } from './settings.ts'

const layout = { gitDir: 'project/.git', project: '/app', zones: [], skipped: [] }
const least = { follow: false, layout, open: [] }
const decode = (stored) => decodeSettings({ name: 'w', settings: JSON.stringify(stored) })

test('settings keep unknown fields, and the order of nested keys', () => {
  const session = { step: 1, agent: 'a', provider: [], own: [], scratch: [], lent: [], conversations: [], told: 0 }
  const stored = { ...least, later: 1, labels: { constructor: 'x' }, sessions: { a: { ...session, logins: [] } } }
  const settings = decode(stored)
  expect(JSON.parse(encodeSettings(settings))).toEqual(stored)
  expect(JSON.stringify(settings.workingState.layout)).toBe(JSON.stringify(layout))
  expect(settings.agentState).toEqual({ sessions: stored.sessions })
})

test('damage names the workspace and the field', () => {
  expect(() => decode({ ...least, open: ['1'] })).toThrow(/workspace w are damaged \(the field open\.0/)
  expect(() => decode(null)).toThrow('workspace w are damaged')
})
