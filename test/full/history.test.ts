// What the history graph means for users, one story each. test/histories.test.ts compares random ones with Git.
import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'

const edit = (line, text) => `sed -i '${line}s/.*/${text}/' numbers`
const WORDS = 'grep -v "^[0-9]" numbers | xargs'

/** `a` has changed line 2, and `b` is its fork. */
function parentAndFork(setup = REPOSITORY) {
  const box = new Playground(setup)
  box.ok('create', 'a')
  box.inside(edit(2, 'shared'), '-w', 'a')
  box.ok('fork', '-w', 'a', 'b')
  return box
}

test('what a fork applies is no longer pending in its parent, until that is undone', () => {
  const box = parentAndFork()
  box.ok('apply', '-w', 'b')
  expect(box.pending('-w', 'a')).toEqual([])
  box.ok('undo', '-w', 'b')
  expect(box.pending('-w', 'a')).toEqual(['modified numbers'])
  box.ok('apply', '-w', 'a')
  expect(box.host(WORDS)).toBe('shared\n')
})

test("a parent neither brings back what the user removed of its fork's apply, nor leaves that work out of a commit", () => {
  const box = parentAndFork()
  box.ok('apply', '-w', 'b')
  box.inside(edit(20, 'later'), '-w', 'a')
  box.ok('commit', '-w', 'a')
  expect(box.host('git show pawl/a:numbers | grep -v "^[0-9]" | xargs')).toBe('shared later\n')
  box.host(edit(2, '2'))
  box.ok('apply', '-w', 'a')
  expect(box.host(WORDS)).toBe('later\n')
})

test('a restore never reverts what a fork has applied', () => {
  const box = parentAndFork()
  box.inside(edit(20, 'own'), '-w', 'a')
  box.ok('apply', '-w', 'b')
  box.ok('restore', '-w', 'a', '1')
  expect(box.pending('-w', 'a')).toEqual([])
  box.ok('restore', '-w', 'a', '0')
  box.ok('apply', '-w', 'a')
  expect(box.host(WORDS)).toBe('shared\n')
})

test('after a discard, a fork still has the work, and can give it back', () => {
  const box = parentAndFork()
  box.ok('discard', '-w', 'a')
  box.ok('merge', '-w', 'b', 'a')
  box.ok('merge', '-w', 'a', 'b')
  for (const name of ['a', 'b']) expect(box.inside(WORDS, '-w', name)).toBe('shared\n')
})

test('a bare undo takes back a merge that changed no file, and leaves the step before it', () => {
  const box = parentAndFork()
  for (const name of ['a', 'b']) box.inside(edit(20, 'alike'), '-w', name)
  const { step } = box.json('merge', '-w', 'a', 'b')
  expect(step).toMatchObject({ kind: 'merge', changes: [] })
  expect(box.json('undo', '-w', 'a').step.target).toBe(step.step)
  expect(box.inside(WORDS, '-w', 'a')).toBe('shared alike\n')
})

test('crossed merges that settle a deletion against an edit in opposite ways conflict afterwards', () => {
  const box = parentAndFork()
  box.inside('rm lib/alpha', '-w', 'a')
  box.inside('echo edited > lib/alpha', '-w', 'b')
  box.ok('fork', '-w', 'a', 'earlier')
  box.ok('merge', '-w', 'a', 'b', '--ours')
  box.ok('merge', '-w', 'b', 'earlier', '--ours')
  expect(box.fails(1, 'merge', '-w', 'a', 'b')).toContain('lib/alpha')
})

test('the checkpoint that a fork took outlasts expiry, and still is their merge base', () => {
  const box = parentAndFork(`${REPOSITORY}; echo 'keep: { days: 0 }' > pawl.yaml`)
  for (const text of ['first', 'second']) box.inside(edit(2, text), '-w', 'a')
  for (const text of ['third', 'fourth']) box.inside(edit(20, text), '-w', 'b')
  box.ok('gc')
  expect(box.json('log', '-w', 'a').map(({ expired = false }) => expired)).toEqual([false, true, false])
  box.ok('merge', '-w', 'a', 'b')
  expect(box.inside(WORDS, '-w', 'a')).toBe('second fourth\n')
  box.ok('restore', '-w', 'a', '1')
  expect(box.inside(WORDS, '-w', 'a')).toBe('shared\n')
  box.ok('fsck')
})
