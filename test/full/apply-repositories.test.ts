// What an apply gives to nested repositories, reflogs, new worktrees and shallow clones on the host.
import { expect, test } from 'vitest'
import { Playground } from '../support/playground.ts'

const SERVER = `echo '{"mcpServers": {"a": {"command": "b"}}}' > .mcp.json`
const COME_AND_GO = `${SERVER}; git add -A; git commit -qm server; git rm -q .mcp.json; git commit -qm gone`
const COPIES = 'git ls-files .mcp.json; git log --all --reflog --format=%s -- .mcp.json'
const held = (box, ...paths) => box.json('apply', ...paths).heldBack.map(({ path }) => path)

/** A project beside `origin`, an ignored repository with three commits. `script` runs there after the first. */
function withOrigin(script = ':') {
  const box = new Playground()
  box.host(`echo /origin >> .git/info/exclude; git init -qb main origin; cd origin
    echo 1 > file; git add -A; git commit -qm 1; ${script}; for n in 2 3; do echo $n > file; git commit -qam $n; done`)
  return box
}

test.for([
  ['git clone -q origin dep', 'dep/.git'],
  ['git submodule -q add --name other "$PWD/origin" dep', '.git/modules/other'],
])('after `%s`, commits and the index wait as in the main repository', ([add, gitDir]) => {
  const box = withOrigin()
  box.host(add)
  box.inside(`cd dep; ${COME_AND_GO}`)
  expect(held(box)).toEqual([`${gitDir}/refs/heads/main`])
  expect(box.host(`cd dep; ${COPIES}`)).toBe('')
  box.inside(`cd dep; ${SERVER}; git add -A; rm .mcp.json`)
  box.ok('apply', '.', `${gitDir}/refs/heads/main`)
  expect(box.host('cd dep; git log -1 --format=%s; git status -s')).toBe('gone\n')
})

test('a clone, a submodule, an amend and a rebase apply without naming a ref, and keep their reflog', () => {
  const box = withOrigin('ln -s file link; git add -A')
  const reflog =
    box.inside(`git clone -q "file://$PWD/origin" dep; git clone -q --depth 1 "file://$PWD/origin" thin; cd dep
    git commit -q --amend -m again; git rebase -q --onto HEAD~2 HEAD~ -X theirs; git reflog`)
  expect(held(box)).toEqual([])
  expect(box.host('git -C thin fsck; git -C dep reflog')).toBe(reflog)
  box.inside('git submodule -q add "file://$PWD/origin" sub')
  expect(held(box)).toEqual([])
  expect(box.host('git submodule status')).toMatch(/^ [0-9a-f]+ sub /)
  expect(box.host('git -C sub log --format=%s')).toBe('3\n2\n1\n')
})

test('an initialised submodule is checked out on the host, but gets no command from its config', () => {
  const box = withOrigin()
  box.host(`git submodule -q add "file://$PWD/origin" sub; git commit -qm sub
    git submodule -q deinit sub; rm -rf .git/modules`)
  const status = box.inside('git submodule -q update --init; git submodule status')
  expect(status).toMatch(/^ [0-9a-f]+ sub /)
  expect(held(box)).toEqual([])
  expect(box.host('git submodule status')).toBe(status)
  box.inside('git config submodule.sub.url https://example.invalid/moved')
  expect(held(box)).toEqual([])
  box.inside(`git config submodule.sub.update '!true'; git config submodule.sub.url ext::true`)
  expect(held(box)).toEqual(['.git/config'])
  expect(box.host('git config --get-regexp ^submodule | sort')).toBe(
    'submodule.sub.active true\nsubmodule.sub.url https://example.invalid/moved\n',
  )
})

test('a new clone waits for its history, also if that cannot be read', () => {
  const box = withOrigin(`${COME_AND_GO}; git config uploadpack.allowFilter true`)
  box.inside('git clone -q "file://$PWD/origin" dep; git clone -q --filter=tree:0 "file://$PWD/origin" partial')
  expect(held(box)).toEqual(['dep/.git', 'partial/.git'])
  expect(box.host('ls -A dep')).toBe('file\n')
  box.ok('apply', '.', 'dep/.git/refs/heads/main')
  expect(box.host('git -C dep log -1 --format=%s')).toBe('3\n')
})

