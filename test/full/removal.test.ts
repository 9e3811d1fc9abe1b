// When `rm` refuses, and how a removal is undone.
import { expect, test } from 'vitest'
import { editCatalog } from '../support/catalog.ts'
import { DENIED, Playground, REPOSITORY } from '../support/playground.ts'
import { connected } from '../support/sdk.ts'

const MB = 1_000_000
const used = (box) => Number(box.host('du -sb "$PAWL_HOME/packs" | cut -f1'))
const names = (box, ...flags) => box.json('ls', ...flags).map(({ name }) => name)

test('a workspace comes back with its checkpoints, rules, labels, variables, ledger, triggers and previews', async () => {
  const box = new Playground(`${REPOSITORY}; echo 'keep: { days: 0 }' > pawl.yaml`)
  const pawl = await connected(box)
  const given = { labels: { team: 'a' }, env: { COLOUR: 'red' }, policy: { idleTimeoutSeconds: 77 } }
  const job = await pawl.workspaces.create({ project: box.project, name: 'job', ...given })
  box.inside('echo first > made; echo out > ~/outside', '-w', 'job')
  box.ok('checkpoint', '-w', 'job', 'first')
  box.inside('echo second > made', '-w', 'job')
  box.ok('rule', 'deny', '-w', 'job', 'lib/beta')
  box.ok('once', '-w', 'job', 'mail', '--', 'echo', 'sent')
  const trigger = await job.triggers.add(['true'], { cron: '0 0 1 1 *' })
  const preview = await job.previews.open(3000, { public: true })
  await job.remove({ force: true })
  box.ok('gc')
  box.ok('daemon', 'stop')

  const [removed] = box.json('ls', '--removed')
  expect(Date.parse(removed.undoableUntil) - Date.parse(removed.removedAt)).toBe(7 * 24 * 3600 * 1000)
  expect(box.ok('ls', '--removed')).toContain(removed.undoableUntil)
  expect(box.pawl('undo', '-w', 'job').stderr).toMatch(/brought back[\s\S]*1 trigger[\s\S]*1 preview/)
  expect(box.json('ls', '--removed')).toEqual([])
  expect(box.json('ls')).toMatchObject([{ id: job.id, name: 'job', labels: given.labels }])
  expect(box.inside('cat made ~/outside; echo $COLOUR', '-w', 'job')).toBe('second\nout\nred\n')
  box.refuses('cat lib/beta', DENIED, '-w', 'job')
  expect(box.ok('once', '-w', 'job', 'mail', '--', 'echo', 'again')).toBe('sent\n')
  expect(box.json('trigger', 'ls', '-w', 'job')).toMatchObject([{ id: trigger.id, nextAt: trigger.nextAt }])
  expect(box.json('preview', '-w', 'job')).toMatchObject([{ url: preview.url }])
  box.ok('restore', '-w', 'job', 'first')
  expect(box.inside('cat made', '-w', 'job')).toBe('first\n')
  box.ok('fsck')
})

test('rm --force stores what a running command has written', async () => {
  const box = new Playground()
  box.ok('create', 'job')
  await box.pausedStep('echo unstored > made', ':', '-w', 'job')
  box.ok('rm', 'job', '--force')
  box.ok('undo', '-w', 'job')
  expect(box.inside('cat made', '-w', 'job')).toBe('unstored\n')
})

test('default comes back, also after a verb has made a new one', () => {
  const box = new Playground()
  box.inside('echo kept > made')
  for (const meanwhile of ['ls', 'status']) {
    box.ok('rm', 'default', '--force')
    box.ok(meanwhile)
    box.ok('undo')
    expect([names(box), box.pending()]).toEqual([['default'], ['added made']])
  }
})

