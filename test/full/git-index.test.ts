// `git diff-index` trusts the index's cache of `lstat`, so pawl keeps that cache true for the files that it writes.
import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'

const DIRTY = 'git diff-index --name-only HEAD --'
const FILTER = `git config filter.upper.clean 'tr A-Z a-z'; git config filter.upper.smudge 'tr a-z A-Z'
  echo 'lib/* filter=upper' > .gitattributes`
/** Git writes the file, so that it is converted. */
const commit = (text) =>
  `echo ${text} > lib/alpha; git commit -qam ${text} 2>&1; rm lib/alpha; git checkout -q lib/alpha`

test.for([
  ['core.autocrlf', 'git config core.autocrlf true'],
  ['a filter', FILTER],
  ['a split index', 'git config core.splitIndex true'],
])('with %s, a clean tree is clean to diff-index on both sides, and a changed file is not', ([, setup]) => {
  const box = new Playground(`${REPOSITORY}; ${setup}; git add -A; git commit -qm setup --allow-empty
    rm -r lib; git checkout -q lib`)
  expect(box.inside(DIRTY)).toBe('')
  expect(box.json('status')).toMatchObject({ changes: [], git: [] })
  box.inside(`${commit('agent')}; echo other > lib/beta`)
  box.ok('fork', 'child')
  expect(box.inside(DIRTY, '-w', 'child')).toBe('lib/beta\n')
  box.ok('apply')
  expect(box.host(DIRTY)).toBe('lib/beta\n')
  expect(box.json('status')).toMatchObject({ changes: [], git: [] })
  box.ok('undo')
  expect(box.host(DIRTY)).toBe('')
  box.ok('apply')
  box.host(commit('user'))
  box.ok('sync')
  expect(box.inside(DIRTY)).toBe('')
  box.inside('echo edit > lib/alpha')
  box.ok('discard', 'lib/alpha')
  expect(box.inside(DIRTY)).toBe('')
  expect(box.json('status')).toMatchObject({ changes: [], git: [] })
  box.ok('fsck')
})

test("a file that only the workspace's own filter makes clean is changed on the host, where the filter never runs", () => {
  const box = new Playground()
  box.inside(`${FILTER}; git config filter.upper.clean 'touch ~/ran; tr A-Z a-z'; git add -A; ${commit('agent')}
    touch -d '1 hour ago' lib/alpha; git status`)
  expect(box.inside(DIRTY)).toBe('')
  box.ok('apply')
  expect(box.host(`${DIRTY}; git status -s; git status -s; test ! -e ~/ran`)).toBe(
    'lib/alpha\n M lib/alpha\n M lib/alpha\n',
  )
})

test.for([2, 4])('what both sides staged in a split index of version %i is merged', (version) => {
  const box =
    new Playground(`${REPOSITORY}; mkdir many; (cd many; touch $(seq 100 399)); git add -A; git commit -qm many
    git config core.splitIndex true; git config splitIndex.maxPercentChange 100
    git update-index --index-version ${version} --split-index`)
  const [agent, user] = ['git rm -q many/1* many/250; echo 1 | tee new many/390; git add -A', 'git mv many/300 moved']
  const expected = box.host(`git clone -q . ../plain; cd ../plain; { ${agent}; ${user}; } > /dev/null; git ls-files -s`)
  box.inside(agent)
  box.host(user)
  box.ok('apply')
  expect(box.host('git ls-files -s; git diff-files --name-only; git fsck --no-dangling 2>&1')).toBe(expected)
})

const SPLIT = `${REPOSITORY}; git config core.splitIndex true; git config splitIndex.maxPercentChange 100
  git update-index --split-index`

test('the shared part of a split index is never pending or held back, also when Git replaces it', () => {
  const box = new Playground(`${SPLIT}; git config splitIndex.sharedIndexExpire now`)
  box.inside('git update-index --split-index')
  expect(box.json('status')).toMatchObject({ changes: [], git: [] })
  box.inside('echo 2 > lib/alpha; git add -A; git update-index --split-index')
  expect(box.json('apply').heldBack).toEqual([])
  expect(box.host('git status -s')).toBe('M  lib/alpha\n')
  expect(box.json('status')).toMatchObject({ changes: [], git: [] })
})

test('undoing a step leaves the shared part that a later split index needs', () => {
  const box = new Playground(SPLIT)
  box.inside('echo 2 > lib/alpha; git update-index --split-index')
  box.inside('echo 2 > lib/beta; git add lib/beta')
  box.ok('undo', '1')
  expect(box.inside('git status -s 2>&1 || true')).toBe('M  lib/beta\n')
})
