import { expect, test } from 'vitest'
import { bare, cli } from '../../model/hints.ts'
import { worded } from '../../model/wording.ts'
import { feedbackOn } from './feedback.ts'

test('an agent is told the command that would lift a denial, and not the call of the SDK', () => {
  const denial = worded({ op: 'read', path: '.env', exe: '/bin/cat', remedy: bare(cli`rule allow ${'.env'}`) })
  const step = { step: 1, kind: 'tool', command: ['cat', '.env'], changes: [], git: [] }
  expect(feedbackOn({}, step, { denied: [denial] })).toContain('with `pawl rule allow .env`. Ask them')
})