test('one whose name is in use comes back under another, and a bare name means the one removed last', () => {
  const box = new Playground()
  box.inside('echo old > made', '--new', 'job')
  box.ok('rm', 'job', '--force')
  box.ok('create', 'job')
  expect(box.fails(1, 'undo', '-w', 'job')).toContain('`pawl undo -w job@1` brings back')
  expect(box.json('undo', '-w', 'job@1')).toMatchObject({ broughtBack: 'job-1' })
  expect([box.pending('-w', 'job'), box.pending('-w', 'job-1')]).toEqual([[], ['added made']])
  expect(box.json('rm', 'job', 'job-1', '--force').map(({ removed }) => removed)).toEqual(['job', 'job-1'])
})

test('one whose time to live ran out comes back, and stays', async () => {
  const box = new Playground()
  const pawl = await connected(box)
  const job = await pawl.workspaces.create({ project: null, name: 'job' })
  await job.files.write('made', 'kept\n')
  await job.update({ ttlSeconds: 1 })
  await expect.poll(() => names(box, '--no-project')).toEqual([])
  const back = await pawl.workspaces.undoRemoval('job', { project: null })
  expect((await back.exec(['cat', 'made'])).stdout).toBe('kept\n')
  expect(box.json('ls', '--no-project')[0].expiresAt).toBeUndefined()
})

test('the files go with --forget, run --rm, gc --removed, and after seven days', () => {
  const box = new Playground()
  const fill = `head -c ${5 * MB} /dev/urandom > blob`
  box.inside(fill, '--rm')
  for (const name of ['forgotten', 'old', 'recent']) box.inside(fill, '--new', name)
  box.ok('rm', 'forgotten', '--force', '--forget')
  box.ok('rm', 'old', 'recent', '--force')
  editCatalog(box, `UPDATE removed SET body = json_set(body, '$.info.undoableUntil', '2020-01-01') WHERE name = 'old'`)
  expect(box.fails(1, 'undo', '-w', 'old')).toContain('more than 7 days ago')
  box.ok('gc')
  expect(Math.round(used(box) / MB)).toBe(5)
  box.ok('gc', '--removed')
  expect(used(box)).toBeLessThan(MB)
  expect(box.ok('ls', '--removed')).toMatch(/^NAME.*\nold@.*\(no files\).*\nrecent@.*\(no files\).*\n$/)
  expect(box.fails(1, 'undo', '-w', 'recent')).toContain('its files were deleted')
  expect(box.json('log', '-w', 'recent')).toHaveLength(1)
  box.ok('fsck')
})

test('a removed workspace whose trees are damaged stops no collection, and costs no other its files', () => {
  const box = new Playground()
  box.inside('mkdir shared; echo kept > shared/file', '--new', 'sound')
  box.ok('fork', '-w', 'sound', 'broken')
  box.inside('mkdir own; echo lost > own/marker-of-the-broken', '-w', 'broken')
  box.ok('rm', 'broken', '--force')
  editCatalog(box, `DELETE FROM objects WHERE instr(bytes, CAST('["file","marker-of-the-broken"' AS BLOB)) = 2`)
  box.ok('gc')
  expect(box.inside('cat shared/file', '-w', 'sound')).toBe('kept\n')
  box.ok('undo', '-w', 'broken')
  expect(box.pawl('fsck').stdout).toContain('own')
})

test('a removed workspace follows its project to a new place', () => {
  const box = new Playground()
  box.ok('create', 'stays')
  box.inside('echo kept > made', '--new', 'job')
  box.ok('rm', 'job', '--force')
  box.host('mv ~/app ~/moved')
  box.project = `${box.home}/moved`
  box.ok('relink')
  box.ok('undo', '-w', 'job')
  box.ok('apply', '-w', 'job')
  expect(box.host('cat made')).toBe('kept\n')
})

test('a project file that was moved to /tmp is not scratch', () => {
  const box = new Playground()
  box.inside(`mv cache/entry '${box.root}/renamed'; echo other > '${box.root}/other'`)
  box.ok('apply')
  expect(box.fails(1, 'rm', 'default')).toContain(`1 pending change that nothing else has: ${box.root}/renamed\n`)
})

