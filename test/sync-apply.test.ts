import { expect, test } from 'vitest'
import { describe, FINGERPRINT, Playground, REPOSITORY } from './support/playground.ts'

test('following syncs before a command, only when there is something to bring in', () => {
  const box = new Playground()
  box.inside('true')
  box.host('touch numbers; git status')
  box.inside('true')
  box.host('mkdir -p new/deep; echo 1 > new/deep/file; mv lib moved')
  expect(box.json('status').behind).toEqual(['lib/alpha', 'moved/alpha', 'lib/beta', 'moved/beta', 'new/deep/file'])
  expect(box.inside(FINGERPRINT)).toBe(box.host(FINGERPRINT))
  box.host('echo 2 > moved/alpha; echo 2 > new/deep/file')
  expect(box.inside('cat moved/alpha new/deep/file')).toBe('2\n2\n')
  expect(box.kinds()).toEqual(['run', 'run', 'sync', 'run', 'sync', 'run'])
})

test('host edits are found after the daemon was stopped, and after its watcher overflowed', () => {
  const box = new Playground()
  box.ok('create', 'task', '--follow')
  box.ok('daemon', 'stop')
  box.host('echo offline > lib/alpha')
  expect(box.inside('cat lib/alpha', '-w', 'task')).toBe('offline\n')
  const events = Number(box.host('cat /proc/sys/fs/inotify/max_queued_events'))
  box.host(
    `node -e "for (let n = 0; n <= ${events}; n++) fs.chmodSync(n % 2 ? 'numbers' : '.gitignore', 0o644)"; echo unheard > lib/beta`,
  )
  expect(box.inside('cat lib/beta', '-w', 'task')).toBe('unheard\n')
})

test('a large change on the host gets a new snapshot, and pending work stays', () => {
  const box = new Playground()
  box.inside('echo agent > lib/alpha')
  box.host('mkdir many; cd many; seq 2500 | xargs touch; echo last > 2500')
  expect(box.inside('ls many | wc -l; cat many/2500 lib/alpha')).toBe('2500\nlast\nagent\n')
  box.ok('gc')
  expect(box.host('ls "$PAWL_HOME/layers" | wc -l')).toBe('1\n')
  box.ok('undo', '1')
  expect(box.inside(FINGERPRINT)).toBe(box.host(FINGERPRINT))
  box.ok('fsck')
})

test('following leaves a conflict alone, sync refuses it, and --markers writes it out', () => {
  const box = new Playground()
  box.inside('echo agent > lib/alpha')
  box.host('echo user | tee lib/alpha > lib/beta')
  expect(box.pawl('run', 'cat', 'lib/alpha', 'lib/beta')).toMatchObject({
    stdout: 'agent\nuser\n',
    stderr: expect.stringContaining('also changed lib/alpha'),
  })
  expect(box.fails(1, 'sync')).toContain('lib/alpha')
  box.ok('sync', '--markers')
  expect(box.fails(1, 'apply')).toContain('conflict markers')
  expect(box.inside('cat lib/alpha; echo both > lib/alpha')).toBe(
    '<<<<<<< workspace\nagent\n=======\nuser\n>>>>>>> host\n',
  )
  box.ok('apply')
  expect(box.host('cat lib/alpha')).toBe('both\n')
})

test('conflict markers show in status, and stop apply and commit also after a move or an import', () => {
  const box = new Playground()
  box.inside('echo agent > lib/alpha')
  box.host('echo user > lib/alpha; git commit -qam user; git clone -q . ../clone')
  box.ok('sync', '--markers')
  expect(box.json('status').notices[0].message).toBe('conflicts are marked in lib/alpha')
  expect(box.fails(1, 'commit')).toContain('lib/alpha was left with conflict markers')
  box.inside('mv lib/alpha lib/moved')
  expect(box.fails(1, 'apply')).toContain('lib/moved was left with conflict markers')
  box.ok('export', '../work.pawl')
  expect(box.host('cd ../clone; pawl import ../work.pawl; ! pawl apply 2>&1')).toContain('conflict markers')
  box.inside('echo both > lib/moved; echo built > .gitignore; mkdir built; touch built/a built/b')
  expect(box.json('status').notices).toEqual([])
  box.ok('commit')
  expect(box.ok('report', 'pawl/default')).toContain('3 files changed, and 2 ignored files left out')
})

test('markers are found in a copy and after a forced apply, and not in prose or in what a commit leaves out', () => {
  const box = new Playground()
  box.inside('echo agent | tee lib/alpha > cache/entry')
  box.host('echo user | tee lib/alpha > cache/entry; git commit -qam user')
  box.ok('sync', '--markers')
  box.inside('cp lib/alpha lib/copy; echo both > lib/alpha')
  expect(box.fails(1, 'apply')).toContain('lib/copy')
  box.ok('apply', '--force')
  expect(box.fails(1, 'commit')).toContain('lib/copy was left with conflict markers')
  box.inside(`rm lib/copy; echo 'it writes <<<<<<< workspace' > notes; echo more >> cache/entry
    touch cache/forced; git add -f cache/forced; git commit -qm forced`)
  box.ok('commit')
  expect(box.ok('report', 'pawl/default')).toContain('and 1 ignored file left out')
})

