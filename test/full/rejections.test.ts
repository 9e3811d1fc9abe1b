import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'

const statuses = (box) => box.json('report').approvals.map(({ status }) => status)

test('a rejection holds through unrelated writes, a sync and a fork, until its changes differ', () => {
  const box = new Playground()
  box.inside('sed -i s/^1$/bad/ numbers; echo built > cache/out; touch draft; pawl note plan.md < lib/alpha')
  box.ok('approve', '--reject', '-m', 'No')
  box.inside('rm draft; touch /tmp/x ~/notes lib/more; echo again | tee cache/out .agent/plan.md; git commit -qam work')
  box.host('sed -i s/^30$/mine/ numbers')
  box.ok('sync')
  box.ok('fork', 'side')
  expect(box.fails(1, 'apply')).toContain('rejected checkpoint 2 (No)')
  expect(box.fails(1, 'commit', '-w', 'side')).toContain('rejected these changes in the workspace that they came from')
  box.inside('sed -i s/bad/good/ numbers')
  expect(box.pawl('apply', '--dry-run')).toMatchObject({ status: 0, stderr: expect.stringContaining('nobody has') })
  box.inside('sed -i s/good/bad/ numbers')
  expect(statuses(box)).toEqual(['holds'])
})

test('an approval ends a rejection for good, and scratch does not void it', () => {
  const box = new Playground()
  box.inside('echo doubtful > lib/alpha')
  box.ok('approve', '--reject')
  box.inside('echo explained > lib/beta')
  box.ok('approve')
  box.inside('mkdir ~/.cache; touch ~/.cache/x /var/tmp/x')
  expect(statuses(box)).toEqual(['void', 'holds'])
  box.inside('touch lib/more')
  expect(box.fails(1, 'apply', '--approved')).toContain('have changed since')
  box.ok('apply')
})

test("the report keeps the work through the agent's applied commits, and starts afresh when the user commits", () => {
  const box = new Playground()
  const reported = () => box.json('report').changes.map(({ path }) => path)
  for (const name of ['alpha', 'beta']) {
    box.inside(`echo new > lib/${name}; git commit -qam ${name}`)
    box.ok('apply')
  }
  expect(reported()).toEqual(['lib/alpha', 'lib/beta'])
  box.host('git commit -q --allow-empty -m mine')
  box.ok('sync')
  expect(reported()).toEqual([])
})

test('a rejection does not stop an earlier fork that never had all of its changes', () => {
  const box = new Playground()
  box.inside('echo good > lib/alpha')
  box.ok('fork', 'early')
  box.inside('echo bad > lib/beta')
  box.ok('approve', '--reject')
  box.ok('apply', '-w', 'early')
  box.fails(1, 'apply')
})

test('a rejection stops a fork that had all of its changes, whatever ran in between', () => {
  const box = new Playground()
  box.inside('echo bad > lib/alpha; echo more > lib/other')
  box.ok('fork', 'side')
  box.inside('true')
  box.ok('approve', '--reject')
  box.ok('discard', '-w', 'side', 'lib/other')
  expect(box.fails(1, 'apply', '-w', 'side')).toContain('rejected these changes')
})

test('approving what a discard left does not release the discarded changes, in a fork or after an undo', () => {
  const box = new Playground()
  box.inside('sed -i "s/^2$/bad/; s/^15$/fine/; s/^28$/good/" numbers')
  box.ok('approve', '--reject')
  box.ok('fork', 'side')
  const discardFirstHunk = () => box.host(`printf 'y\\nq\\n' | pawl discard --patch numbers 2>&1`)
  discardFirstHunk()
  box.ok('approve')
  expect(box.fails(1, 'apply', '-w', 'side')).toContain('rejected these changes')
  box.ok('undo')
  box.inside('touch lib/more')
  expect(box.fails(1, 'apply')).toContain('rejected checkpoint 1')
  discardFirstHunk()
  discardFirstHunk()
  box.ok('apply')
  expect(box.host('grep "[a-z]" numbers')).toBe('good\n')
})

test("a rejection outlasts a conflict's markers, and covers what the workspace's own rules ignore", () => {
  const box = new Playground()
  box.inside(`echo '*' > lib/.gitignore; echo bad > lib/alpha; echo 1 > lib/built; sed -i s/^2$/agent/ numbers`)
  box.ok('approve', '--reject')
  box.host('sed -i s/^2$/user/ numbers')
  box.pawl('sync', '--markers')
  box.inside('echo 2 > lib/built')
  expect(statuses(box)).toEqual(['holds'])
  box.ok('discard', 'numbers')
  expect(box.fails(1, 'apply')).toContain('rejected checkpoint 1')
})

test('a rejection outlasts the expiry of the checkpoints after it, which expire once it has ended', () => {
  const box = new Playground(`${REPOSITORY}; echo 'keep: { days: 0 }' > pawl.yaml`)
  box.ok('trust')
  box.inside('sed -i "s/^2$/bad/; s/^28$/worse/" numbers')
  box.ok('approve', '--reject')
  box.host(`printf 'y\\nq\\n' | pawl discard --patch numbers 2>&1`)
  box.inside('touch lib/more')
  box.ok('gc')
  expect(box.fails(1, 'apply')).toContain('rejected checkpoint 1')
  box.inside('sed -i s/worse/good/ numbers')
  box.ok('gc')
  expect(box.pawl('restore', '2').stderr).toContain('expired')
})

test('an earlier rejection does not expire behind a later one', () => {
  const box = new Playground(`${REPOSITORY}; echo 'keep: { days: 0 }' > pawl.yaml`)
  for (const file of ['lib/alpha', 'lib/beta']) {
    box.inside(`echo bad > ${file}`)
    box.ok('approve', '--reject')
  }
  box.ok('gc')
  box.inside('echo good > lib/beta')
  expect(box.fails(1, 'apply')).toContain('rejected checkpoint 1')
})
