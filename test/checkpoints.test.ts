import { expect, test } from 'vitest'
import { describe, FINGERPRINT, Playground } from './support/playground.ts'

const AWKWARD = `mkdir -p empty/inner locked; echo a > locked/file; chmod 555 locked; echo s > setgid; chmod 2750 setgid
  ln -s nowhere dangling; echo odd > "$(printf 'caf\\351')"; echo nl > "$(printf 'a\\nb')"; : > ./-rf
  truncate -s 3G sparse; echo end >> sparse; mkfifo pipe; head -c 9000000 /dev/urandom > large
  echo old > dated; touch -d '2001-02-03 04:05:06.123456789' dated`
const LOOK = `rm -f pipe; find . -name .git -prune -o -printf '%m %y %s %p %l\\n' | grep -v '^[0-9]* d' | LC_ALL=C sort; find . -type d -printf '%m %p\\n' | sort
  cksum large; tail -c 4 sparse; stat -c %y dated; test $(du -k sparse | cut -f1) -lt 1000`

test('awkward files survive the snapshot', () => {
  const box = new Playground(AWKWARD)
  expect(box.inside(LOOK)).toBe(box.host(LOOK))
})

test('awkward files survive a checkpoint, a restore, a rebuild from the store and an apply', () => {
  const box = new Playground(':')
  box.inside(AWKWARD)
  const made = box.inside(LOOK)
  expect(box.json('status').changes).toContainEqual({ kind: 'added', path: 'caf\ufffd', pathBase64: 'Y2Fm6Q==' })
  box.ok('restore', '0')
  expect(box.inside('ls -A')).toBe('')
  box.ok('restore', '1')
  expect(box.inside(LOOK)).toBe(made)
  box.ok('gc')
  expect(box.inside(LOOK)).toBe(made)
  box.ok('apply')
  expect(box.host(LOOK)).toBe(made)
  box.inside('chmod 755 locked; echo b > locked/file; chmod 555 locked')
  box.ok('apply')
  expect(box.host('cat locked/file; stat -c %a locked')).toBe('b\n555\n')
})

test('paths longer than PATH_MAX, and files that nobody may read, are checkpointed', () => {
  const box = new Playground(':')
  const descend = (action) =>
    `node -e "for (let n = 0; n < 25; n++) { const d = 'd'.repeat(200); fs.mkdirSync(d, { recursive: true }); process.chdir(d) }; ${action}"`
  box.inside(
    `truncate -s 5M closed; echo secret >> closed; chmod 000 closed; ${descend("fs.writeFileSync('leaf', 'deep')")}`,
  )
  box.ok('checkpoint', 'made')
  box.ok('gc')
  expect(
    box.inside(`chmod 600 closed; tail -c 7 closed; ${descend("console.log(fs.readFileSync('leaf', 'utf8'))")}`),
  ).toBe('secret\ndeep\n')
})

test('repeating undo walks back, and undoing an undo is redo', () => {
  const box = new Playground()
  for (const script of ['echo 1 > one', 'true', 'echo 2 > two', 'git branch side']) box.inside(script)
  expect([1, 2, 3].map(() => box.json('undo').step.target)).toEqual([4, 3, 1])
  expect(box.pending()).toEqual([])
  expect(box.fails(1, 'undo', '3')).toContain('pawl undo 6')
  box.ok('undo', '6')
  expect(box.pending()).toEqual(['added two'])
  expect(
    box
      .json('log')
      .filter(({ undone }) => undone)
      .map(({ step }) => step),
  ).toEqual([1, 4, 6])
})

test('an undo that conflicts with a later step names the lines and changes nothing', () => {
  const box = new Playground()
  box.inside('sed -i s/^5$/first/ numbers; rm lib/beta')
  box.inside('sed -i s/^first$/second/ numbers')
  expect(box.fails(1, 'undo', '1')).toContain('numbers (line 5)')
  expect(box.pending()).toEqual(['deleted lib/beta', 'modified numbers'])
})

test('undoing an earlier edit makes build tools build again', () => {
  const box = new Playground("echo one > in; printf 'out: in\\n\\tcp in out\\n' > Makefile")
  box.inside('echo two > in')
  box.inside('make')
  box.ok('undo', '1')
  expect(box.inside('make -s; cat out')).toBe('one\n')
})