test('sync finds a host edit that was made through a hard link elsewhere', () => {
  const box = new Playground(`${REPOSITORY}; ln lib/alpha ../other-name`)
  box.inside('true')
  box.host('echo more >> ../other-name')
  expect(describe(box.json('sync').step.changes)).toEqual(['modified lib/alpha'])
})

test('undoing a sync suspends following until the next one', () => {
  const box = new Playground()
  box.inside('true')
  box.host('echo user > lib/alpha')
  box.inside('true')
  box.ok('undo', '2')
  expect(box.inside('cat lib/alpha')).toBe('alpha\n')
  expect(box.json('status')).toMatchObject({ changes: [], behind: ['lib/alpha'] })
  box.ok('sync')
  box.host('echo again > lib/alpha')
  expect(box.inside('cat lib/alpha')).toBe('again\n')
})

test('a step that writes back what it read before a sync does not revert the sync', async () => {
  const box = new Playground()
  const step = await box.pausedStep('old=$(cat numbers)', 'echo "$old" | sed s/^2$/agent/ > draft; mv draft numbers')
  box.host('sed -i s/^29$/user/ numbers')
  box.ok('sync')
  await step.finish()
  box.ok('apply')
  expect(box.host('sed -n "2p;29p" numbers')).toBe('agent\nuser\n')
})

test('apply takes paths, --dry-run writes nothing, and --force wins and can be undone', () => {
  const box = new Playground()
  box.inside('echo agent | tee lib/alpha lib/beta > numbers; mkdir -p a/b; echo 1 > a/b/one; echo 2 > a/b/two')
  box.host('echo user | tee lib/alpha > lib/beta')
  const before = box.host(FINGERPRINT)
  expect(box.fails(1, 'apply')).toMatch(/lib\/alpha.*\n.*lib\/beta/)
  expect(describe(box.json('apply', '--dry-run', 'a').changes)).toEqual(['added a/b/one', 'added a/b/two'])
  expect(box.host(FINGERPRINT)).toBe(before)
  box.ok('apply', 'a/b/one', 'numbers')
  expect(box.pending()).toEqual(['added a/b/two', 'modified lib/alpha', 'modified lib/beta'])
  box.ok('apply', '--force')
  expect(box.host('cat lib/*')).toBe('agent\nagent\n')
  box.ok('undo')
  box.ok('undo')
  expect(box.host(FINGERPRINT)).toBe(before)
})

test("deleting a directory spares the user's new file in it", () => {
  const box = new Playground()
  box.inside('rm -r lib')
  box.host('echo mine > lib/new')
  box.ok('apply')
  expect(box.host('ls lib')).toBe('new\n')
})

test('undoing an apply keeps later edits on the host, and refuses to overwrite them', () => {
  const box = new Playground()
  box.inside('sed -i s/^2$/agent/ numbers; echo agent > lib/alpha')
  box.ok('apply')
  box.host('sed -i s/^29$/user/ numbers; echo user > lib/alpha')
  expect(box.fails(1, 'undo')).toContain('lib/alpha')
  box.host('echo agent > lib/alpha')
  box.ok('undo')
  expect(box.host('sed -n "2p;29p" numbers; cat lib/alpha')).toBe('2\nuser\nalpha\n')
  expect(box.inside('sed -n "2p;29p" numbers')).toBe('agent\nuser\n')
})

test('pawl.yaml is held back unless it is named', () => {
  const box = new Playground()
  box.inside("echo 'record: writes' > pawl.yaml; echo x > other")
  expect(box.json('apply').heldBack).toMatchObject([{ path: 'pawl.yaml' }])
  box.host('test -e other; test ! -e pawl.yaml')
  box.ok('apply', 'pawl.yaml')
  box.host('test -e pawl.yaml')
})

test('only ignored dependencies share an inode with the snapshot, and nothing writes through to them', () => {
  const box = new Playground(`${REPOSITORY}; echo node_modules/ >> .gitignore; mkdir -p node_modules/dep
    echo dep > node_modules/dep/index.js; echo patched > node_modules/dep/tracked.js; git add -f node_modules/dep/tracked.js
    ln node_modules/dep/index.js ../store-copy`)
  box.inside('echo agent >> node_modules/dep/index.js; chmod 600 node_modules/dep/index.js')
  expect(box.host('stat -c %h node_modules/dep/index.js node_modules/dep/tracked.js lib/alpha cache/entry')).toBe(
    '3\n1\n1\n1\n',
  )
  box.ok('apply')
  expect(box.host('cat ../store-copy; stat -c %a ../store-copy')).toBe('dep\n644\n')
})

test('a linked file that the host rewrites in place is a host change', () => {
  const box = new Playground(
    'echo node_modules > .gitignore; mkdir -p node_modules/dep; seq 9 | tee node_modules/dep/a > node_modules/dep/b',
  )
  box.inside('echo agent >> node_modules/dep/b')
  box.host('echo user | tee node_modules/dep/a > node_modules/dep/b')
  expect(box.json('status').behind).toEqual(['node_modules/dep/a', 'node_modules/dep/b'])
  expect(box.inside('cat node_modules/dep/a; tail -1 node_modules/dep/b')).toBe('user\nagent\n')
  expect(box.fails(1, 'apply')).toContain('node_modules/dep/b')
  expect(box.pawl('undo', '2')).toMatchObject({ status: 0, stderr: expect.stringContaining('dep/a in place') })
  expect(box.inside('cat node_modules/dep/a')).toBe('user\n')
  expect(box.json('fsck').problems).toEqual([])
})
