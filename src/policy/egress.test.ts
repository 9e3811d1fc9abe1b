import { expect, test } from 'vitest'
import { ALL_TRAFFIC, isNamePattern, isRange, leavesOpen, mayLeaveOpen } from './egress.ts'

test.each([
  [[], [], 'a.example', undefined, true],
  [['a.example'], [], 'b.example', '203.0.113.1', true],
  [[], ['203.0.113.0/24'], 'a.example', '203.0.113.1', false],
  [[], ['203.0.113.0/24'], 'a.example', '::ffff:203.0.113.1', false],
  [[], ['203.0.113.0/24'], 'a.example', '198.51.100.1', true],
  [[], ['203.0.113.0/24'], 'a.example', 'unknown', false],
  [['203.0.113.1'], ['203.0.113.0/24'], '203.0.113.1', undefined, true],
  [[], [ALL_TRAFFIC], '2001:db8::1', undefined, false],
  [['2001:db8::/32'], [ALL_TRAFFIC], '2001:db8::1', undefined, true],
  [['*.A.example'], [ALL_TRAFFIC], 'www.a.example', undefined, true],
  [['*.a.example'], [ALL_TRAFFIC], 'aa.example', '203.0.113.1', false],
  [['*'], [ALL_TRAFFIC], '203.0.113.1', undefined, false],
])('allowing %j and denying %j leaves %s at %s open: %s', (allow, deny, host, address, isOpen) => {
  expect(leavesOpen({ allow, deny }, host, address)).toBe(isOpen)
})

test('a name is looked up only if some address of it could be open', () => {
  const lists = [[], ['b.example'], ['a.example'], ['203.0.113.1']]
  expect(lists.map((allow) => mayLeaveOpen({ allow, deny: [ALL_TRAFFIC] }, 'a.example'))).toEqual([
    false,
    false,
    true,
    true,
  ])
})

test('a malformed entry is neither a range nor a name', () => {
  const entries = [
    '',
    '203.0.113.0/33',
    '203.0.113',
    '203.0.113.1/',
    'a.example:443',
    'https://a.example',
    'a.*.example',
  ]
  expect(entries.filter((each) => isRange(each) || isNamePattern(each))).toEqual([])
})
