// Repositories with the defaults of Git 3: a reftable, SHA-256, and no bare repository unless it is named.
// `npm run test:git` also runs the other Git tests in such repositories.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { pinnedGit } from '../../scripts/pinned-tools.js'
import { parseTable } from '../../src/tree/git/reftable/parse.ts'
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

test.each(['files', 'reftable'])('a push to a local remote is applied ref by ref (%s)', (format) => {
  const box = git3(`git clone -q --bare --ref-format=${format} . ../origin.git; git remote add origin ../origin.git
    seq -f 'create refs/tags/%g HEAD' 200 | git --git-dir ../origin.git update-ref --stdin`).showing('~/origin.git')
  const remote = `export GIT_DIR=../origin.git; ${SOUND}; git tag | wc -l; git branch --format='%(refname:short) %(subject)'`
  const push = (name) => `git push -qf origin $(git commit-tree -p origin/main -m ${name} 'HEAD^{tree}'):refs/heads`
  const compact = format === 'files' ? ':' : 'git --git-dir ../origin.git pack-refs --all'
  box.inside(`git push -q origin main:copy; ${COMMIT('a')}; git push -q origin main`)
  expect(held(box)).toEqual(['.git/refs/remotes/origin/copy', '.git/refs/remotes/origin/main'])
  expect(held(box, '.', '../origin.git')).toEqual([])
  expect(box.host(remote)).toBe('200\ncopy first\nmain a\n')

  box.inside(`${COMMIT('b')}; git push -q origin main`)
  box.host(`${push('one')}/mine; ${compact}`)
  expect(held(box, '.', '../origin.git')).toEqual([])
  box.host(`git push -q origin origin/copy:refs/heads/later; ${compact}`)
  expect(box.host(remote)).toBe('200\ncopy first\nlater first\nmain b\nmine one\n')
  box.ok('undo')
  expect(box.host(remote)).toBe('200\ncopy first\nlater first\nmain a\nmine one\n')

  // The workspace sees the host's refs beside its own, and can go on pushing.
  expect(box.inside(remote)).toBe('200\ncopy first\nlater first\nmain b\nmine one\n')
  box.inside('git push -q origin :copy')
  box.host(`${push('two')}/main; ${push('three')}/mine; ${compact}`)
  expect(box.inside(remote)).toBe('200\nlater first\nmain b\nmine three\n')
  expect(box.fails(1, 'apply', '.', '../origin.git')).toContain('origin.git/refs/heads/main')
  expect(box.host(remote)).toBe('200\ncopy first\nlater first\nmain two\nmine three\n')
  box.ok('apply', '--force', '.', '../origin.git')
  expect(box.host(remote)).toBe('200\nlater first\nmain b\nmine three\n')
  expect(box.inside(remote)).toBe(box.host(remote))

  box.inside('git push -q origin main:refs/heads/fix/typo')
  box.host(`git push -q origin main:refs/heads/fix; ${compact}`)
  box.inside(':')
  expect(box.fails(1, 'apply', '.', '../origin.git')).toContain('origin.git/refs/heads/fix')
  box.ok('discard', '../origin.git')
  expect(box.inside(remote)).toBe('200\nfix b\nlater first\nmain b\nmine three\n')
})

test('if the host moves a ref while the push still runs, apply refuses, and its hint loses nothing', async () => {
  const box = git3(`git clone -q --bare . ../origin.git; git remote add origin ../origin.git
    seq -f 'create refs/tags/%g HEAD' 200 | git --git-dir ../origin.git update-ref --stdin`).showing('~/origin.git')
  const remote = `export GIT_DIR=../origin.git; ${SOUND}; git log --format=%s main`
  const refusal = () => box.fails(1, 'apply', '--force', '.', '../origin.git')
  const step = await box.pausedStep(`${COMMIT('agent')}; git push -q origin main`)
  box.host(`git clone -q ../origin.git ../other; cd ../other; ${COMMIT('user')}; git push -q`)
  await step.finish()
  expect(refusal()).toMatch(/`pawl discard \S+origin.git`, and push again/)
  const discarded = box.json('discard', '../origin.git').step.step
  expect(box.inside(remote)).toBe('user\nfirst\n')
  box.ok('undo', String(discarded))
  expect(refusal()).toContain('cannot tell which refs')
  expect(box.host(remote)).toBe('user\nfirst\n')
  box.ok('discard', '../origin.git')
  box.inside('git pull -q --rebase origin main; git push -q origin main')
  expect(held(box, '.', '../origin.git')).toEqual([])
  expect(box.host(remote)).toBe('agent\nuser\nfirst\n')
})

