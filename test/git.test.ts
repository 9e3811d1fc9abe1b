import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from './support/playground.ts'

const COMMIT = (name) => `echo ${name} > ${name}; git add ${name}; git commit -qm ${name}`
const STATE = 'git log --format=%s; git status --porcelain; git fsck --no-dangling 2>&1'

test('commits, branches, tags, staged files and stashes arrive, and undo takes them back', () => {
  const box = new Playground(`${REPOSITORY}; echo mine > lib/beta; git stash -qm user; git pack-refs --all`)
  const state = `${STATE}; git branch; git tag; git stash list --format=%s`
  const before = box.host(state)
  box.inside(
    `git switch -qc topic; ${COMMIT('a')}; git tag -am v1 v1; echo s > lib/alpha; git stash -qm agent; echo b > b; git add b`,
  )
  expect(box.json('status').git).toMatchObject([{ path: '.git', index: true }])
  box.ok('apply')
  expect(box.host(state)).toBe(box.inside(state))
  expect(box.host('git stash list --format=%s')).toBe('On topic: agent\nOn main: user\n')
  box.ok('undo')
  expect(box.host(state)).toBe(before)
})

test('the index merges per entry, and stashes as a list', () => {
  const box = new Playground()
  box.inside('echo s > numbers; git stash -qm agent; echo agent > lib/alpha; git add lib/alpha')
  box.host(
    'echo t > numbers; git stash -qm user; echo user > lib/beta; git add lib/beta; git update-index --index-version 4',
  )
  box.ok('apply')
  expect(box.host('git status --porcelain; git stash list --format=%s')).toBe(
    'M  lib/alpha\nM  lib/beta\nOn main: agent\nOn main: user\n',
  )
})

test('hooks, config and deleted refs are held back until they are named; branch tracking is carried', () => {
  const box = new Playground(
    `${REPOSITORY}; git branch old; git clone -q --bare . ../origin; git remote add origin ../origin; git fetch -q`,
  )
  box.inside(
    'echo true > .git/hooks/pre-commit; git config core.pager evil; git branch -qD old; git branch -qu origin/main',
  )
  expect(
    box
      .json('apply')
      .heldBack.map(({ path }) => path)
      .sort(),
  ).toEqual(['.git/config', '.git/hooks/pre-commit', '.git/refs/heads/old'])
  const probe =
    'git config branch.main.remote; git config core.pager || :; git branch --list old; ls .git/hooks | grep -v sample || :'
  expect(box.host(probe)).toBe('origin\n  old\n')
  box.ok('apply', '.git/config', '.git/hooks/pre-commit', '.git/refs/heads/old')
  expect(box.host(probe)).toBe('origin\nevil\npre-commit\n')
})

test("deleting or replacing the project's repository is not applied unasked", () => {
  const box = new Playground()
  box.inside('rm -rf .git; echo x > file')
  expect(box.json('apply').heldBack).toMatchObject([{ path: '.git' }])
  box.inside('echo "gitdir: /tmp/elsewhere" | tee .git > lib/.git')
  expect(box.json('apply').heldBack.map(({ path }) => path)).toEqual(['.git', 'lib/.git'])
  expect(box.host(STATE)).toBe('first\n?? file\n')
})

test('a repository that was made anew does not replace the history on the host', () => {
  const box = new Playground()
  box.inside('rm -rf .git; git init -qb main; git add -A; git commit -qm fresh')
  expect(box.json('apply').heldBack).toMatchObject([{ path: '.git' }])
  expect(box.host(STATE)).toBe('first\n')
})

test('commit includes what the workspace applied, until the user has committed it', () => {
  const box = new Playground()
  const committed = () => box.host('pawl commit; git diff --name-status main pawl/default')
  box.inside('echo a > a', '--apply')
  box.inside('echo b > b')
  expect(committed()).toBe('A\ta\nA\tb\n')
  box.host('git add a; git commit -qm a')
  box.inside('rm a')
  expect(committed()).toBe('D\ta\nA\tb\n')
})

