// A file that cannot be stored costs that file only, and nothing pretends that it is not there.
import { expect, test } from 'vitest'
import { withOwnMounts } from '../support/mounts.ts'
import { Playground, REPOSITORY } from '../support/playground.ts'

const SMALL_DISK = 'mkdir "$PAWL_HOME"; mount -t tmpfs -o size=24m none "$PAWL_HOME"'
const nest = (levels) =>
  `perl -e 'for (1..${levels}) { mkdir "d"; chdir "d" or die; if ($_ == 255 || $_ == ${levels}) { open F, ">f"; print F $_; close F } }'`
const LIMIT = Array(256).fill('d').join('/')

const unstored = (box) => box.json('status').unstored.map(({ path }) => path)

test('a file that is not stored outlasts gc, a stop, a sync and a new daemon, until a command deletes it', () => {
  const box = new Playground()
  box.inside('echo x > work; echo head > vast; truncate -s 2T vast')
  for (const verb of [['gc'], ['stop'], ['gc'], ['stop'], ['sync'], ['daemon', 'stop'], ['undo']]) {
    box.host('echo more >> lib/beta')
    box.ok(...verb)
    expect(unstored(box), verb.join(' ')).toEqual(['vast'])
  }
  expect(box.inside('head -c5 vast; rm vast')).toBe('head\n')
  expect(unstored(box)).toEqual([])
})

test('apply, fork, checkpoint, commit and rm all name a file that is not stored', () => {
  const box = new Playground()
  box.ok('create', 'w')
  box.inside('echo x > work; echo older > lib/alpha', '-w', 'w')
  box.inside('truncate -s 2T lib/alpha', '-w', 'w')
  for (const verb of [
    ['fork', 'f'],
    ['checkpoint', 'c'],
    ['commit', '-m', 'work'],
  ])
    expect(box.pawl(...verb, '-w', 'w').stderr, verb[0]).toContain('cannot store lib/alpha')
  expect(JSON.parse(box.pawl('apply', '--json', '-w', 'w').stdout).heldBack).toMatchObject([{ path: 'lib/alpha' }])
  expect(box.host('cat work lib/alpha')).toBe('x\nalpha\n')
  expect(box.pawl('apply', '-w', 'w', '--force', 'lib/alpha').stderr).toMatch(
    /held back:\s+lib\/alpha: it cannot be stored/,
  )
  expect(box.fails(1, 'rm', 'w')).toContain('the only copy of lib/alpha')
  expect(box.pawl('rm', 'w', '--force').stderr).toContain('dropped for good')
})

