// Git when the user and the agent both commit.
import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'

const commit = (name) => `echo ${name} > ${name}; git add ${name}; git commit -qm ${name}`
const line = (number, text) => `sed -i '${number}s/.*/${text}/' numbers`
const TASK = '{"tasks": [{"label": "x", "command": "true", "runOptions": {"runOn": "folderOpen"}}]}'
const STATE = 'git log --format=%s; git status --porcelain; git fsck --no-dangling 2>&1'

test('sync rebases the commits, keeps what both sides have not committed, and can be undone', () => {
  const box = new Playground()
  box.inside(`${line(2, 'agent')}; git commit -qam agent; echo draft > lib/alpha; echo s > staged; git add staged`)
  const before = box.inside(STATE)
  box.host(`${line(20, 'user')}; git commit -qam user; echo mine > lib/beta; git add lib/beta; echo n > notes`)
  expect(box.pawl('status').stderr).toContain('both the host and the workspace have new commits on main')
  expect(box.pawl('sync').stderr).toContain("rebased 1 commit of the workspace's onto the host's main")
  const after = 'agent\nuser\nfirst\n M lib/alpha\nM  lib/beta\nA  staged\n?? notes\n'
  expect(box.inside(STATE)).toBe(after)
  expect(box.pending()).toEqual(['added staged', 'modified lib/alpha', 'modified numbers'])
  box.ok('undo', String(box.json('log').find(({ kind }) => kind === 'sync').step))
  expect(box.inside(STATE)).toBe(before)
  box.ok('sync')
  box.ok('apply')
  expect(box.host(`${STATE}; git show HEAD:numbers | grep '[a-z]'`)).toBe(`${after}agent\nuser\n`)
})

test('apply rebases by itself, follows a rename, and its undo leaves the commits where they were', () => {
  const box = new Playground()
  box.inside(`${line(2, 'agent')}; git commit -qam agent`)
  box.host('git mv numbers moved; git commit -qm user; echo mine > lib/beta')
  const before = box.host(STATE)
  box.ok('apply', '--dry-run')
  expect(box.host(STATE)).toBe(before)
  box.ok('apply')
  expect(box.host(`${STATE}; sed -n 2p moved`)).toBe('agent\nuser\nfirst\n M lib/beta\nagent\n')
  box.ok('undo')
  expect(box.host(STATE)).toBe(before)
  box.ok('apply')
  expect(box.inside(`${STATE}; git rev-parse HEAD`)).toBe(box.host(`${STATE}; git rev-parse HEAD`))
  expect(box.pending()).toEqual([])
})

test("the user's amended commit is not brought back by the rebase", () => {
  const box = new Playground(`${REPOSITORY}; ${commit('draft')}`)
  box.inside(commit('agent'))
  box.host('git rm -q draft; echo final > final; git add final; git commit -q --amend -m final')
  box.ok('apply')
  expect(box.host(`${STATE}; ls`)).toBe('agent\nfinal\nfirst\nagent\ncache\nfinal\nlib\nnumbers\n')
})

test('saves go on arriving while both have new commits, and the commits wait', () => {
  const box = new Playground()
  box.inside(commit('agent'))
  box.host(`${commit('user')}; echo saved > lib/alpha`)
  expect(box.inside(`cat lib/alpha; ${STATE}`)).toBe('saved\nagent\nfirst\n M lib/alpha\n')
  box.ok('apply')
  expect(box.host(STATE)).toBe('agent\nuser\nfirst\n M lib/alpha\n')
})