test('a new nested repository arrives with its history and a minimal config', () => {
  const box = new Playground()
  box.inside(
    `git init -qb main inner; cd inner; ${COMMIT('a')}; git config core.fsmonitor evil; git remote add origin https://example.invalid/x; echo > .git/hooks/post-checkout`,
  )
  expect(box.pending()).toEqual(['added inner/a'])
  box.ok('apply')
  expect(
    box.host(`cd inner; ${STATE}; git remote; grep -c evil .git/config || :; test ! -e .git/hooks/post-checkout`),
  ).toBe('a\norigin\n0\n')
  box.ok('undo')
  box.host('test ! -e inner')
})

test('a commit in a submodule arrives, from the superproject and from the submodule itself', () => {
  const box = new Playground(
    `${REPOSITORY}; git clone -q . ../library; git submodule -q add ../library sub; git commit -qm sub`,
  )
  box.inside(`(cd sub; ${COMMIT('a')}); git commit -qam bump`)
  box.host('cd sub; git gc -q --prune=now')
  box.ok('apply')
  expect(box.host(`${STATE}; cd sub; ${STATE}`)).toBe('bump\nsub\nfirst\na\nfirst\n')
  box.project += '/sub'
  box.inside(COMMIT('b'))
  expect(box.host('git log -1 --format=%s')).toBe('a\n')
  box.ok('apply')
  expect(box.host(STATE)).toBe('b\na\nfirst\n')
})

test('a submodule that the workspace adds works on the host', () => {
  const box = new Playground(`${REPOSITORY}; git clone -q . ../library`).showing('~/library')
  box.inside('git submodule -q add ../library sub; git commit -qm sub')
  box.ok('apply')
  expect(box.host(`${STATE}; cd sub; ${STATE}`)).toBe('sub\nfirst\nfirst\n')
})

test('a linked worktree follows the main one, and cannot move the branch that is checked out there', () => {
  const box = new Playground(`${REPOSITORY}; git worktree add -qb side ../side`)
  const main = box.project
  box.project = `${box.home}/side`
  box.inside(`${COMMIT('a')}; git update-ref refs/heads/main HEAD`)
  box.host('git branch fresh; echo staged > s; git add s', { cwd: main })
  expect(box.inside('git branch --list fresh; git status --porcelain')).toBe('  fresh\n')
  expect(box.pawl('apply').stderr).toContain(`free it with \`git -C ${main} switch --detach\``)
  expect(box.host(STATE)).toBe('a\nfirst\n')
  expect(box.host(`${STATE}; git for-each-ref refs/pawl`, { cwd: main })).toBe('first\nA  s\n')
  box.host('git switch -q --detach', { cwd: main })
  box.ok('apply')
  expect(box.host('git log --format=%s main')).toBe('a\nfirst\n')
})

test('apply refuses in the middle of a merge on either side, and while Git holds a lock', () => {
  const box = new Playground(`${REPOSITORY}; git switch -qc side; ${COMMIT('side')}; git switch -q main`)
  box.inside('git merge -q --no-ff --no-commit side')
  expect(box.fails(1, 'apply')).toContain('the workspace is in the middle of a merge')
  box.inside(`git merge --abort; ${COMMIT('a')}`)
  box.host('git merge -q --no-ff --no-commit side')
  expect(box.fails(1, 'apply')).toContain('the host is in the middle of a merge')
  box.host('git merge --abort; touch .git/index.lock')
  expect(box.fails(1, 'apply')).toContain('index.lock')
  expect(box.host('rm .git/index.lock; find . -name "*.lock" -o -name ".pawl*" -o -name a')).toBe('')
})

test('applying some paths leaves the branch where its files are', () => {
  const box = new Playground()
  box.inside(`${COMMIT('a')}; ${COMMIT('b')}`)
  box.ok('apply', 'a', '.git')
  expect(box.host(STATE)).toBe('first\n?? a\n')
  box.ok('apply')
  expect(box.host(STATE)).toBe('b\na\nfirst\n')
})

