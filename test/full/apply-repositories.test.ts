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

test.for([
  ['git submodule -q sync', [], '.git/config'],
  ['git submodule -q sync', ['.', '.git/config'], '.git/config'],
  ['git config submodule.copy.url "$(git config submodule.sub.url)"', [], '.git/config'],
  ['echo fund=false > web/.npmrc', [], 'web/.npmrc'],
  ['rm -r web', [], 'web'],
])('after `%s`, an apply of %j keeps the login and writes the rest', ([script, paths, path]) => {
  const box = withOrigin()
  box.host(`git submodule -q add "file://$PWD/origin" sub; git commit -qm sub
    git config submodule.sub.url https://me:s3cr3tT0ken@example.invalid/x
    mkdir web; echo //example.invalid/:_authToken=s3cr3tT0ken > web/.npmrc`)
  const logins = 'git config --get-regexp ^submodule; cat web/.npmrc'
  const before = box.host(logins)
  box.inside(`echo x > x; ${script}`)
  expect(box.json('apply', ...paths).heldBack).toMatchObject([
    { path, reason: expect.stringContaining(`discard ${path}`) },
  ])
  expect(box.host(`cat x; ${logins}`)).toBe(`x\n${before}`)
  box.ok('discard', path)
  expect(held(box)).toEqual([])
})

const SIDE = `git checkout -qb side; ${SERVER}; git add -A; git commit -qm server; git checkout -q main`
const ADD = 'git submodule -q add --name other "file://$PWD/origin" sub'
const POINT = 'git update-index --add --cacheinfo "160000,$(git -C origin rev-parse side),sub"'
const UPDATE = 'git submodule -q update --no-fetch; ls -A sub'

test('a new submodule does not point to a held-back commit until the branch is named', () => {
  const box = withOrigin(SIDE)
  box.inside(`${ADD}; ${POINT}; git commit -qm pointer`)
  const { reason } = box.json('apply').heldBack.find(({ path }) => path === '.git/refs/heads/main')
  expect(box.host(UPDATE)).not.toContain('.mcp.json')
  // The host now has the commit's objects, but no ref that leads to them.
  expect(held(box)).toContain('.git/refs/heads/main')
  expect(reason).toContain('sub/.mcp.json')
  expect(box.inside(`git --git-dir .git/modules/other show ${/commit (\w+)/.exec(reason)?.[1]}`)).toContain(
    'mcpServers',
  )
  box.ok('apply', '.', '.git/refs/heads/main')
  expect(box.host(UPDATE)).toContain('.mcp.json')
})

test.for([
  ['is staged', `${ADD}; ${POINT}`, ':'],
  [
    'came before the repository',
    `${ADD}; git commit -qm sub; rm -rf sub .git/modules; mkdir sub; ${POINT}`,
    'git submodule -q update; git -C sub checkout -q main',
  ],
])('a pointer to a held-back commit that %s is not checked out on the host', ([, first, second]) => {
  const box = withOrigin(SIDE)
  box.inside(first, '--apply')
  box.inside(second, '--apply')
  expect(box.host(`if test -e .git/modules/other; then ${UPDATE}; fi`)).not.toContain('.mcp.json')
})

test('a harmless bump or removal applies, and a risky bump waits even if Git is told to ignore the submodule', () => {
  const box = withOrigin()
  box.inside(`${ADD}; git commit -qm sub; (cd sub; echo 4 > file; git commit -qam 4); git commit -qam bump`)
  expect(held(box)).toEqual([])
  box.host('git config submodule.other.ignore all')
  box.inside(`(cd sub; ${COME_AND_GO}); git update-index sub; git commit -q --allow-empty -m risky`)
  expect(held(box)).toEqual(['.git/refs/heads/main', '.git/modules/other/refs/heads/main'])
  expect(box.host('git log -1 --format=%s')).toBe('bump\n')
  expect(held(box, '.', '.git/modules/other/refs/heads/main')).toEqual([])
  expect(box.host('git log -1 --format=%s; git status -s --ignore-submodules=none')).toBe('risky\n')
  box.inside('git rm -q --cached sub; git commit -q --allow-empty -m removed')
  expect(held(box)).toEqual([])
})

test('a pointer is followed through a submodule of a submodule', () => {
  const box = withOrigin(SIDE)
  box.host(`${ADD}; git commit -qm sub`)
  box.inside(`url=file://$PWD/origin; id=$(git -C origin rev-parse side); cd sub; git checkout -q --detach
    git submodule -q add "$url" inner; git update-index --cacheinfo "160000,$id,inner"; git commit -qm inner
    cd ..; git commit -qam bump`)
  expect(held(box)).toContain('.git/refs/heads/main')
  expect(box.host('git submodule -q update --recursive --no-fetch; find sub -name .mcp.json')).toBe('')
})

test('a new clone waits for its history, also if that cannot be read', () => {
  const box = withOrigin(`${COME_AND_GO}; git config uploadpack.allowFilter true`)
  box.inside('git clone -q "file://$PWD/origin" dep; git clone -q --filter=tree:0 "file://$PWD/origin" partial')
  expect(held(box)).toEqual(['dep/.git', 'partial/.git'])
  expect(box.host('ls -A dep')).toBe('file\n')
  box.ok('apply', '.', 'dep/.git/refs/heads/main')
  expect(box.host('git -C dep log -1 --format=%s')).toBe('3\n')
})

test("the hint for a pointer also names the submodule's branch, which brings its commit", () => {
  const box = withOrigin()
  box.host(`${ADD}; git commit -qm sub`)
  box.inside(`(cd sub; ${COME_AND_GO}); git commit -qam risky
    git -C sub commit -q --allow-empty -m later; git commit -qam again`)
  const [, paths] = /`pawl apply (.*?)`/.exec(box.json('apply').heldBack[0].reason)
  expect(held(box, ...paths.split(' '))).toEqual([])
  expect(box.host('git submodule -q update --no-fetch; git status -s; git -C sub log -1 --format=%s')).toBe('later\n')
})

test('the reason for a ref names each risky commit, and says when its submodule has moved on', () => {
  const box = withOrigin()
  box.host(`${ADD}; git commit -qm sub`)
  const commits = box.inside(`${COME_AND_GO}; git rev-parse --short=7 HEAD~
    (cd sub; ${COME_AND_GO}; git rev-parse --short=7 HEAD~); git commit -qam risky
    cd sub; git commit -q --allow-empty -m later`)
  const { reason } = box.json('apply').heldBack.find(({ path }) => path === '.git/refs/heads/main')
  for (const commit of commits.trim().split('\n')) expect(reason).toContain(commit)
  expect(reason).toContain("the submodule's own ref")
})

test('a clone waits if it lacks an earlier version of a file that the host would run', () => {
  const box = withOrigin(`${COME_AND_GO}; git config uploadpack.allowFilter true`)
  box.inside('git clone -q --filter=blob:none "file://$PWD/origin" dep')
  expect(box.json('apply').heldBack).toMatchObject([
    { path: 'dep/.git', reason: expect.stringContaining('lacks that version of dep/.mcp.json') },
  ])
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
  const reflogs = `cp -r .git ../copy; [ ! -d .git/reftable ] || git --git-dir ../copy refs migrate --ref-format=files
    cat ../copy/logs/HEAD ../copy/logs/refs/heads/main`
  expect(box.host(reflogs)).not.toContain(commit.trim())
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