test('a bare repository and a nested one in the project merge ref by ref', () => {
  const box = git3('git clone -q --bare . bare.git; git clone -q . nested')
  const inBoth = (script) => `for each in bare.git nested/.git; do (export GIT_DIR=$each; ${script}); done`
  const state = inBoth(`${SOUND}; git branch --format='%(refname:short)'`)
  box.inside(inBoth('git branch agent; git pack-refs --all'))
  box.host(inBoth('git branch one; git pack-refs --all'))
  box.ok('sync')
  expect(box.inside(state)).toBe('agent\nmain\none\n'.repeat(2))
  box.host(inBoth('git branch two'))
  box.ok('apply')
  expect(box.host(state)).toBe('agent\nmain\none\ntwo\n'.repeat(2))
})

test('annotated tags that go from files to a reftable are peeled as Git peels them', () => {
  const box = git3('git refs migrate --ref-format=files')
  const note = '"$(seq 300)"'
  box.inside(`git tag -am note packed-ref; git pack-refs --all
    for n in 1 2 3; do ${COMMIT('a$n')}; git tag -am ${note} by-offset-$n; done; git repack -qd
    for n in 1 2 3; do ${COMMIT('b$n')}; git tag -am ${note} by-id-$n; done; git -c repack.useDeltaBaseOffset=false repack -qd
    git tag -am note loose; git tag -am note nested by-id-1 2>&1; git tag light
    git verify-pack -v .git/objects/pack/*.idx | awk '$2 == "tag" && NF == 7' | wc -l | grep -x 4`)
  const refs = box.inside('git show-ref -d')
  box.host('git refs migrate --ref-format=reftable')
  box.ok('sync')
  box.ok('apply')
  expect(box.host(`${SOUND}; git show-ref -d`)).toBe(refs)
  // A new Git peels a tag itself if the table does not, so the records are compared with those that Git writes.
  const peeled = (gitDir) => {
    const tables = box.host(`cat ${gitDir}/reftable/tables.list`).trim().split('\n')
    const records = tables.flatMap((name) => parseTable(readFileSync(join(box.project, gitDir, 'reftable', name))).refs)
    return new Map(records.filter((ref) => ref.peeled).map((ref) => [ref.name, ref.peeled]))
  }
  box.host('git clone -q --mirror . ../mirror.git')
  expect(peeled('.git').size).toBe(9)
  expect(peeled('.git')).toEqual(peeled('../mirror.git'))
})

test.each(['files', 'reftable'])('a parked branch never takes the place of an earlier one (%s)', (format) => {
  const box = git3(format === 'files' ? 'git refs migrate --ref-format=files' : ':')
  const branch = (name, subject) => `git branch ${name} $(git commit-tree -m ${subject} 'HEAD^{tree}')`
  for (const [subject, ours, theirs] of [
    ['one', 'a', 'a/b'],
    ['two', 'a/b', 'a'],
    ['three', 'a', 'a/b'],
  ]) {
    box.inside(branch(ours, subject))
    box.host(`git branch ${theirs}`)
    box.ok('sync')
    box.host(`git branch -qD ${theirs}`)
    box.ok('sync')
  }
  const parked = `${SOUND}; git for-each-ref --format='%(refname:lstrip=2) %(subject)' refs/pawl`
  expect(box.inside(parked)).toBe('default-2/heads/a/b two\ndefault-3/heads/a three\ndefault/heads/a one\n')
})

test.each(['git switch -q --orphan main/x', ':'])('an unborn main is in the way of no branch (%s)', (move) => {
  const box = git3('rm -rf .git; git init -qb main')
  box.inside(':')
  box.host(`${move}; git update-ref refs/heads/main/x $(git commit-tree -m first $(git mktree < /dev/null))`)
  box.ok('sync')
  const state = 'git symbolic-ref HEAD; git show-ref; git status -sb'
  expect(box.inside(state)).toBe(box.host(state))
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