test('a conflict changes nothing, and sync --markers leaves the rebase stopped inside', () => {
  const box = new Playground()
  box.inside(`${line(2, 'agent')}; git commit -qam agent; echo draft > lib/alpha`)
  box.host('echo early > saved; echo mine > lib/beta')
  box.inside('test -e saved')
  box.host(`${line(2, 'user')}; git add saved numbers; git commit -qm user`)
  const [host, inside] = [box.host(STATE), box.inside(STATE)]
  for (const verb of ['sync', 'apply'])
    expect(box.fails(1, verb)).toContain("commits on main conflict with the host's, in numbers")
  expect([box.host(STATE), box.inside(STATE)]).toEqual([host, inside])

  expect(box.pawl('sync', '--markers').stderr).toContain('git rebase --continue')
  box.inside('grep -q "<<<<" numbers; git rebase --abort')
  expect(box.fails(1, 'apply')).toContain('conflict')
  box.ok('sync', '--markers')
  expect(box.fails(1, 'sync')).toContain('the workspace is in the middle of a rebase')
  box.inside(
    `git checkout -q --ours numbers; ${line(2, 'both')}; git add numbers; GIT_EDITOR=true git rebase --continue`,
  )
  expect(box.pending()).toEqual(['modified lib/alpha', 'modified numbers'])
  box.ok('apply')
  expect(box.host(`${STATE}; sed -n 2p numbers; cat saved`)).toBe(
    'agent\nuser\nfirst\n M lib/alpha\n M lib/beta\nboth\nearly\n',
  )
})

test("a commit that repeats the user's, and one that edits the same line, are rebased without a conflict", () => {
  const box = new Playground()
  box.inside(`${line(2, 'user')}; git commit -qam same; ${line(2, 'agent')}; git commit -qam agent`)
  box.host(`${line(2, 'user')}; ${line(20, 'user')}; git commit -qam user`)
  box.ok('apply')
  expect(box.host(`${STATE}; grep '[a-z]' numbers`)).toBe('agent\nuser\nfirst\nagent\nuser\n')
})

test('a rebase keeps an uncommitted mode, and the revert of a commit that the user made too', () => {
  const box = new Playground()
  box.inside(`echo same > lib/alpha; git commit -qam same; git revert --no-edit HEAD
    ${line(2, 'agent')}; git commit -qam agent; chmod 600 numbers`)
  box.host(`echo same > lib/alpha; ${line(20, 'user')}; git commit -qam user`)
  box.ok('apply')
  expect(box.host('git status -s; cat lib/alpha; stat -c %a numbers')).toBe('alpha\n600\n')
})

test('apply --force lets the lines of the commits win', () => {
  const box = new Playground()
  box.inside(`${line(2, 'agent')}; git commit -qam agent`)
  box.host(`${line(2, 'user')}; ${commit('user')}; git commit -qam more`)
  box.ok('apply', '--force')
  expect(box.host(`${STATE}; sed -n 2p numbers`)).toBe('agent\nmore\nuser\nfirst\nagent\n')
})

test('commits that a remote has are merged, and not rewritten', () => {
  const box = new Playground()
  const pulled = box.inside(`${commit('pulled')}; git update-ref refs/remotes/origin/main HEAD; git rev-parse HEAD`)
  box.host(commit('user'))
  box.ok('apply')
  expect(box.host('git rev-parse HEAD^1; git log -1 --format=%s HEAD^2; git status -s')).toBe(`${pulled}user\n`)
})

test("the rebase runs none of the repository's hooks, filters and merge drivers on the host", () => {
  const box = new Playground(`${REPOSITORY}; git config --global merge.own.driver 'touch ~/ran'
    git config --global filter.own.smudge 'touch ~/ran; cat'; echo '* merge=own filter=own' > .gitattributes
    git add .gitattributes; git commit -qm attributes`)
  box.inside(`${line(2, 'agent')}; git commit -qam agent; git config core.fsmonitor 'touch ~/ran'`)
  box.host(`${line(20, 'user')}; git commit -qam user`)
  box.ok('sync')
  box.host('test ! -e ~/ran')
})

