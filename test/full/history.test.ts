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

test('crossed merges that each keep their own name for a file conflict afterwards, and lose neither', () => {
  const box = parentAndFork()
  box.inside('mv lib/alpha lib/first', '-w', 'a')
  box.inside('mv lib/alpha lib/second', '-w', 'b')
  box.ok('fork', '-w', 'a', 'earlier')
  box.ok('merge', '-w', 'a', 'b', '--ours')
  box.ok('merge', '-w', 'b', 'earlier', '--ours')
  expect(box.fails(1, 'merge', '-w', 'a', 'b')).toMatch(/lib\/first.*lib\/second/s)
  box.ok('merge', '-w', 'a', 'b', '--theirs')
  expect(box.inside('ls lib | grep -e first -e second -e alpha', '-w', 'a')).toBe('second\n')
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

test('a collection keeps the base that a fork needs once an apply is undone', () => {
  const box = parentAndFork()
  box.ok('apply', '-w', 'a')
  box.ok('gc')
  box.ok('undo', '-w', 'a')
  expect(box.pending('-w', 'b')).toEqual(['modified numbers'])
})

test.each(['a', 'b'])('what %s applies while its Git config is held back is delivered for the other too', (applier) => {
  const box = new Playground()
  const other = applier === 'a' ? 'b' : 'a'
  box.inside(`${edit(2, 'shared')}; echo new > new; git remote add up /nowhere`, '--new', 'a')
  box.ok('fork', '-w', 'a', 'b')
  box.inside(edit(2, 'later'), '-w', applier)
  expect(box.json('apply', '-w', applier).heldBack).toMatchObject([{ path: '.git/config' }])
  box.ok('gc')
  expect(box.pending('-w', other)).toEqual([])
  box.ok('undo', '-w', applier)
  expect(box.pending('-w', other)).toEqual(['added new', 'modified numbers'])

  box.ok('apply', '-w', applier)
  box.host('rm new')
  box.ok('daemon', 'stop')
  box.inside(edit(20, 'own'), '-w', other)
  box.ok('apply', '-w', other)
  expect(box.host(`${WORDS}; test ! -e new`)).toBe('later own\n')
  box.ok('sync', '-w', other)
  expect(box.inside(`${WORDS}; git remote; test ! -e new`, '-w', other)).toBe('later own\nup\n')
  box.ok('merge', '-w', applier, other)
  expect(box.pending('-w', applier)).toEqual([])
})

test.each([['discard'], ['restore', '0']])(
  'undoing %s brings back as applied what a fork has applied since',
  (...verb) => {
    const box = parentAndFork()
    box.ok(...verb, '-w', 'a')
    box.ok('apply', '-w', 'b')
    box.ok('undo', '-w', 'a')
    expect([box.inside(WORDS, '-w', 'a'), box.pending('-w', 'a')]).toEqual(['shared\n', []])
  },
)

test('a version outside the project that lost a conflict is not taken for merged', () => {
  const box = parentAndFork(`${REPOSITORY}; echo host > ~/notes`).showing('~/notes')
  for (const name of ['a', 'b']) box.inside(`echo ${name} > ~/notes; echo ${name} > ~/only-${name}`, '-w', name)
  expect(box.pawl('merge', '-w', 'a', 'b').stderr).toContain('the version of a stands')
  expect(box.fails(1, 'rm', 'b')).toMatch(/1 pending change.*notes/)
  box.ok('merge', '-w', 'b', 'a')
  expect(box.inside('cat ~/notes ~/only-a ~/only-b', '-w', 'b')).toBe('b\na\nb\n')
})

test('a held-back apply delivers each step, also for forks that are made later or brought back', () => {
  const box = new Playground()
  box.inside(`git config alias.x status; ${edit(2, 'one')}; echo new > new`)
  box.ok('fork', 'early')
  box.inside(edit(2, 'two'))
  box.ok('fork', 'removed')
  box.ok('rm', 'removed')
  box.ok('apply')
  box.host(`rm new; ${edit(2, 'one')}`)
  box.ok('undo', '-w', 'removed')
  box.ok('fork', 'late', '--at', '1')
  for (const name of ['early', 'removed', 'late']) {
    expect(box.pending('-w', name)).toEqual([])
    box.ok('apply', '-w', name)
  }
  expect(box.host(`${WORDS}; test ! -e new`)).toBe('one\n')
})

test('a file that a later apply delivers, once it is no longer in use, is delivered for a fork too', async () => {
  const box = new Playground()
  box.inside(`git config alias.x status; ${edit(2, 'bug')}; echo new > new`)
  box.ok('fork', 'f')
  const writer = box.start('sh', ['-c', 'exec 3>> numbers; echo open; read line'])
  await writer.until('open')
  box.ok('apply')
  expect(box.pending('-w', 'f')).toEqual(['modified numbers'])
  writer.child.stdin.end()
  await writer.ended
  box.ok('apply')
  box.inside('git checkout -q numbers', '-w', 'f')
  box.ok('apply', '-w', 'f')
  expect(box.host(WORDS)).toBe('\n')
})

test("of a fork's Git directory, what is applied and what is held back are each so in its parent too", () => {
  const box = new Playground(`${REPOSITORY}; git remote add origin ../nowhere; git gc -q`)
  box.inside(`git config branch.main.remote origin; git config user.name Held
    ${edit(2, 'one')}; git commit -qam one; git gc -q`)
  box.ok('fork', 'f')
  box.ok('apply', '-w', 'f')
  box.host('git reset -q --hard HEAD~')
  box.ok('apply')
  expect(box.host('git log --format=%s; git status -s')).toBe('first\n')
  expect(box.inside('git config --local user.name')).toBe('Held\n')
})

test('after crossed merges of a deletion against an edit, a rename conflicts, and bringing the file back keeps the edit', () => {
  const box = parentAndFork()
  box.inside('rm numbers', '-w', 'a')
  box.inside(edit(20, 'edited'), '-w', 'b')
  box.ok('fork', '-w', 'a', 'earlier')
  box.ok('merge', '-w', 'a', 'b', '--ours')
  box.ok('merge', '-w', 'b', 'earlier', '--ours')
  box.ok('fork', '-w', 'b', 'moved')
  box.inside('mv numbers renamed', '-w', 'moved')
  expect(box.fails(1, 'merge', '-w', 'a', 'moved')).toContain('renamed')
  box.inside(`git checkout -q numbers; ${edit(2, 'shared')}`, '-w', 'a')
  box.ok('merge', '-w', 'b', 'a')
  expect(box.inside(WORDS, '-w', 'b')).toBe('shared edited\n')
})

test('applies that hold back different files in turn never make delivered work pending again', async () => {
  const box = new Playground()
  const applyWhileWriting = async (files, ...flags) => {
    const writer = box.start('python3', [
      '-c',
      `f = [open(n, 'a') for n in '${files}'.split()]; print('open', flush=True); input()`,
    ])
    await writer.until('open')
    box.ok('apply', ...flags)
    writer.child.stdin.end('\n')
    await writer.ended
  }
  box.inside(`git config alias.x status; ${edit(2, 'bug')}; echo more >> lib/alpha`)
  box.ok('fork', 'f')
  box.inside('echo more >> lib/beta; echo new > new')
  box.ok('fork', 'g')
  await applyWhileWriting('numbers lib/beta')
  box.ok('apply', '-w', 'f')
  box.inside('echo more >> numbers')
  await applyWhileWriting('numbers')
  expect(box.pending('-w', 'g')).toEqual([])
})

test('after crossed merges of a deletion against a rename with an edit, bringing the file back keeps the edit', () => {
  const box = parentAndFork()
  box.inside('rm numbers', '-w', 'a')
  box.inside(`${edit(20, 'edited')}; mv numbers renamed`, '-w', 'b')
  box.ok('fork', '-w', 'a', 'earlier')
  box.ok('merge', '-w', 'a', 'b', '--ours')
  box.ok('merge', '-w', 'b', 'earlier', '--ours')
  box.inside('git show HEAD:numbers | sed s/^2$/shared/ > renamed', '-w', 'a')
  box.ok('merge', '-w', 'b', 'a')
  expect(box.inside('grep [a-z] renamed; stat -c %a renamed', '-w', 'b')).toBe(
    `shared\nedited\n${box.host('stat -c %a numbers')}`,
  )
})

test('in a linked work tree, a fork keeps a change to the main index that was held back, and not its own that went', () => {
  const box = new Playground()
  const main = box.project
  box.host('git worktree add -q ../linked')
  box.project = `${box.home}/linked`
  box.inside(`git --git-dir='${main}/.git' update-index --force-remove lib/beta; echo 1 >> numbers; git add numbers`)
  box.ok('fork', 'f')
  box.inside('git reset -q; touch lib/alpha; git status')
  box.ok('apply')
  box.ok('apply', '-w', 'f')
  expect(box.host('git status --short')).toBe(' M numbers\n')
  box.ok('sync', '-w', 'f')
  expect(box.inside(`git --git-dir='${main}/.git' ls-files --full-name lib`, '-w', 'f')).toBe('lib/alpha\n')
})

test("undoing a redo that changed nothing leaves another workspace's apply of the same work remembered", () => {
  const box = new Playground('seq 30 > numbers')
  box.inside(edit(2, 'shared'), '--new', 'a')
  box.ok('fork', '-w', 'a', 'b')
  box.ok('apply', '-w', 'b')
  box.ok('undo', '-w', 'b', '1')
  box.ok('apply', '-w', 'a')
  box.ok('undo', '-w', 'b', '2')
  box.ok('undo', '-w', 'b', '3')
  box.ok('undo', '-w', 'a', '1')
  expect(box.pending('-w', 'a')).toEqual(['modified numbers'])
})
