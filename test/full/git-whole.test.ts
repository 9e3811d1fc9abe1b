// Git on the host gets all of what a command did, or none of it.
import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'

const STATE = 'git status; git log --format=%s; git fsck --no-dangling 2>&1'
const DIVERGED = `${REPOSITORY}; git config core.editor true
  git switch -qc side; echo side > lib/alpha; git commit -qam side; echo more > more; git add more; git commit -qm more
  git switch -q main; echo main | tee lib/alpha > lib/beta; git commit -qam main`
const RESOLVE = 'echo resolved > lib/alpha; git add lib/alpha'
const DIRTY = 'git diff-index --name-only HEAD --'

const stopped = (start) => new Playground(`${DIVERGED}; ${start} > /dev/null 2>&1 && exit 1; true`)
const held = (box, ...paths) => box.json('apply', ...paths).heldBack.map(({ path }) => path)

test.for([
  ['rebase', 'git switch -q side; git rebase -r main'],
  ['merge', 'git merge side'],
  ['cherry-pick', 'git cherry-pick side~ side'],
  ['revert', 'echo later > lib/alpha; git commit -qam later; git revert HEAD~'],
  ['am', 'git format-patch --stdout main..side | git am -3'],
])('a stopped %s that a command finishes is applied, and undo stops it again', ([operation, start]) => {
  const box = stopped(start)
  const before = box.host(STATE)
  const finished = box.inside(`${RESOLVE}; git ${operation} --continue > /dev/null; ${STATE}`)
  expect(held(box)).toEqual([])
  expect(box.host(`${DIRTY}; ${STATE}; find .git -name MERGE_MSG -o -path '*/rewritten/*'`)).toBe(finished)
  expect(box.json('status')).toMatchObject({ changes: [], git: [] })
  box.ok('undo')
  expect(box.host(STATE)).toBe(before)
})

test('a command can resolve the conflicts of a stopped rebase, and other work waits for its end', () => {
  const box = stopped('git switch -q side; git rebase main')
  box.inside('echo other > other')
  expect(box.fails(1, 'apply')).toContain('in the middle of a rebase')
  box.inside(`rm other; ${RESOLVE}`)
  expect(box.fails(1, 'commit', '-m', 'x')).toContain('in the middle of a rebase')
  box.ok('apply')
  expect(box.host('git rebase --continue > /dev/null; git status -s; cat lib/alpha')).toBe('resolved\n')
})

test('if the user gave up a rebase that a command finished, apply says so, and --force takes the rebase', () => {
  const box = stopped('git switch -q side; git rebase main')
  const finished = box.inside(`${RESOLVE}; git rebase --continue > /dev/null; ${STATE}`)
  box.host('git rebase --abort; echo mine >> numbers')
  box.inside('true')
  expect(box.fails(1, 'apply')).toMatch(/both .* rebase[\s\S]*--force/)
  box.ok('apply', '--force')
  expect(box.host(`git status -s; git checkout -q numbers; ${STATE}`)).toBe(` M numbers\n${finished}`)
})

test('discard takes a change out of the commits and the index too, and undo brings them back', () => {
  const box = new Playground(`${REPOSITORY}; echo mine >> numbers`)
  box.inside(`echo 2 | tee lib/alpha lib.txt > lib/beta; git add lib lib.txt; git commit -qm both
    mkdir new; echo secret > new/key; git add new; git commit -qm key; git tag v1
    echo agent >> numbers; git add numbers`)
  const log = 'git log --format=%s --name-only main v1 --not main~$(($(git rev-list --count main) - 1))'
  const before = box.inside(`${log}; git status -s`)
  expect(box.pawl('discard', 'lib/beta', 'new', 'numbers').stderr).toContain('rewrote 2 commits')
  box.ok('undo')
  expect(box.inside(`${log}; git status -s`)).toBe(before)
  box.ok('discard', 'lib/beta', 'new', 'numbers')
  expect(held(box)).toEqual([])
  expect(box.host(`${log}; git status -s; git fsck --strict 2>&1; git log --reflog -- new`)).toBe(
    'both\n\nlib.txt\nlib/alpha\n M numbers\n',
  )
})