test('committed work needs no --force, unless the commit lacks some of it or its branch is gone', () => {
  const box = new Playground()
  const work = 'echo one >> lib/alpha; git commit -qam inside; mv numbers counted; rm lib/beta'
  for (const name of ['whole', 'later', 'ignored', 'deleted']) {
    box.inside(name === 'ignored' ? `${work}; echo new > cache/new` : work, '--new', name)
    box.ok('commit', '-w', name, '-m', name)
  }
  box.inside('echo two >> lib/alpha', '-w', 'later')
  box.host('git branch -qD pawl/deleted')
  const refusals = box.fails(1, 'rm', 'whole', 'later', 'ignored', 'deleted')
  expect(refusals).toMatch(/later has 1 .*: lib\/alpha\n[\s\S]*ignored has 1 .*: cache\/new\n[\s\S]*deleted has 3 /)
  expect(names(box)).toEqual(['later', 'ignored', 'deleted'])
})

test('run --rm --apply keeps what it wrote outside, and otherwise can be undone', () => {
  const box = new Playground()
  const { stderr } = box.pawl('run', '--rm', '--apply', 'sh', '-c', 'echo new > made; echo only > ~/report')
  expect(stderr).toMatch(/kept the workspace \S+, because not all of its changes were applied: \S+\/report/)
  expect(box.inside('cat ~/report', '-w', names(box)[0])).toBe('only\n')

  const removed = box.pawl('run', '--rm', '--apply', 'sh', '-c', 'rm cache/entry; mkdir ~/.cache; echo x > ~/.cache/x')
  expect(names(box)).toHaveLength(1)
  const [undo] = /pawl undo -w \S+/.exec(removed.stderr)
  expect(box.host(`${undo}; ${undo}; cat cache/entry`)).toBe('warm\n')
})

test('merged work needs no --force while another workspace has it', () => {
  const box = new Playground()
  box.inside('echo inherited > inherited')
  box.ok('fork', 'try', '--count', '3')
  const work = 'echo $0 > $0; git add $0; git commit -qm $0; echo $0 > ~/$0'
  for (const name of ['try-1', 'try-2']) box.ok('run', '-w', name, 'sh', '-ec', work, name)
  box.ok('merge', 'try-2')
  box.ok('undo')
  box.ok('merge', 'try-1')
  box.ok('rm', 'try-1', 'try-3')
  expect(box.fails(1, 'rm', 'try-2')).toMatch(/2 pending changes .*try-2\n.*`pawl merge -w default try-2`/)

  box.ok('undo', '-w', 'try-1')
  box.inside('echo later > later', '-w', 'try-1')
  expect(box.fails(1, 'rm', 'try-1')).toContain('1 pending change that nothing else has: later\n')
  box.ok('rm', 'default')
  expect(box.fails(1, 'rm', 'try-1')).toContain('3 pending changes')
})

test('a workspace that comes back remembers its merges, and the checkpoints that others took do not expire', () => {
  const box = new Playground(`${REPOSITORY}; echo 'keep: { days: 0 }' > pawl.yaml`)
  box.inside('echo forked > made')
  box.ok('fork', 'side')
  box.inside('echo merged > made', '-w', 'side')
  box.ok('merge', 'side')
  box.inside('echo last > made', '-w', 'side')
  box.inside('echo other > other')
  box.ok('gc')
  box.ok('rm', 'side', '--force')
  box.ok('gc')
  box.ok('undo', '-w', 'side')
  box.ok('merge', 'side')
  expect(box.inside('cat made')).toBe('last\n')
  box.ok('restore', '1')
  box.ok('restore', '-w', 'side', '1')
  expect(box.inside('cat made') + box.inside('cat made', '-w', 'side')).toBe('forked\nmerged\n')
  box.ok('fsck')
})

test('of several removals at once, none counts on a copy in a workspace that goes too', async () => {
  const box = new Playground()
  const parent = await (await connected(box)).workspaces.create({ project: box.project })
  await parent.files.write('made', 'work')
  const all = [parent, ...(await parent.fork({ count: 3 }))]
  await Promise.allSettled(all.map((each) => each.remove({ forget: true })))
  expect(names(box).map((name) => box.pending('-w', name))).toEqual([['added made']])
})
