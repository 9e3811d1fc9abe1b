// Commits and changes that one side has taken back, while Git on the other side, or a stash, still has them.
import { expect, test } from 'vitest'
import { pinnedGit } from '../../scripts/pinned-tools.js'
import { Playground, REPOSITORY } from '../support/playground.ts'

const commit = (name) => `echo ${name} > ${name}; git add ${name}; git commit -qm ${name}`
const STATE = 'git log --format=%s; git status --porcelain'
const idOf = (box, revision) => box.host(`git rev-parse ${revision}`).slice(0, 7)

test.each([
  ['reset', 'git reset -q --hard HEAD~'],
  ['amend', `git rm -q shared; echo other > other; git add other; git commit -q --amend --no-edit`],
])('the %s of a commit that the user has built on is a conflict, with a way out', (kind, script) => {
  const box = new Playground(`${REPOSITORY}; ${commit('shared')}`)
  const named = `${idOf(box, 'HEAD')} "shared"`
  box.inside(script)
  box.host(`${commit('user')}; echo saved > lib/beta`)
  expect(box.inside('test ! -e shared; cat lib/beta')).toBe('saved\n')
  expect(box.pawl('status').stderr).toContain(named)
  expect(box.fails(1, 'sync')).toContain(named)
  const refusal = box.fails(1, 'apply')
  expect(refusal).toContain(named)
  expect(box.pawl('sync', '--markers').stderr).toContain(named)
  box.inside(/-- (git revert [^`]+)`/.exec(refusal)[1])
  box.ok('apply')
  expect(box.host(`test ! -e shared; ${STATE}`)).toBe(
    `Revert "shared"\n${kind === 'amend' ? 'shared\n' : ''}user\nshared\nfirst\n M lib/beta\n`,
  )
})

test.each([
  ['rewords', 'git commit -q --amend -m better'],
  ['squashes', 'git reset -q --soft HEAD~2; git commit -qm better'],
])('it is no conflict if the agent only %s commits that the user has built on', (_, script) => {
  const box = new Playground(`${REPOSITORY}; ${commit('one')}; ${commit('two')}`)
  box.inside(`${script}; ${commit('agent')}`)
  box.host(commit('user'))
  const { stderr } = box.pawl('apply')
  expect(stderr).toContain('rebased 1 commit of')
  expect(stderr).toMatch(/left out the workspace's \w+ "better", because the host's main already has/)
  expect(box.host(`cat one two; ${STATE}`)).toBe('one\ntwo\nagent\nuser\ntwo\none\nfirst\n')
})

test("an amend of the first commit leaves the user's commits on their branch", () => {
  const box = new Playground()
  box.inside(`git commit -q --amend -m better; ${commit('agent')}`)
  box.host(commit('user'))
  box.ok('apply')
  expect(box.host(STATE)).toBe('agent\nuser\nfirst\n')
})

test('an amend that replaces a line is an ordinary conflict, which --force settles', () => {
  const box = new Playground(`${REPOSITORY}; ${commit('shared')}`)
  box.inside('echo fixed > shared; git commit -qa --amend --no-edit')
  box.host(commit('user'))
  expect(box.fails(1, 'apply')).toContain("conflict with the host's, in shared")
  box.ok('apply', '--force')
  expect(box.host('cat shared user; git status -s')).toBe('fixed\nuser\n')
})

test('the way out of an amend that drops one file keeps the rest of the commit', () => {
  const box = new Playground(`${REPOSITORY}; echo junk > junk; git add junk; ${commit('shared')}`)
  box.inside(`git rm -q junk; git commit -q --amend --no-edit`)
  box.host(commit('user'))
  const refusal = box.fails(1, 'apply', '--force')
  box.ok('sync', '--markers')
  box.host('git branch later')
  box.inside(`git fsck --no-dangling; ${/run -- (git [^`]+)`/.exec(refusal)[1]}; git commit -qm tidy`)
  box.ok('apply')
  expect(box.host('test ! -e junk; cat shared user; git status -s')).toBe('shared\nuser\n')
})

test.each([
  ['squashed', "the system's", 'git reset -q --soft HEAD~2; git commit -qm both'],
  ['added to', 'a newer', 'git commit -q --amend --no-edit'],
])('the way out of a reset keeps the rest of a commit that the user has %s, with %s Git', (_, git, script) => {
  const env = (root) => (git === 'a newer' ? { PATH: `${root}/bin:${pinnedGit()}:${process.env.PATH}` } : {})
  const box = new Playground(`${REPOSITORY}; ${commit('one')}; ${commit('two')}`, env)
  box.inside(`git reset -q --hard HEAD~; ${commit('agent')}`)
  box.host(`echo user > user; git add user; ${script}`)
  const refusal = box.fails(1, 'apply')
  expect(refusal).toContain(idOf(box, 'HEAD'))
  box.ok('sync', '--markers')
  expect(box.inside('git --version')).toBe(box.host('git --version'))
  box.inside(`${/run -- (git [^`]+)`/.exec(refusal)[1]}; git commit -qm tidy`)
  box.ok('apply')
  expect(box.host('test ! -e two; cat one user agent; git status -s')).toBe('one\nuser\nagent\n')
})

test('sync names a commit that it leaves out once, and offers no cherry-pick that would be empty', () => {
  const box = new Playground(`${REPOSITORY}; ${commit('shared')}`)
  box.inside('git commit -q --amend -m better')
  box.host(commit('user'))
  expect(box.pawl('sync').stderr.match(/left out|dropped off|rebased|cherry-pick/g)).toEqual(['left out'])
})