test("discard leaves a commit alone that replaces the user's, and apply then holds the branch back", () => {
  const box = new Playground()
  box.inside('echo 2 > lib/alpha; git commit -qa --amend -m amended')
  expect(box.pawl('discard', 'lib/alpha').stderr).toContain('they replace commits of yours')
  expect(held(box)).toEqual(['.git/refs/heads/main'])
  box.inside('git commit -qm reversal')
  expect(held(box)).toEqual([])
})

test('discard moves the branches built on a commit, and names those that must keep the change', () => {
  const box = new Playground()
  box.inside(`echo secret > key; echo 2 > lib/alpha; git add -A; git commit -qm one; git tag -am v1 v1
    git worktree add -q trees/wt -b busy
    git switch -qc stacked; echo 2 > lib/beta; git commit -qam two
    git switch -qc own main; echo more >> key; git commit -qam own; git switch -q main`)
  expect(box.pawl('discard', 'key').stderr).toContain('the change to key is still in busy, own')
  expect(box.inside('git log --format=%s --name-only main~..stacked; git rev-list stacked..main')).toBe(
    'two\n\nlib/beta\none\n\nlib/alpha\n',
  )
  expect(box.inside('git show own:key; git -C trees/wt status -s')).toBe('secret\nmore\n')
})

test('discard says that a pushed commit keeps the change', () => {
  const box = new Playground()
  box.inside(`git init -q --bare /tmp/origin; git remote add origin /tmp/origin
    echo 2 > lib/alpha; git commit -qam work; git push -q origin main`)
  expect(box.pawl('discard', 'lib/alpha').stderr).toContain('some are pushed')
})

test('discard refuses a path below a directory that a file has replaced, and leaves the commit alone', () => {
  const box = new Playground()
  const tree = box.inside('git rm -qr lib; echo file > lib; git add lib; git commit -qm file; git write-tree')
  expect(box.fails(1, 'discard', 'lib/alpha')).toContain('`pawl discard lib`')
  expect(box.inside('git write-tree; git rev-parse HEAD:')).toBe(tree + tree)
})

test.for([
  ['on the host', 'echo mine > lib/beta', 'true', 'git checkout -q lib/beta', 'lib/beta'],
  ['and followed', 'echo mine > draft', 'true', 'rm draft; pawl run true', 'draft'],
  ['with undo', 'true', 'echo 2 > lib/beta', 'pawl undo 1', 'lib/beta'],
])('a commit of a change that was taken back %s waits until discard has rewritten it', ([, mine, edit, back, path]) => {
  const box = new Playground(`${REPOSITORY}; ${mine}`)
  box.inside(edit)
  box.inside('echo 2 > lib/alpha; git add -A; git commit -qm work')
  box.host(back)
  expect(box.json('apply').heldBack).toMatchObject([{ reason: expect.stringContaining(`discard ${path}`) }])
  box.ok('discard', path)
  expect(held(box)).toEqual([])
  expect(box.host('git show --format=%s --name-only; git status -s')).toBe('work\n\nlib/alpha\n')
})

test('a command may commit a file and then change it back', () => {
  const box = new Playground()
  box.inside('echo 2 > lib/alpha; git commit -qam work')
  box.inside('echo alpha > lib/alpha')
  expect(held(box)).toEqual([])
})

test.for(['../wt', 'trees/wt'])('the worktree %s arrives whole or not at all', (path) => {
  const box = new Playground()
  box.inside(`git worktree add -q ${path} -b topic; cd ${path}; echo 2 > lib/alpha; git commit -qam topic`)
  if (path === '../wt') {
    expect(held(box)).toEqual(['.git/worktrees/wt'])
    expect(box.host('git worktree list | wc -l; git log -1 --format=%s topic')).toBe('1\ntopic\n')
    box.ok('undo')
  }
  expect(held(box, path)).toEqual([])
  expect(box.host(`cd ${path}; git status -sb; git log -1 --format=%s`)).toBe('## topic\ntopic\n')
})

