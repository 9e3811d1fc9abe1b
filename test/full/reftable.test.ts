// Repositories with the defaults of Git 3: a reftable, SHA-256, and no bare repository unless it is named.
// `npm run test:git` also runs the other Git tests in such repositories.
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { pinnedGit } from '../../scripts/pinned-tools.js'
import { Playground, REPOSITORY } from '../support/playground.ts'

const COMMIT = (name) => `echo ${name} > ${name}; git add ${name}; git commit -qm ${name}`
const SOUND = 'git refs verify --strict 2>&1; git fsck --no-dangling 2>&1'
const STATE = `${SOUND}; git log --format=%s; git status -sb; git show-ref -d; git stash list --format=%s`
const held = (box, ...args) => box.json('apply', ...args).heldBack.map(({ path }) => path)

function git3(more = ':') {
  const git = pinnedGit({ refs: 'reftable', hash: 'sha256' })
  const setup = `git config --global safe.bareRepository explicit; ${REPOSITORY}; test -d .git/reftable; ${more}`
  return new Playground(setup, (root) => ({ PATH: `${root}/bin:${git}:${process.env.PATH}` }))
}

test('when both sides commit, stash and compact, apply rebases, undo takes it back, and sync catches up', () => {
  const box = git3()
  const work = (who) => `${COMMIT(who)}; git branch ${who}; git tag -am note v-${who}
    echo ${who} > numbers; git stash -qm ${who}; git pack-refs --all`
  box.inside(work('agent'))
  box.host(work('user'))
  const before = box.host(`${STATE}; git reflog`)
  box.ok('apply')
  expect(box.host(`${SOUND}; git log --format=%s; git stash list --format=%s; git describe agent; git status -s`)).toBe(
    'agent\nuser\nfirst\nOn main: agent\nOn main: user\nv-agent\n',
  )
  expect(box.host('git reflog --format=%gs main')).toMatch(/^pawl: rebase.*\ncommit: agent\ncommit: user\n/)
  box.host('git pack-refs --all')
  box.ok('undo')
  expect(box.host(`${STATE}; git reflog`)).toBe(before)
  box.ok('sync')
  box.ok('apply')
  expect(box.inside(STATE)).toBe(box.host(STATE))
  expect(box.json('status')).toMatchObject({ changes: [], git: [] })
})

test('the refs of two forks merge, and undo and discard take single ones back', () => {
  const box = git3()
  box.ok('fork', 'other')
  box.inside('git branch mine; echo 1 > numbers; git stash -qm mine')
  box.inside(`${COMMIT('a')}; git branch theirs; echo 2 > numbers; git stash -qm theirs; git pack-refs`, '-w', 'other')
  const state = `${SOUND}; git branch --format='%(refname:short) %(subject)'; git stash list --format=%s; git status -s`
  box.ok('merge', 'other')
  const merged = box.json('log').at(-1).step
  expect(box.inside(state)).toBe('main a\nmine first\ntheirs a\nOn main: theirs\nOn main: mine\n')
  box.ok('undo', String(merged))
  box.ok('discard', '.git/refs/heads/mine')
  expect(box.inside(state)).toBe('main first\nOn main: mine\n')
})

test('a new worktree, a new repository and a commit in a submodule arrive', () => {
  const box = git3(`git init -q ../dep; git -C ../dep commit -q --allow-empty -m dep
    git submodule -q add ../dep dep; git commit -qm submodule`)
  box.inside(`cd dep; ${COMMIT('a')}; cd ..; git commit -qam pointer; git init -q new; (cd new; ${COMMIT('b')})
    git worktree add -qb side side; cd side; ${COMMIT('c')}`)
  box.host('git -C dep branch mine')
  expect(held(box)).toEqual([])
  const state = `for each in . dep new side; do (cd $each; ${SOUND}; git log -1 --format=%s; git reflog); done`
  expect(box.host(state)).toBe(box.inside(state))
  expect(box.host('git -C dep log -1 --format=%s mine; git -C side status -sb')).toBe('dep\n## side\n')
})

test('rebase, commit and export in a linked worktree go by its own HEAD', () => {
  const box = git3('git worktree add -qb side ../side')
  box.project = join(box.home, 'side')
  box.inside(COMMIT('agent'))
  box.host(COMMIT('user'))
  box.ok('apply')
  box.inside('echo 1 > lib/alpha')
  box.ok('commit', '-m', 'work')
  expect(box.host(`${SOUND}; git log --format=%s pawl/default`)).toBe('work\nagent\nuser\nfirst\n')
  box.ok('export', '../work.pawl')
  box.ok('import', '--no-project', '../work.pawl', '--as', 'copy')
  expect(box.inside('git status -sb', '--no-project', '-w', 'copy')).toBe('## side\n M lib/alpha\n')
})

test('a stopped cherry-pick, which has no file, stands in the way and can be finished inside', () => {
  const box = git3(`git switch -qc side; echo side > numbers; git commit -qam side; git switch -q main
    echo main > numbers; git commit -qam main; git cherry-pick side || :`)
  box.inside('echo 1 > lib/alpha')
  expect(box.fails(1, 'apply')).toContain('in the middle of a cherry-pick')
  box.inside('echo both > numbers; git add -u; GIT_EDITOR=: git cherry-pick --continue')
  box.ok('apply')
  expect(box.host(`${SOUND}; git log --format=%s; git status`)).toMatch(
    /^side\nmain\nfirst\nOn branch main\nnothing to/,
  )
})