test('on different branches refs move and files do not, and apply leaves the checkout alone', () => {
  const box = new Playground()
  box.inside(`git switch -qc feature; ${commit('agent')}`)
  box.host(`${commit('user')}; echo mine > lib/beta`)
  expect(box.inside(`${STATE}; git log --format=%s main`)).toBe('agent\nfirst\nuser\nfirst\n')
  box.inside('git rebase -q main; echo draft > lib/alpha')
  expect(box.pending()).toEqual(['added agent', 'modified lib/alpha'])
  expect(box.pawl('apply').stderr).toContain('Still pending, and not committed: lib/alpha')
  const host = 'user\nfirst\n M lib/beta\n'
  expect(box.host(`${STATE}; git log --format=%s feature`)).toBe(`${host}agent\nuser\nfirst\n`)
  expect(box.pending()).toEqual(['modified lib/alpha'])

  box.inside('git commit -qam more')
  box.ok('apply')
  expect(box.json('status')).toMatchObject({ changes: [], git: [], behind: [] })
  expect(box.inside('git branch --show-current')).toBe('feature\n')
  box.host('git merge -q feature; git branch -qd feature')
  expect(box.inside(`git branch --show-current; ${STATE}`)).toBe('main\nmore\nagent\nuser\nfirst\n M lib/beta\n')
})

test('when the host switches branch, the work stays with its own', () => {
  const box = new Playground()
  box.inside('echo draft > lib/alpha')
  box.host(`git switch -qc other; ${commit('user')}`)
  const refusal = box.fails(1, 'apply')
  expect(refusal).toContain('the host is on branch other')
  expect(refusal).toContain('pawl fork default-main')
  box.ok('sync')
  expect(box.inside(`git branch --show-current; ${STATE}`)).toBe('main\nfirst\n M lib/alpha\n')
  box.ok('fork', 'default-main')
  box.ok('discard')
  expect(box.inside(STATE)).toBe('user\nfirst\n')

  box.inside('git commit -qam kept', '-w', 'default-main')
  box.ok('apply', '-w', 'default-main')
  expect(box.host(`${STATE}; git log --format=%s main`)).toBe('user\nfirst\nkept\nfirst\n')
})

test("`git switch` in the workspace takes the work along to the host's branch", () => {
  const box = new Playground()
  box.inside(line(2, 'agent'))
  box.host(`git switch -qc other; ${commit('user')}`)
  box.inside('git switch -q other')
  box.ok('apply')
  expect(box.host(`git branch --show-current; ${STATE}`)).toBe('other\nuser\nfirst\n M numbers\n')
})

test("the host's commits on the workspace's branch arrive after the host has left it", () => {
  const box = new Playground()
  box.inside(commit('agent'))
  box.host(`${commit('user')}; git switch -qc other; ${commit('elsewhere')}`)
  box.ok('sync')
  expect(box.inside(STATE)).toBe('agent\nuser\nfirst\n')
  box.ok('apply')
  expect(box.host(`${STATE}; git log --format=%s main`)).toBe('elsewhere\nuser\nfirst\nagent\nuser\nfirst\n')
})

test('a commit that drops off its branch is named, with the command that brings it back', () => {
  const box = new Playground(`${REPOSITORY}; ${commit('user')}`)
  box.inside('git commit -q --amend -a --no-edit --date=@0 --allow-empty; git reset -q --hard HEAD~')
  const said = box.pawl('apply').stderr
  expect(said).toMatch(/1 commit dropped off main: \w+ "user"/)
  box.host(/`(git cherry-pick \w+)`/.exec(said)[1])
  expect(box.host(STATE)).toBe('user\nfirst\n')
  box.inside(commit('agent'))
  const [, step] = /1 commit dropped off main: \w+ "agent"\n.*pawl undo (\d+)/.exec(box.pawl('discard').stderr)
  box.ok('undo', step)
  expect(box.inside(STATE)).toBe('agent\nuser\nfirst\n')
})

test.each([
  ['undo', '1'],
  ['restore', '0'],
])("%s of a switch does not revert the user's commit", (...verb) => {
  const box = new Playground()
  box.inside(`git switch -qc feature; ${commit('agent')}`)
  box.host(commit('user'))
  box.inside('git log -1 main')
  box.ok(...verb)
  expect(box.json('status')).toMatchObject({ changes: [], git: [] })
  expect(box.inside(`git branch --show-current; ${STATE}`)).toBe('main\nuser\nfirst\n')
})

