// Whatever the user does with Git meanwhile, neither side's work is lost or reverted.
import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'

const SETUP = `${REPOSITORY}; git clone -q . ../upstream; git remote add origin ../upstream
  (cd ../upstream; echo pulled > pulled; git add .; git commit -qm pulled)
  git switch -qc side; echo side > side; git add .; git commit -qm side; git switch -q main
  echo second > second; git add .; git commit -qm second; echo dirty > lib/beta`

const MOVES = {
  commit: 'git commit -qam user',
  pull: 'git pull -q --no-rebase --no-edit origin main',
  switch: 'git switch -q side',
  stash: 'git stash -q',
  rebase: 'git rebase -q --autostash side',
  gc: 'git branch -qD side; git reflog expire --expire=now --all; git gc -q --prune=now',
}
const HISTORY = 'git branch --show-current; git log --format=%H; git stash list --format=%H; git status --porcelain'

for (const [name, move] of Object.entries(MOVES)) {
  for (const moment of ['between steps', 'during a step']) {
    test(`a host ${name} ${moment} loses and reverts nothing`, async () => {
      const box = new Playground(SETUP)
      const step = await box.pausedStep(
        'git status; echo agent > lib/alpha; git branch agent-branch side',
        'echo more > added; git add added',
      )
      if (moment === 'between steps') await step.finish()
      box.host(move)
      const [history, files] = [box.host(HISTORY), box.host('git ls-files | grep -v alpha | xargs cksum')]
      if (moment === 'during a step') {
        // Another command makes the sync happen under the first.
        box.inside('true')
        await step.finish()
      }
      if (name === 'switch') {
        expect(box.inside('git branch --show-current')).toBe('main\n')
        box.ok('apply')
        expect(box.host(HISTORY)).toBe(history)
        box.inside('git switch -q side')
      }
      box.inside('git commit -qm agent lib/alpha added; git fsck')
      box.ok('apply')

      expect(box.host('git show --format=%s --name-only; cat lib/alpha added')).toBe(
        'agent\n\nadded\nlib/alpha\nagent\nmore\n',
      )
      expect(box.host(HISTORY.replace('%H;', '%H HEAD~;'))).toBe(history)
      expect(box.host('git ls-files | grep -ve alpha -e added | xargs cksum')).toBe(files)
      expect(box.host('git fsck --no-dangling 2>&1; git show agent-branch:side')).toBe('side\n')
      expect(box.inside(HISTORY)).toBe(box.host(HISTORY))
      expect(box.json('status')).toMatchObject({ changes: [], git: [], behind: [] })
    })
  }
}

test.for(['--unshallow', '--deepen 1'])('apply brings the history that `git fetch %s` added', (option) => {
  const box = new Playground()
  box.host(`for n in 1 2; do echo $n > lib/alpha; git commit -qam $n; done
    git clone -q --bare . origin.git; rm -rf .git; git clone -q --depth 1 "file://$PWD/origin.git" shallow
    mv shallow/.git .; rm -r shallow; echo origin.git >> .git/info/exclude`)
  const log = box.inside(`git fetch -q ${option}; git log --format=%s`)
  box.ok('apply')
  expect(box.host('git log --format=%s; git fsck --no-dangling 2>&1')).toBe(log)
})

test('a shallow branch that the workspace deleted and pruned stays whole on the host', () => {
  const box = new Playground()
  box.host(`git switch -qc side; git commit -qm aside --allow-empty; git commit -qm side --allow-empty; git switch -q main
    git commit -qm more --allow-empty; git clone -q --bare . origin.git; rm -rf .git
    git clone -q --depth 1 "file://$PWD/origin.git" shallow; mv shallow/.git .; rm -r shallow
    echo origin.git >> .git/info/exclude; git fetch -q --depth 1 origin side:side`)
  box.inside('git branch -qD side; git reflog expire --expire=now --all; git gc -q --prune=now; echo new > lib/alpha')
  box.ok('apply')
  expect(box.host('cat lib/alpha; git log --format=%s side; git fsck --no-dangling 2>&1')).toBe('new\nside\n')
})
