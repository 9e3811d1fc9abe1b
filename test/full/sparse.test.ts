// A sparse checkout hides files. It must never be taken for deleting them.
import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'

const PROJECT = `${REPOSITORY}; mkdir -p docs/deep; for name in a b deep/c; do echo $name > docs/$name; done
  echo '*.log' >> .gitignore; git add -A; git commit -qm docs; echo ignored > docs/build.log`
/** Git leaves a file in place whose entry seems out of date, so the index is refreshed first. */
const narrow = (options) => `git status -s; git sparse-checkout set ${options} lib; test ! -e docs/a`
const COMMITTED = 'git diff --name-status main pawl/default'
const HIDDEN = 'git ls-files -t | sed -n "s/^S //p"'
const STYLES = ['--cone', '--no-cone', '--cone --sparse-index']

test.each(STYLES)('narrowing inside (%s) deletes nothing, and neither does widening again', (style) => {
  const box = new Playground(PROJECT)
  box.inside(`${narrow(style)}; echo 1 > lib/alpha; echo junk > lib/run.log`)
  box.ok('commit')
  expect(box.host(COMMITTED)).toBe('M\tlib/alpha\n')
  expect(box.pawl('apply').stderr).toContain('the sparse checkout stays in the workspace')
  const onHost = `git status -s; ${HIDDEN}; cat docs/a docs/build.log`
  expect(box.host(onHost)).toBe(' M lib/alpha\na\nignored\n')
  box.inside('git sparse-checkout disable; echo 2 > docs/b')
  box.ok('apply', 'docs/b')
  expect(box.host(onHost)).toBe(' M docs/b\n M lib/alpha\na\nignored\n')
})

test.each(STYLES)('work that was committed or staged before narrowing (%s) is delivered', (style) => {
  const box = new Playground(PROJECT)
  box.inside(`echo 1 > docs/a; echo new > docs/new; git add docs; git rm -q docs/b; git commit -qm inside
    echo 2 > docs/deep/c; git add docs; ${narrow(style)}; test ! -e docs/deep/c`)
  box.ok('commit')
  expect(box.host(COMMITTED)).toBe('M\tdocs/a\nD\tdocs/b\nM\tdocs/deep/c\nA\tdocs/new\n')
  box.ok('apply')
  expect(box.host(`git log -1 --format=%s; git status -s; ${HIDDEN}; cat docs/a docs/new docs/deep/c`)).toBe(
    'inside\nM  docs/deep/c\n1\nnew\n2\n',
  )
  box.ok('undo')
  expect(box.host('git status -s; cat docs/a docs/b')).toBe('a\nb\n')
})

test.each(STYLES)('a sparse host (%s) stays as sparse as it was', (style) => {
  const box = new Playground(`${PROJECT}; rm docs/build.log; git switch -qc side; echo side > docs/a
    git commit -qam side; git switch -q main; ${narrow(style)}`)
  const hidden = box.host(HIDDEN)
  box.inside('git merge -q side; echo 1 > lib/alpha')
  box.ok('commit')
  expect(box.host(COMMITTED)).toBe('M\tdocs/a\nM\tlib/alpha\n')
  box.ok('apply')
  expect(box.host(`git status -s; ${HIDDEN}`)).toBe(` M lib/alpha\n${hidden}`)

  box.inside('git sparse-checkout disable; echo 2 > docs/b; rm docs/a')
  expect(box.json('commit').mixed).toEqual([])
  expect(box.host(COMMITTED)).toBe('D\tdocs/a\nM\tdocs/b\n')
  box.ok('apply')
  expect(box.host('git status -s; ls docs')).toBe(' D docs/a\n M docs/b\n M lib/alpha\nb\n')
})

test('a commit of the host to a hidden file does not turn it into a deletion', () => {
  const box = new Playground(PROJECT)
  box.inside(`${narrow('--cone')}; echo 1 > lib/alpha`)
  box.host('echo host > docs/a; git commit -qam host')
  expect(box.json('sync').notices).toEqual([])
  expect(box.inside('git log -1 --format=%s; git status -s; test ! -e docs/a')).toBe('host\n M lib/alpha\n')
  box.ok('commit')
  expect(box.host(COMMITTED)).toBe('M\tlib/alpha\n')
  box.ok('apply')
  expect(box.host(`git status -s; ${HIDDEN}; cat docs/a`)).toBe(' M lib/alpha\nhost\n')
})

test("a hidden file does not get past the review of an agent's memory", () => {
  const box = new Playground(PROJECT)
  box.inside(
    `mkdir -p .agent/memory; echo note > .agent/memory/a.md; git add -f .agent; ${narrow('--cone')}; test ! -e .agent`,
  )
  box.ok('apply')
  expect(box.host('ls -A')).not.toContain('.agent')
})

test('narrowing a submodule deletes nothing either', () => {
  const box = new Playground(
    `${PROJECT}; git clone -q . ../origin; git submodule -q add ../origin part; git commit -qm part`,
  )
  box.inside(`cd part; ${narrow('--cone')}; echo 1 > lib/alpha`)
  box.ok('apply')
  expect(box.host(`cd part; git status -s; ${HIDDEN}; cat docs/a`)).toBe(' M lib/alpha\na\n')
})