test("undoing a switch to the host's branch does not make apply switch the host", () => {
  const box = new Playground()
  box.inside('echo draft > lib/alpha')
  box.host(`git switch -qc other; ${commit('user')}`)
  box.inside('git switch -q other')
  expect(box.pending()).toEqual(['modified lib/alpha'])
  box.ok('undo')
  expect(box.pending()).toEqual(['modified lib/alpha'])
  expect(box.fails(1, 'apply')).toContain('the host is on branch other')
})

test.each(['undo', 'restore'])("%s of a rebase keeps both the agent's commit and the user's", (verb) => {
  const box = new Playground()
  box.inside(`${line(2, 'agent')}; git commit -qam agent`)
  box.host(`${line(2, 'user')}; git commit -qam user`)
  box.ok('sync', '--markers')
  box.inside('git checkout -q --theirs numbers; git add numbers; GIT_EDITOR=true git rebase --continue')
  expect(box.pending()).toEqual(['modified numbers'])
  for (const step of verb === 'undo' ? ['3', '2'] : ['1']) box.ok(verb, step)
  expect(box.pending()).toEqual(['modified numbers'])
  expect(box.fails(1, 'apply')).toContain('conflict')
  box.ok('apply', '--force')
  expect(box.host(STATE)).toBe('agent\nuser\nfirst\n')
})

test('on another branch, a branch that is held back says why, and can be named', () => {
  const box = new Playground()
  box.inside(
    `git switch -qc feature; mkdir .vscode; echo '${TASK}' > .vscode/tasks.json; git add .; git commit -qm task`,
  )
  box.host(commit('user'))
  const said = box.pawl('apply').stderr
  expect(said).toContain('changes what the host would run')
  expect(said).not.toMatch(/uncommitted|not committed/)
  expect(box.host('git branch --list feature')).toBe('')
  box.ok('apply', '.', '.git/refs/heads/feature')
  expect(box.host(`${STATE}; git log --format=%s feature`)).toBe('user\nfirst\ntask\nfirst\n')
})

test('--require judges the branch that is delivered', () => {
  const box = new Playground()
  box.inside(`git switch -qc feature; ${commit('agent')}; echo draft > lib/alpha`)
  box.host(`${line(2, 'user')}; git commit -qam user`)
  box.ok('check', 'committed', '--', 'cat', 'agent', 'numbers')
  box.ok('check', 'draft', '--', 'cat', 'lib/alpha')
  expect(box.fails(1, 'apply', '--require', 'draft')).toContain('lib/alpha')
  box.ok('apply', '--require', 'committed')
  expect(box.host('git log --format=%s feature')).toBe('agent\nfirst\n')
})

test("merging a fork that has switched does not put the user's commit on its branch as changes", () => {
  const box = new Playground()
  box.inside('true')
  box.ok('fork', 'side')
  box.inside(`git switch -qc feature; ${commit('agent')}`, '-w', 'side')
  box.host(commit('user'))
  box.ok('sync')
  box.ok('merge', 'side')
  box.ok('apply')
  expect(box.host(`${STATE}; git log --format=%s feature`)).toBe('user\nfirst\nA  agent\nagent\nfirst\n')
})

test('undo does not take back a delivered branch that the user has checked out', () => {
  const box = new Playground()
  box.inside(`git switch -qc feature; ${commit('agent')}`)
  box.host(commit('user'))
  box.ok('apply')
  box.host('git switch -q feature')
  expect(box.fails(1, 'undo')).toContain('the host has checked out branch feature')
  expect(box.host(`${STATE}; git switch -q main`)).toBe('agent\nfirst\n')
  box.ok('undo')
})

test('apply says where a version is that only the index had', () => {
  const box = new Playground()
  box.inside(`${line(2, 'agent')}; git commit -qam agent`)
  box.host(`${commit('user')}; ${line(20, 'staged')}; git add numbers; git show HEAD:numbers > numbers`)
  const [, show] = /staged of numbers.*\n.*`(git show \w+)`/.exec(box.pawl('apply').stderr)
  expect(box.host(show)).toContain('staged')
})