test("damaged tables, a change of format and a ref in a deleted one's place do not reach the host", () => {
  const box = git3('git branch old')
  const before = box.host(STATE)
  box.inside('git branch -qD old; git branch old/new')
  expect(held(box)).toEqual(['.git/refs/heads/old', '.git/refs/heads/old/new'])
  box.inside('echo 1 > lib/alpha; git commit -qam inside; truncate -s 30 .git/reftable/*.ref')
  expect(box.fails(1, 'commit')).toContain('its reftable is damaged')
  expect(box.json('apply', '.git').heldBack).toMatchObject([{ reason: expect.stringContaining('is damaged') }])
  expect(box.host(STATE)).toBe(before)
  box.ok('discard', '.git')
  box.inside('git refs migrate --ref-format=files; git commit -qam migrated')
  expect(held(box, '.', '.git/config')).toEqual(['.git/config'])
  expect(box.host(`${SOUND}; git log --format=%s; git rev-parse --show-ref-format`)).toBe('migrated\nfirst\nreftable\n')
})

test.each(['files', 'reftable'])("a branch in the way of the host's new one is kept below refs/pawl (%s)", (format) => {
  const box = git3(format === 'files' ? 'git refs migrate --ref-format=files' : ':')
  box.inside('git branch fix')
  box.host('git branch fix/typo')
  box.ok('sync')
  expect(box.inside(`${SOUND}; git for-each-ref --format='%(refname)'`)).toBe(
    'refs/heads/fix/typo\nrefs/heads/main\nrefs/pawl/default/heads/fix\n',
  )
})

test("sync and apply refuse while the workspace is on a branch in the way of the host's new one", () => {
  const box = git3()
  box.inside(`git switch -qc fix; ${COMMIT('a')}`)
  box.host('git branch fix/typo')
  for (const verb of [['sync'], ['apply', '--force']])
    expect(box.fails(1, ...verb)).toContain("on branch fix, which Git cannot have beside the host's branch fix/typo")
  box.inside('git branch -m other')
  box.ok('apply')
  expect(box.host(`${SOUND}; git branch; git log --format=%s`)).toBe('  fix/typo\n  main\n* other\na\nfirst\n')
})

test('sync refuses while the workspace is on a branch that took the place of one which the host has moved', () => {
  const box = git3('git branch fix/typo')
  box.inside(`git switch -q fix/typo; git branch -m fix; ${COMMIT('a')}`)
  box.host("git branch -f fix/typo $(git commit-tree -p HEAD -m later 'HEAD^{tree}')")
  expect(box.fails(1, 'sync')).toContain("on branch fix, which Git cannot have beside the host's branch fix/typo")
  expect(box.inside('git log --format=%s')).toBe('a\nfirst\n')
})

test("when the host migrates to a reftable, the workspace's refs migrate with it", () => {
  const box = git3('git refs migrate --ref-format=files')
  box.inside(`${COMMIT('agent')}; git branch topic`)
  box.host(`git refs migrate --ref-format=reftable; ${COMMIT('user')}`)
  box.ok('sync')
  const state = `${SOUND}; git log --format=%s; git log -1 --format=%s topic; git rev-parse --show-ref-format`
  expect(box.inside(state)).toBe('agent\nuser\nfirst\nagent\nreftable\n')
  box.ok('apply')
  expect(box.host(state)).toBe('agent\nuser\nfirst\nagent\nreftable\n')
})

test('a push to a local remote arrives whole, and never over refs that have moved there since', () => {
  const box = git3(`git clone -q --bare . ../origin.git; git remote add origin ../origin.git
    seq -f 'create refs/tags/%g HEAD' 200 | git --git-dir ../origin.git update-ref --stdin`).showing('~/origin.git')
  const remote = `export GIT_DIR=../origin.git; ${SOUND}; git log --format=%s main`
  box.inside(`${COMMIT('a')}; git push -q origin main`)
  expect(held(box)).toEqual(['.git/refs/remotes/origin/main'])
  expect(held(box, '.', '../origin.git')).toEqual([])
  expect(box.host(remote)).toBe('a\nfirst\n')
  box.inside(`${COMMIT('b')}; git push -q origin main`)
  box.host('git push -q origin main:mine; git --git-dir ../origin.git pack-refs --all')
  expect(box.fails(1, 'apply', '--force', '.', '../origin.git')).toContain('both you and the workspace have moved refs')
  expect(box.host(`${remote} mine`)).toBe('a\nfirst\n')
})

test("pawl runs no hook from config, and holds back a new one and a change to one's script", () => {
  const events = 'reference-transaction post-index-change post-checkout post-rewrite pre-rebase pre-commit post-commit'
  const box = git3(
    `printf '#!/bin/sh\\necho "$1" >> ~/ran\\n' > hook; chmod +x hook; git add hook; git commit -qm hook`,
  )
  box.inside(`${COMMIT('agent')}; git config hook.new.command 'touch ~/ran'; git config hook.new.event pre-commit`)
  box.host(`${COMMIT('user')}; git config hook.own.command ./hook; git config --global hook.all.command "$PWD/hook"
    for event in ${events}; do git config --add hook.own.event $event; git config --global --add hook.all.event $event; done`)
  box.inside('echo : >> hook; echo 1 > lib/alpha')
  box.ok('commit')
  expect(held(box)).toEqual(['.git/config', 'hook'])
  box.ok('undo')
  expect(box.host('ls ~; git config --get-regexp ^hook.new || :')).toBe('app\n')
  // This Git does run such hooks.
  expect(box.host('git -c core.hooksPath=/dev/null branch other; ls ~')).toBe('app\nran\n')
})