test("restore keeps the user's own edits, and names a conflict with them", () => {
  const box = new Playground()
  box.inside('echo agent > lib/alpha')
  box.ok('checkpoint', 'early')
  box.ok('discard')
  box.host('echo user > lib/alpha; sed -i s/^29$/user/ numbers')
  box.inside('sed -i s/^2$/agent/ numbers')
  expect(box.pawl('restore', 'early').stderr).toContain('the host changed lib/alpha')
  expect(box.inside('cat lib/alpha; sed -n "2p;29p" numbers')).toBe('user\n2\nuser\n')
})

test('restoring past an apply leaves its reversal pending', () => {
  const box = new Playground()
  box.inside('echo new > added; rm lib/beta')
  box.ok('apply')
  box.host('echo mine > mine')
  box.inside('true')
  box.ok('restore', '0')
  expect(box.pending()).toEqual(['added lib/beta', 'deleted added'])
  expect(box.host('cat added')).toBe('new\n')
})

test('restore and discard take paths, and both can be undone', () => {
  const box = new Playground()
  box.inside('echo 1 | tee lib/alpha lib/beta > extra')
  box.inside('echo 2 | tee lib/alpha lib/beta > extra')
  box.ok('restore', '1', '--', 'lib/alpha')
  box.host('cd lib; pawl discard beta ../extra')
  expect(box.inside('cat lib/*; test ! -e extra')).toBe('1\nbeta\n')
  box.ok('undo')
  box.ok('undo')
  expect(box.inside('cat lib/* extra')).toBe('2\n2\n2\n')
  expect(box.fails(1, 'discard', 'typo')).toContain('typo')
})

test('a named checkpoint includes the writes of a step that still runs', async () => {
  const box = new Playground()
  const step = await box.pausedStep('echo early > file', 'echo late > file')
  box.ok('checkpoint', 'midway')
  expect(box.fails(1, 'undo', '1')).toContain('still running')
  await step.finish()
  box.ok('restore', 'midway')
  expect(box.inside('cat file')).toBe('early\n')
  expect(box.fails(1, 'checkpoint', '12')).toContain('number')
  box.ok('checkpoint', '--delete', 'midway')
  expect(box.fails(1, 'restore', 'midway')).toContain('midway')
})

test('undo and sync work while processes run, and a watcher inside sees them', async () => {
  const box = new Playground()
  box.inside('echo agent > lib/alpha')
  const source = `fs.watch('lib', (_, name) => name === 'alpha' && console.log('saw', fs.readFileSync('lib/alpha', 'utf8').trim()))
    const log = fs.openSync('server.log', 'a'); console.log('watching')
    process.stdin.on('data', () => { fs.writeSync(log, 'still here'); process.exit() })`
  const watcher = box.start(box.bin, ['run', 'node', '-e', source])
  await watcher.until('watching')
  box.ok('undo', '1')
  await watcher.until('saw alpha')
  box.host('echo user > lib/alpha')
  box.ok('sync')
  await watcher.until('saw user')
  watcher.child.stdin.write('\n')
  await watcher.ended
  expect(describe(box.json('show', '2').changes)).toEqual(['added server.log'])
  expect(box.inside('cat server.log')).toBe('still here')
})

test('diff is a patch that git apply turns into the same files', () => {
  const box = new Playground()
  box.inside(`sed -i '3d;25s/$/ changed/' numbers; printf 'no newline' > lib/alpha; mv lib/beta 'lib/with space'; chmod +x .gitignore
    head -c 3000 /dev/urandom > binary; ln -s numbers link; : > empty; echo é > 'naïve "name"'; rm cache/entry; echo x > cache/new`)
  box.inside('echo outside > ~/file; rm link; echo plain > link')
  box.host('cp -a . ../copy; pawl diff > ../patch; cd ../copy; git apply ../patch')
  expect(box.host(`cd ../copy; ${FINGERPRINT}`)).toBe(box.inside(FINGERPRINT))
  expect(describe(box.json('diff', '1..2'))).toEqual(['modified link'])
  expect(describe(box.json('diff', '0', '--', 'lib'))).toEqual([
    'modified lib/alpha',
    'renamed lib/beta lib/with space',
  ])
  expect(box.ok('show', '2', '--patch')).toBe(box.ok('diff', '1..2'))
  expect(box.fails(2, 'diff', '1', 'lib')).toContain('--')
})

test('diff --tool hands both versions to git difftool', () => {
  const box = new Playground()
  box.host(`git config --global diff.tool both; git config --global difftool.both.cmd 'cat "$LOCAL" "$REMOTE"'`)
  box.inside('echo changed > lib/alpha')
  expect(box.ok('diff', '--tool')).toBe('alpha\nchanged\n')
})