test('a branch gets its objects back even though the host pruned them', () => {
  const box = new Playground(`${REPOSITORY}; git switch -qc old; ${COMMIT('old')}; git switch -q main; git gc -q`)
  box.inside('git branch revived old')
  box.host('git branch -qD old; git reflog expire --expire=now --all; git gc -q --prune=now')
  box.inside('git fsck')
  box.ok('apply')
  expect(box.host('git fsck --no-dangling; git show revived:old')).toBe('old\n')
})

test('a large pack is shared with the host, also once Git has touched it, and outlives a repack there', () => {
  const box =
    new Playground(`${REPOSITORY}; git switch -qc old; head -c 3000000 /dev/urandom > big; git add big; git commit -qm big
    git switch -q main; git gc -q`)
  box.inside('git branch revived old; git show old:big | git hash-object -w --stdin')
  box.host('touch .git/objects/pack/*.pack')
  box.ok('status')
  expect(box.host('ls "$PAWL_HOME/packs"')).toBe('')
  box.host('git branch -qD old; git reflog expire --expire=now --all; git gc -q --prune=now')
  box.ok('apply')
  expect(box.host('git fsck --no-dangling; git cat-file -s revived:big')).toBe('3000000\n')
  box.ok('fsck')
})

test('Git trusts the index in a fresh snapshot, and still sees a dirty file', () => {
  const box = new Playground(
    `${REPOSITORY}; touch -d yesterday lib/* numbers .gitignore; git status; echo ALPHA > lib/alpha; touch -r numbers lib/alpha; sleep 0.1`,
  )
  expect(box.inside('git status --porcelain')).toBe(' M lib/alpha\n')
  expect(box.json('show').effects.filter(({ path }) => path === 'numbers')).toEqual([])
})

test("commit leaves out the user's uncommitted edits where it can, and names the rest", () => {
  const box = new Playground(
    `${REPOSITORY}; sed -i s/^29$/user/ numbers; echo user > lib/alpha; echo user > lib/beta; echo draft > notes`,
  )
  box.inside(
    `${COMMIT('own')}; sed -i s/^2$/agent/ numbers; echo both > lib/alpha; echo x > cache/new; ln -s own :link; git rm -q .gitignore; echo cache/ > .gitignore`,
  )
  const before = box.host('git status --porcelain; git rev-parse HEAD; cksum .git/index')
  expect(box.json('commit', '-m', 'The work')).toMatchObject({ branch: 'pawl/default', mixed: ['lib/alpha'] })
  expect(box.host('git status --porcelain; git rev-parse HEAD; cksum .git/index')).toBe(before)
  expect(box.host('git log --format=%s pawl/default; git diff --name-only pawl/default~ pawl/default')).toBe(
    'The work\nown\nfirst\n:link\nlib/alpha\nnumbers\n',
  )
  expect(box.host('git show pawl/default:numbers | sed -n "2p;29p"')).toBe('agent\n29\n')
})

test("commit signs with the user's key, pushes, replaces only its own commits, and spares a checked-out branch", () => {
  const box = new Playground(`${REPOSITORY}; git clone -q --bare . ../origin; git remote add origin ../origin
    git switch -qc theirs; ${COMMIT('theirs')}; git switch -q main
    ssh-keygen -qt ed25519 -N '' -f ~/key; git config gpg.format ssh; git config user.signingkey ~/key; git config commit.gpgsign true`)
  expect(box.pawl('commit').stderr).toBe('nothing to commit\n')
  for (const text of ['one', 'two']) {
    box.inside(`echo ${text} > lib/alpha`)
    box.ok('commit', '--branch', 'work', '--push')
  }
  expect(box.host('cd ../origin; git show work:lib/alpha; git cat-file -p work')).toMatch(
    /^two\n[\s\S]*BEGIN SSH SIGNATURE/,
  )
  expect(box.fails(1, 'commit', '--branch', 'main')).toContain('checked out')
  expect(box.fails(1, 'commit', '--branch', 'theirs')).toContain('did not make')
})