test.for([
  ['git push -q', 'main'],
  ['git push -q origin :old', 'old'],
])('after `%s` to a local remote, its remote-tracking ref waits for that remote', ([push, branch]) => {
  const box = new Playground(`${REPOSITORY}; git init -q --bare ../origin.git; git remote add origin ../origin.git
    git push -qu origin main; git push -q origin main:old`).showing('../origin.git')
  const agree = () =>
    expect(box.host(`git for-each-ref --format='%(objectname)' refs/remotes`)).toBe(
      box.host('git ls-remote --heads origin | cut -f1'),
    )
  box.inside(`echo 2 > lib/alpha; git commit -qam work; ${push}`)
  const { heldBack } = box.json('apply')
  expect(heldBack).toMatchObject([{ path: `.git/refs/remotes/origin/${branch}` }])
  expect(box.host('git status -sb')).toBe('## main...origin/main [ahead 1]\n')
  agree()
  expect(held(box, .../`pawl apply (.*?)`/.exec(heldBack[0].reason)[1].split(' '))).toEqual([])
  expect(box.host('git ls-remote --heads origin')).toBe(box.inside('git ls-remote --heads origin'))
  agree()
})

test("applying a push does not bring a bare remote's hooks or config", () => {
  const box = new Playground(`${REPOSITORY}; git init -q --bare ../remote; git remote add origin ../remote`)
  box.showing('../remote').inside(`git push -q origin main
    cd ../remote; echo true > hooks/post-receive; git config core.hooksPath elsewhere`)
  expect(held(box, '.', '../remote').map((path) => path.replace(/.*remote\//, ''))).toEqual([
    'config',
    'hooks/post-receive',
  ])
  expect(box.host('git ls-remote --heads origin | cut -f1')).toBe(box.host('git rev-parse main'))
})

test("a bare repository's hooks and config wait also when nothing was pushed to it", () => {
  const box = new Playground(`${REPOSITORY}; git init -q --bare ../remote`).showing('~/remote')
  box.inside(
    'cd ../remote; echo true > hooks/post-receive; git config core.hooksPath elsewhere; echo new > description',
  )
  const names = held(box, '.', '../remote').map((path) => path.replace(/.*remote\//, ''))
  expect(names).toEqual(['config', 'hooks/post-receive'])
  expect(box.host('cd ../remote; test ! -e hooks/post-receive; ! grep elsewhere config; cat description')).toBe('new\n')
})

test('a link in place of the hooks directory of a repository outside the project waits', () => {
  const box = new Playground(`${REPOSITORY}; mkdir ../repos; cd ../repos
    git init -q --bare --template= bare; git init -q --template= plain`).showing('~/repos')
  box.inside('cd ../repos; mkdir mine; ln -s ../mine bare/hooks; ln -s ../../mine plain/.git/hooks')
  const names = held(box, '../repos').map((path) => path.replace(/.*repos\//, ''))
  expect(names).toEqual(['bare/hooks', 'plain/.git/hooks'])
})

test('a clean tree is clean to diff-index on both sides, and a changed file is not', () => {
  const box = new Playground(`${REPOSITORY}; git clone -q . inner; echo inner >> .git/info/exclude`)
  const dirty = `${DIRTY}; cd inner; ${DIRTY}`
  const commit = (text) =>
    `for top in . inner; do (cd $top; echo ${text} > lib/alpha; ln -sf ${text} link; git add -A; git commit -qm ${text}); done`
  expect(box.inside(DIRTY)).toBe('')
  box.inside(`${commit('agent')}; echo BETA > lib/beta`)
  box.ok('fork', 'child')
  expect(box.inside(DIRTY, '-w', 'child')).toBe('lib/beta\n')
  box.ok('apply')
  expect(box.host(dirty)).toBe('lib/beta\n')
  box.ok('undo')
  expect(box.host(dirty)).toBe('')
  box.ok('apply')
  box.host(commit('user'))
  box.ok('sync')
  expect(box.inside(dirty)).toBe('')
  box.inside('echo edit > numbers')
  box.ok('discard', 'numbers')
  expect(box.inside(dirty)).toBe('')
  box.ok('stop')
  box.host(commit('again'))
  expect(box.inside(dirty)).toBe('')
  box.ok('fsck')
})

test("git clone works from the path of one of the host's repositories", () => {
  const box = new Playground(`${REPOSITORY}; git clone -q . packed; git -C packed gc -q`)
  const cloned = box.inside('git clone -q . one; git clone -q ./packed two; git clone -ql two three; cat */lib/alpha')
  expect(cloned).toBe('alpha\n'.repeat(4))
})