test("a commit that the user has reset does not come back inside the agent's squash", () => {
  const box = new Playground(`${REPOSITORY}; ${commit('one')}; ${commit('two')}`)
  box.inside(`git reset -q --soft HEAD~2; ${commit('agent')}`)
  box.host('git reset -q --hard HEAD~')
  const refusal = box.fails(1, 'apply')
  expect(refusal).toMatch(/the host has reset .* rewritten as \w+ "agent"/)
  box.ok('sync', '--markers')
  box.inside(`${/run -- (git [^`]+)`/.exec(refusal)[1]}; git commit -qm tidy`)
  box.ok('apply')
  expect(box.host('test ! -e two; cat one agent; git status -s')).toBe('one\nagent\n')
})

test('it is no conflict if both reset a commit, and the user then writes that file anew', () => {
  const box = new Playground(`${REPOSITORY}; ${commit('one')}; ${commit('two')}`)
  box.inside(`git reset -q --hard HEAD~; ${commit('agent')}`)
  box.host('git reset -q --hard HEAD~; echo anew > two; git add two; git commit -qm anew')
  box.ok('apply')
  expect(box.host(`cat two; ${STATE}`)).toBe('anew\nagent\nanew\none\nfirst\n')
})

test('a reset is a conflict if the user has reworded the commit, and none once they have reverted it', () => {
  const box = new Playground(`${REPOSITORY}; ${commit('shared')}`)
  box.inside(`git reset -q --hard HEAD~; ${commit('agent')}`)
  box.host('git commit -q --amend -m better')
  expect(box.fails(1, 'apply')).toContain(`${idOf(box, 'HEAD')} "better"`)
  box.host('git revert --no-edit HEAD')
  box.ok('apply')
  expect(box.host(`test ! -e shared; ${STATE}`)).toBe('agent\nRevert "better"\nbetter\nfirst\n')
})

test('the reset of a branch that is not checked out is a conflict, until the user drops the commit too', () => {
  const box = new Playground(`${REPOSITORY}; git switch -qc side; ${commit('shared')}; git switch -q main`)
  box.inside('git branch -f side main')
  box.host(`git switch -q side; ${commit('user')}; git switch -q main`)
  expect(box.fails(1, 'apply')).toContain(`${idOf(box, 'side~')} "shared"`)
  box.host('git rebase -q --onto main side~ side; git switch -q main')
  box.ok('sync')
  expect(box.inside('git log --format=%s side')).toBe('user\nfirst\n')
})

test('undo of a commit that an apply has rebased names the commit to revert', () => {
  const box = new Playground()
  box.inside(commit('agent'))
  box.host(commit('user'))
  box.ok('apply')
  const revert = `git revert --no-edit ${idOf(box, 'HEAD')}`
  expect(box.fails(1, 'undo', '1')).toContain(revert)
  box.ok('sync')
  expect(box.fails(1, 'undo', '1')).toContain(revert)
  box.inside(revert)
  expect(box.pending()).toEqual(['deleted agent'])
})

test.each([
  ['an edit', 'echo secret > lib/alpha; git stash -q; git stash apply -q', 'lib/alpha'],
  ['an untracked file', 'echo secret > key; git stash -qu; git stash apply -q', 'key'],
  ['a commit', `${commit('key')}; echo 2 > numbers; git stash -q`, 'key'],
])('a stash with %s that was discarded waits until it is named', (_, script, path) => {
  const box = new Playground()
  box.inside(`${script}; echo 2 > lib/beta`)
  expect(box.pawl('discard', path).stderr).toContain(`${path} is still in stash@{0}`)
  expect(box.json('apply').heldBack.map(({ path }) => path)).toEqual(['.git/refs/stash'])
  expect(box.host('git stash list; cat lib/beta')).toBe('2\n')
  box.ok('apply', '.', '.git/refs/stash')
  expect(box.host('git stash list --format=%gd')).toBe('stash@{0}\n')
})

test('a stash of another file, and one made after the discard, are applied', () => {
  const box = new Playground()
  box.inside('echo 2 > lib/beta; git stash -q; echo secret > lib/alpha')
  expect(box.pawl('discard', 'lib/alpha').stderr).not.toContain('stash')
  box.inside('echo better > lib/alpha; git stash -q')
  box.ok('apply')
  expect(box.host('git stash list --format=%gd')).toBe('stash@{0}\nstash@{1}\n')
})

test("the workspace's branch waits while the user has it checked out in another worktree", () => {
  const box = new Playground(`${REPOSITORY}; git branch side`)
  box.inside(`git switch -q side; ${commit('agent')}`)
  box.host('git worktree add -q ../side side')
  const said = box.pawl('apply').stderr
  expect(said).toContain('checked out in another worktree')
  expect(box.host(`git branch --show-current; ${STATE}; git for-each-ref refs/pawl`)).toBe('main\nfirst\n')
  box.host(/`(git -C .* switch --detach)`/.exec(said)[1])
  box.ok('apply')
  expect(box.host('git log --format=%s side; git status -s')).toBe('agent\nfirst\n')
})

test('a rebase leaves a clean tree if both added, deleted and linked files, and the agent reverted that', () => {
  const box = new Playground()
  const changes = 'echo new > added; git rm -q lib/alpha; chmod +x lib/beta; ln -s numbers link; git add -A'
  box.inside(`${changes}; git commit -qm same; git revert --no-edit HEAD; ${commit('agent')}`)
  box.host(`${changes}; ${commit('user')}`)
  box.ok('apply')
  expect(box.host('git status -s; cat lib/alpha')).toBe('alpha\n')
  expect(box.inside('git status -s; cat lib/alpha')).toBe('alpha\n')
})