test('export names a file that is not stored', () => {
  const box = new Playground()
  box.inside('truncate -s 2T vast')
  expect(box.pawl('export', `${box.root}/w.pawl`).stderr).toMatch(/left behind: .*vast \(larger than/)
})

test('neither undo nor a host edit replaces a file that is not stored, and discard brings back the stored one', () => {
  const box = new Playground()
  box.inside('echo mine > lib/alpha')
  box.inside('truncate -s 2T lib/alpha lib/beta')
  expect(box.fails(1, 'undo', '1')).toMatch(/would replace[\s\S]*`pawl discard lib\/alpha`/)
  box.host('echo host > lib/beta; echo host > numbers')
  expect(box.inside('head -c4 lib/beta; cat numbers')).toBe('betahost\n')
  box.ok('discard', 'lib/beta')
  expect(unstored(box)).toEqual(['lib/alpha'])
  expect(box.inside('cat lib/beta')).toBe('host\n')
  expect(box.pawl('stop', '--force').stderr).toContain('dropped for good')
  expect(box.inside('cat lib/alpha')).toBe('mine\n')
})

test('on a full disk the files that fit are stored, and the others once there is room', () => {
  const box = new Playground()
  const { stdout, stderr } = withOwnMounts(
    box,
    SMALL_DISK,
    `pawl run -q true; head -c 12000000 /dev/zero > "$PAWL_HOME/filler"
    pawl run sh -c 'echo safe > small; head -c 7000000 /dev/urandom > big'; pawl diff --json | grep -c '"big"' || :
    pawl apply small; cat small
    rm "$PAWL_HOME/filler"; pawl fork f >&2; pawl run -q -w f sh -c 'wc -c < big'; pawl fsck >&2`,
  )
  expect(stderr).toContain('cannot store big (the disk is full)')
  expect(stdout).toMatch(/^0\n[\s\S]*safe\n7000000\n$/)
})

test.each(['pawl discard endless', 'pawl run rm endless'])('`%s` frees a disk that a step has filled', (remedy) => {
  const box = new Playground()
  const { stdout, stderr } = withOwnMounts(
    box,
    SMALL_DISK,
    `for round in 1 2; do
      pawl run sh -c "echo safe > work$round; cat /dev/urandom > endless" || echo "status $?"
      for verb in status log ls gc; do pawl $verb > /dev/null; done
      ${remedy} >&2
    done
    pawl stop --force >&2; pawl run -q sh -c 'cat work1 work2; test ! -e endless'; pawl fsck >&2`,
  )
  expect(stderr).toContain('cannot store endless (the disk is full)')
  expect(stdout).toBe('status 1\nstatus 1\nsafe\nsafe\n')
})

test('a small change to a large file is stored on a disk that has no room for a second copy', () => {
  const box = new Playground()
  const { stdout, stderr } = withOwnMounts(
    box,
    SMALL_DISK,
    `pawl run -q sh -c 'head -c 9000000 /dev/urandom > big'
    pawl run sh -c 'printf changed | dd of=big conv=notrunc status=none'; pawl apply >&2; head -c7 big`,
  )
  expect(stderr).not.toContain('cannot store')
  expect(stdout).toBe('changed')
})

test.each([1200, 2100])('of %i nested directories, 256 levels are stored and the rest is named', (levels) => {
  const box = new Playground()
  const { status, stderr } = box.pawl('run', 'sh', '-ec', `echo x > work; ${nest(levels)}; cd ~; ${nest(levels)}`)
  expect(status, stderr).toBe(0)
  expect(stderr).toContain('nested more than 256 levels deep')
  expect(unstored(box)).toHaveLength(2)
  expect(unstored(box)).toContain(LIMIT)
  for (const verb of ['gc', 'fsck', 'ls', 'diff', 'report']) box.ok(verb)
  box.ok('fork', 'f')
  box.ok('discard', LIMIT)
  expect(unstored(box)).toHaveLength(1)
  box.ok('apply')
  expect(box.host('cat work; find d -type f -exec cat {} +; find d -type d | wc -l')).toBe('x\n255255\n')
  box.ok('undo')
  box.ok('rm', 'default', '--force', '--forget')
  box.ok('gc')
})

test('nested directories on the host are named, and apply never deletes what it has not seen of them', () => {
  const box = new Playground(`${REPOSITORY}; ${nest(1200)}; cd ~; ${nest(1200)}`).showing('~/d')
  const { status, stderr } = box.pawl('run', 'sh', '-ec', 'echo x > work; find d -type f -exec cat {} +')
  expect(status, stderr).toBe(0)
  expect(stderr).toContain('nested more than 256 levels deep')
  box.inside('rm -r d ~/d')
  for (const verb of ['status', 'gc', 'fsck', 'sync']) box.ok(verb)
  box.fails(1, 'apply', 'd')
  box.fails(1, 'apply', `${box.home}/d`)
  box.ok('apply', 'work')
  expect(box.host('find d ~/d -type f | wc -l')).toBe('4\n')
})

const MANY_FILES = 'mkdir m; head -c 100M /dev/urandom | split -a5 -b 4096 - m/'
const MANY_DIRECTORIES = `perl -e 'mkdir "m"; for (1..9000) { mkdir "m/$_"; mkdir "m/$_/d$_"; open F, ">m/$_/d$_/f"; print F $_ x 1500; close F or exit 1 }'`

test.each([
  ['files', MANY_FILES, 'pawl discard m'],
  ['directories', MANY_DIRECTORIES, 'pawl run -- rm -rf m'],
])('a disk that many small %s have filled blocks no verb', (_, fill, remedy) => {
  const box = new Playground()
  box.env.FILL = `echo k > k; ${fill}`
  const { stdout, stderr } = withOwnMounts(
    box,
    SMALL_DISK.replace('24m', '64m'),
    `pawl run -- sh -c "$FILL" || echo "status $?"
    pawl status >&2; pawl apply k >&2; cat k; pawl stop >&2
    ${remedy} >&2; pawl run -q -- sh -c 'cat k; test ! -e m'; pawl fsck >&2`,
  )
  expect(stderr).toMatch(/cannot store m.* \(the disk is full\)/)
  expect(stderr).not.toContain('too full for a checkpoint')
  expect(stdout).toBe('status 1\nk\nk\n')
})

test('a disk that fills right after a large checkpoint still has room for later steps', () => {
  const box = new Playground()
  const { stdout } = withOwnMounts(
    box,
    SMALL_DISK.replace('24m', '48m'),
    `pawl run -q sh -c 'mkdir m; seq 4000 | split -a4 -l1 - m/'
    pawl run sh -c 'echo k > k; cat /dev/urandom > junk' || echo "status $?"
    for n in 1 2 3; do pawl run -q cat k; done; pawl apply k >&2; cat k`,
  )
  expect(stdout).toBe('status 1\nk\nk\nk\nk\n')
})

test.each([
  ['pawl discard big', 'what was not stored of big', 'k\n'],
  ['pawl stop --force', 'whatever was written since the last checkpoint', ''],
])('`%s` works on a disk with no room for any checkpoint, and says what it dropped', (remedy, said, kept) => {
  const box = new Playground()
  const { stdout, stderr } = withOwnMounts(
    box,
    SMALL_DISK,
    // A collection empties SQLite's log, in which a commit could otherwise find room.
    `pawl run -q true; pawl gc >&2; rm "$PAWL_HOME/run/reserve"
    pawl run sh -c 'echo k > k; cat /dev/urandom > big' || echo "status $?"
    ${remedy} >&2; pawl run -q sh -c 'cat k; test ! -e big'`,
  )
  expect(stderr).toMatch(new RegExp(`dropped for good.*${said}`))
  expect(stdout).toBe(`status 125\n${kept}`)
})

test('a SQLite database whose main file cannot be stored keeps the log that was deleted', () => {
  const box = new Playground()
  box.inside(`sqlite3 app.db 'pragma journal_mode=wal; create table t(n)'
    sqlite3 app.db '.dbconfig no_ckpt_on_close on' 'insert into t values(42)'`)
  box.ok('apply')
  box.inside(`sqlite3 app.db 'insert into t values(43)'; truncate -s 2T app.db; echo x > work`)
  expect(unstored(box)).toEqual(['app.db', 'app.db-wal', 'app.db-shm'])
  box.ok('apply')
  box.ok('fork', 'f')
  const rows = `sqlite3 app.db 'select n from t'`
  expect(box.inside(rows, '-w', 'f')).toBe('42\n')
  expect(box.host(`cat work; ${rows}`)).toBe('x\n42\n')
})

test("a server's data directory is stored whole or not at all", () => {
  const box = new Playground()
  const make = (at) =>
    `mkdir -p ${at}/global ${at}/base; cd ${at}; for f in PG_VERSION global/pg_control base/1 base/2; do echo old > $f; done; cd ..`
  box.inside(make('pg'))
  box.inside(`echo new > pg/global/pg_control; rm pg/base/1; echo new > pg/base/3; ${make('fresh')}
    truncate -s 2T pg/base/2 fresh/base/2; echo x > work`)
  box.ok('fork', 'f')
  expect(box.inside('cat work pg/global/* pg/base/*; test ! -e fresh', '-w', 'f')).toBe('x\nold\nold\nold\n')
  box.inside('truncate -s 4 pg/base/2 fresh/base/2')
  expect(unstored(box)).toEqual([])
  box.ok('apply')
  expect(box.host('ls pg/base; cat pg/global/* fresh/PG_VERSION')).toBe('2\n3\nnew\nold\n')
})

test.each([
  ['one step', ['mv numbers new; truncate -s 2T new']],
  ['two steps', ['mv numbers new', 'truncate -s 2T new']],
])('apply holds back a file that was moved in %s to one that cannot be stored, until it is named', (_, steps) => {
  const box = new Playground()
  for (const step of [...steps, 'rm lib/alpha']) box.inside(step)
  box.ok('stop')
  const { heldBack } = JSON.parse(box.pawl('apply', '--json').stdout)
  expect(heldBack.map(({ path }) => path)).toEqual(['new', 'numbers'])
  expect(box.host('wc -l < numbers; ls lib')).toBe('30\nbeta\n')
  box.ok('apply', 'numbers')
  box.host('test ! -e numbers')
})

test('many files that are not stored are all counted, and the hint drops them all', () => {
  const box = new Playground()
  const fill = 'mkdir -p m; cd m; truncate -s 2T $(seq 50)'
  expect(box.pawl('run', 'sh', '-ec', fill).stderr).toContain('drop them with `pawl discard m`')
  box.ok('discard', 'm')
  expect(unstored(box)).toEqual([])
  expect(box.pawl('run', 'sh', '-ec', `${fill}; echo x > work`).stderr).toContain('all with `pawl stop --force`')
  expect(box.pawl('stop').stderr).toContain('and 45 more')
  expect(box.pawl('stop', '--force').stderr).toMatch(/dropped for good.*and 45 more/)
  expect(box.inside('ls m')).toBe('work\n')
})

test('a path of more than 4096 bytes can be applied, changed, deleted and brought back', () => {
  const box = new Playground()
  const deep = (action) => `perl -e 'for (1..40) { mkdir "n" x 200; chdir "n" x 200 or die } ${action}'`
  const write = (name, text) => deep(`open F, ">${name}"; print F "${text}"`)
  const contents = () => box.host('find . -name .git -prune -o -name "deep*" -execdir cat {} +')
  box.inside(write('deep', 'one'))
  box.ok('apply')
  box.ok('undo')
  expect(contents()).toBe('')
  box.ok('apply')
  box.inside(`${write('deep', 'two')}; ${write('deeper', 'two')}`)
  box.ok('apply')
  expect(contents()).toBe('twotwo')
  box.inside('rm -r nnn*')
  box.ok('apply')
  expect(contents()).toBe('')
  box.ok('undo')
  expect(contents()).toBe('twotwo')
})

test('a directory that was moved with a file that is not stored stays whole on the host', () => {
  const box = new Playground(`${REPOSITORY}; git init -q lib; mkdir lib/empty; ln -s alpha lib/link`)
  const before = box.host('find lib | sort')
  box.inside('mv lib moved; truncate -s 2T moved/alpha')
  box.ok('apply')
  expect(box.host('find lib | sort')).toBe(before)
})
