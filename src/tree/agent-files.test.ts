import { expect, test } from 'vitest'
import { mergerFor } from './agent-files.ts'

const merge = (path, ...texts) => {
  const [base, ours, theirs] = texts.map(
    (text) => text && Buffer.from(typeof text === 'string' ? text : JSON.stringify({ tasks: text })),
  )
  return mergerFor(`project/.agent/${path}`)({ base, ours, theirs })?.toString()
}
const tasks = (...versions) => JSON.parse(merge('progress.json', ...versions) ?? '{}').tasks

test('progress merges by task and by field', () => {
  const [a, b, c] = ['a', 'b', 'c'].map((id) => ({ id, status: 'pending' }))
  expect(tasks([a], [{ ...a, status: 'done' }, b], [{ ...a, title: 'A' }, c])).toEqual([
    { ...a, title: 'A', status: 'done' },
    b,
    c,
  ])
  expect(tasks(undefined, [a], [{ ...a, status: 'done' }, b])).toEqual([{ ...a, status: 'done' }, b])
  expect(tasks([a], [a, b], undefined)).toEqual([b])
})

test('two endings of one task, a change to a deleted one and a damaged side are conflicts', () => {
  const as = (status) => [{ id: 'a', status }]
  expect(tasks(as('pending'), as('done'), as('failed'))).toBe(undefined)
  expect(tasks(as('pending'), as('done'), [])).toBe(undefined)
  expect(tasks(as('pending'), as('done'), '{')).toBe(undefined)
})

test('a log keeps what both sides added, and what they share only once', () => {
  expect(merge('errors.log', 'a\n', 'a\nb\nc\n', 'a\nb\nd')).toBe('a\nb\nc\nd\n')
  expect(merge('errors.log', 'a\n', 'b\n', 'a\nd\n')).toBe(undefined)
})

test('decisions that both sides appended merge, although each append renews the stamp', () => {
  const note = (session, body) => `---\nsession: ${session}\n---\n${body}`
  expect(merge('logs/decisions.md', note('x', 'a\n'), note('y', 'a\nb\n'), note('z', 'a\nc\n'))).toBe(
    note('y', 'a\nb\nc\n'),
  )
})