test('a clone without trees arrives when named, less the reflog entries that cannot be checked', () => {
  const box = withOrigin(`git config uploadpack.allowFilter true; git checkout -qb side
    for n in a b; do echo $n > other; git add -A; git commit -qm $n; done; git checkout -q main`)
  box.inside(
    'git clone -q --filter=tree:0 "file://$PWD/origin" dep; cd dep; git checkout -q side; git checkout -q main',
  )
  expect(held(box)).toEqual(['dep/.git'])
  expect(held(box, '.', 'dep/.git/refs/heads/main')).toContain('dep/.git/refs/heads/side')
  expect(box.host('cd dep; git status -s; git log -g --format=%s')).toBe('3\n')
  box.inside('echo new > new', '--apply')
  expect(box.host('cat new')).toBe('new\n')
})

test('in a partial clone that the host has, only what cannot be checked waits', () => {
  const box = withOrigin('git config uploadpack.allowFilter true')
  box.host(`git clone -q --filter=tree:0 --depth 1 "file://$PWD/origin" dep
    cd origin; for n in 4 5; do echo $n > file; git commit -qam $n; done`)
  box.inside('cd dep; git fetch -q --unshallow; echo mine > file; git commit -qam mine')
  expect(held(box)).toEqual(['dep/.git/refs/remotes/origin/main', 'dep/.git/shallow'])
  expect(box.host('git -C dep log --format=%s')).toBe('mine\n3\n')
  expect(held(box, '.', 'dep/.git/refs/remotes/origin/main', 'dep/.git/shallow')).toEqual([])
  expect(box.host('git -C dep log --format=%s origin/main')).toBe('5\n4\n3\n2\n1\n')
})

test('a commit that was amended away does not reach the host through a reflog', () => {
  const box = new Playground()
  const commit = box.inside(`${SERVER}; echo new > lib/alpha; git add -A; git commit -qm one; git rev-parse HEAD
    git rm -q .mcp.json; git commit -q --amend -m two; git commit -q --amend -m three`)
  expect(held(box)).toEqual([])
  expect(box.host(`${COPIES}; git fsck --no-dangling 2>&1; git log -g --format=%s`)).toBe('three\nfirst\n')
  expect(box.host('cat .git/logs/HEAD .git/logs/refs/heads/main')).not.toContain(commit.trim())
})

test('a worktree whose branch waits gets its `.git` file together with the branch', () => {
  const box = new Playground()
  box.inside(`git worktree add -q side -b side; cd side; ${COME_AND_GO}`)
  expect(held(box)).toContain('side/.git')
  box.host('test ! -e side/.git; git -C side status')
  box.ok('apply', '.', '.git/refs/heads/side')
  expect(box.host('git -C side log -1 --format=%s')).toBe('gone\n')
})

test('a fetch with a depth does not cut the history that the host has', () => {
  const box = withOrigin()
  box.host('git clone -q "file://$PWD/origin" dep')
  box.inside('git -C dep fetch -q --depth 1', '--apply')
  expect(box.host('git -C dep log --format=%s')).toBe('3\n2\n1\n')
})

test.for(['--unshallow', '--deepen 3'])('the history that `git fetch %s` adds is judged', (option) => {
  const box = withOrigin(COME_AND_GO)
  box.host('git clone -q --depth 1 "file://$PWD/origin" dep')
  const log = box.inside(`cd dep; git fetch -q ${option}; git log --format=%s`)
  expect(held(box)).toEqual(['dep/.git/shallow'])
  expect(box.host('cd dep; git fsck --no-dangling 2>&1; git log --format=%s')).toBe('3\n')
  box.ok('apply', 'dep/.git/shallow')
  expect(box.host('cd dep; git fsck --no-dangling 2>&1; git log --format=%s')).toBe(log)
})

test('a shallow branch brings its end when named alone, and keeps it when the workspace deepens and prunes it', () => {
  const box = withOrigin()
  const check = 'git fsck --no-dangling 2>&1; git log --format=%s side'
  box.inside('git fetch -q --depth 1 "file://$PWD/origin" main:side')
  box.ok('apply', '.git/refs/heads/side')
  expect(box.host(check)).toBe('3\n')
  box.inside(`git fetch -qk --deepen 1 "file://$PWD/origin" main:side; git branch -qD side; git prune`, '--apply')
  expect(box.host(check)).toBe('3\n')
})
