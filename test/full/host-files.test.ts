// What apply and its undo owe to the programs and the people that use the host's files.
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { CHECKOUT, isRoot, Playground, REPOSITORY } from '../support/playground.ts'

/** Runs Python on the host until the test ends it. */
async function hostProgram(box, code) {
  const program = box.start('python3', [
    '-c',
    `import ctypes, mmap, os, sqlite3, sys\n${code}\nprint('ready', flush=True)\nsys.stdin.read()`,
  ])
  await program.until('ready')
  const end = () => program.child.stdin.end() && program.ended
  return { pid: program.child.pid, end }
}

const heldBack = (applied) => applied.heldBack.map(({ path }) => path).sort()

test.each([
  ['open', "file = open('numbers', 'a')"],
  [
    'mapped',
    `fd = os.open('numbers', os.O_RDWR); c = ctypes.c_long
ctypes.CDLL(None).mmap(c(0), c(10), mmap.PROT_WRITE, mmap.MAP_SHARED, fd, c(0)); os.close(fd)`,
  ],
  ['open by another name', "os.link('numbers', '../other'); file = open('../other', 'a')"],
])('apply holds back a file that is %s for writing, also with --force', async (_, code) => {
  const box = new Playground()
  box.inside('echo new | tee numbers lib/alpha lib/beta')
  const writer = await hostProgram(box, `${code}\nreading = open('lib/beta')`)
  const reason = `python3 (pid ${writer.pid}) has it open for writing; stop it, and apply again`
  expect(box.json('apply', '--force').heldBack).toMatchObject([{ path: 'numbers', reason }])
  expect(box.host('head -qn1 numbers lib/alpha lib/beta')).toBe('1\nnew\nnew\n')
  expect(box.pending()).toEqual(['modified numbers'])
  await writer.end()
  box.ok('apply')
  expect(box.host('cat numbers')).toBe('new\n')
})

test('a writer is found although its entries in /proc cannot be read', async () => {
  const box = new Playground()
  box.inside('echo new > numbers')
  // A descriptor that is on its way through a socket is in no process's list, not even for root.
  await hostProgram(
    box,
    `import socket; a, b = socket.socketpair(); fd = os.open('numbers', os.O_WRONLY)
socket.send_fds(a, [b'x'], [fd]); os.close(fd)`,
  )
  expect(box.json('apply').heldBack).toMatchObject([
    { path: 'numbers', reason: expect.stringContaining('may not inspect') },
  ])
})

test('both ends of a rename and all files of a database are held back together', async () => {
  const box = new Playground(`${REPOSITORY}; sqlite3 app.db 'pragma journal_mode=wal; create table t(x)'; seq 50 > log`)
  box.inside(`mkdir old; mv numbers old; mv log log.1; echo end >> log.1; rm -r lib
    python3 -c "import os, sqlite3; c = sqlite3.connect('app.db'); c.execute('insert into t values(1)'); c.commit(); os._exit(0)"`)
  await hostProgram(
    box,
    `files = [open(name, 'a') for name in ['numbers', 'log', 'lib/beta']]
db = sqlite3.connect('app.db'); db.execute('select * from t')`,
  )
  expect(heldBack(box.json('apply'))).toEqual(
    expect.arrayContaining(['app.db-wal', 'lib/beta', 'log', 'log.1', 'numbers', 'old/numbers']),
  )
  expect(box.host('ls . lib; sqlite3 app.db "select count(*) from t"')).toBe(
    '.:\napp.db\napp.db-shm\napp.db-wal\ncache\nlib\nlog\nnumbers\n\nlib:\nbeta\n0\n',
  )
})

test.each([
  ['holds its lock file', 'store', "lock = open('store/LOCK', 'w')"],
  ['works in it', 'cache', "os.chdir('cache'); log = open('log', 'w')"],
  [
    'names itself as PostgreSQL does',
    'store',
    "os.chdir('store'); open('postmaster.pid', 'w').write(str(os.getpid()))",
  ],
])('a data directory is held back whole while a server %s', async (_, data, code) => {
  const box = new Playground(`${REPOSITORY}; mkdir -p ${data}/base; echo old > ${data}/base/1`)
  box.inside(`echo new | tee ${data}/base/1 ${data}/base/2 lib/alpha`)
  const server = await hostProgram(box, code)
  await hostProgram(box, "os.chdir('lib'); log = open('dev.log', 'w')")
  expect(heldBack(box.json('apply'))).toEqual([data])
  expect(box.host(`cat ${data}/base/* lib/alpha`)).toBe('old\nnew\n')
  await server.end()
  expect(heldBack(box.json('apply'))).toEqual([])
})

test('the data directory of a real PostgreSQL is held back whole', () => {
  // PostgreSQL refuses to run as root.
  const asOwner = `PATH=$(echo /usr/lib/postgresql/*/bin | cut -d' ' -f1):$PATH ${isRoot ? 'setpriv --reuid 65534 --regid 65534 --clear-groups' : 'env'}`
  const box = new Playground(`${REPOSITORY}; chmod a+x ../..; mkdir -m 700 pg; ${isRoot ? 'chown 65534 pg' : ':'}
    ${asOwner} initdb --no-sync --wal-segsize=1 pg`)
  box.ok('create', 'w')
  box.inside('rm pg/base/1/1259; echo new | tee pg/base/1/99999 lib/alpha', '-w', 'w')
  box.host(`${asOwner} pg_ctl -D pg -l pg/log -w -o "-h '' -k $PWD/pg" start`)
  try {
    const reason = expect.stringContaining(`postgres (pid ${box.host('head -1 pg/postmaster.pid').trim()})`)
    expect(box.json('apply', '-w', 'w').heldBack).toMatchObject([{ path: 'pg', reason }])
    expect(box.host('cat lib/alpha; test -e pg/base/1/1259; test ! -e pg/base/1/99999')).toBe('new\n')
  } finally {
    box.host(`${asOwner} pg_ctl -D pg -w -m immediate stop`)
  }
})

test('undo refuses to replace a file that is open for writing', async () => {
  const box = new Playground()
  box.inside('echo new | tee added lib/alpha')
  box.ok('apply')
  const writer = await hostProgram(box, "file = open('added', 'a')")
  expect(box.fails(1, 'undo')).toContain(`added: python3 (pid ${writer.pid}) has it open for writing`)
  expect(box.host('cat added lib/alpha')).toBe('new\nnew\n')
  await writer.end()
  box.ok('undo')
})

/** Starts a daemon that runs a script on the host just before or after the journal's Nth rename. */
async function meddlingDaemon(box, plan) {
  box.ok('daemon', 'stop')
  const preload = join(CHECKOUT, 'test/support/meddle.cjs')
  const args = ['node', '--require', preload, join(CHECKOUT, 'dist/daemon.cjs'), box.env.PAWL_HOME]
  await box.start('env', [`MEDDLE=${JSON.stringify(plan)}`, ...args]).until('"ready"')
}

function twoEdits() {
  const box = new Playground('mkdir gone; echo old | tee a b gone/file')
  box.inside('echo new | tee a b; rm -r gone')
  return box
}

const ALL = 'grep -r "" . | sed "s/kept-by-[^:/]*/kept/" | LC_ALL=C sort -st: -k1,1'

test('a rollback passes on the lines that were appended to a new version', async () => {
  const box = twoEdits()
  await meddlingDaemon(box, { 2: 'echo line >> gone/file; echo first >> a' })
  expect(box.fails(1, 'apply')).toContain('Nothing was changed')
  expect(box.host(ALL)).toBe('./a:old\n./a:first\n./b:old\n./gone/file:old\n./gone/file:line\n')
})

test('a rollback that cannot put a file back keeps both versions, and says so', async () => {
  const box = twoEdits()
  await meddlingDaemon(box, { 2: 'echo line >> gone/file; echo mine > a' })
  const error = box.fails(1, 'apply')
  expect(error).toMatch(/app\/a could not be rolled back.* kept as \S+a\.kept-by-pawl/)
  expect(error).not.toContain('Nothing was changed')
  expect(box.host(ALL)).toBe('./a:mine\n./a.kept:old\n./b:old\n./gone/file:old\n./gone/file:line\n')
})

test('a write that reaches a displaced file after the exchange is not lost', async () => {
  const box = twoEdits()
  await meddlingDaemon(box, { 2: 'echo late >> $(echo .pawl-*-0)', 3: 'echo other > $(echo .pawl-*-1)' })
  expect(box.pawl('apply')).toMatchObject({ status: 0, stderr: expect.stringMatching(/kept as \S+b\.kept-by-pawl/) })
  expect(box.host(ALL)).toBe('./a:new\n./a:late\n./b:new\n./b.kept:other\n')
})

test('recovery after a crash keeps what was written since, and says so', async () => {
  const box = twoEdits()
  await meddlingDaemon(box, { 3: 'kill -KILL $PPID' })
  expect(box.pawl('apply').status).not.toBe(0)
  box.host('echo line >> a; echo mine > draft; mv draft b; mkdir gone')
  expect(box.pawl('status').stderr).toMatch(/kept as \S+b\.kept-by-pawl/)
  expect(box.host(ALL)).toBe('./a:old\n./a:line\n./b:mine\n./b.kept:old\n./gone.kept/file:old\n')
})

test('no line is lost to applies and undos while a program keeps appending', async () => {
  const box = new Playground()
  box.inside('sed -i 1s/.*/edited/ numbers')
  const script =
    'i=0; until [ -e ../stop ]; do i=$((i + 1)); echo "line $i" >> numbers; sleep 0.0$((i % 4)); done; echo $i'
  const appender = box.start('sh', ['-c', script])
  for (let round = 0; round < 8; round++) box.pawl(box.host('head -1 numbers') === '1\n' ? 'apply' : 'undo')
  box.host('touch ../stop')
  const total = Number((await appender.ended).stdout)
  expect(box.host('sed -n "s/^line //p" numbers | sort -n')).toBe(box.host(`seq ${total}`))
})

/** A group other than the primary one, where the user has one. */
const GROUP = isRoot ? 4242 : (process.getgroups().find((gid) => gid !== process.getgid()) ?? process.getgid())
const restrict = (paths) =>
  `chgrp ${GROUP} ${paths}; setfacl -m u:nobody:rwX,g::-,o::- ${paths}; setfattr -n user.tag -v kept ${paths}`
const access = (box, paths) =>
  box.host(`for path in ${paths}; do getfacl -n $path | sed 1d; getfattr -d $path | sed 1d; done`)

test('an ACL, attributes and the group outlast an edit, a rename and an undone deletion', () => {
  const box =
    new Playground(`${REPOSITORY}; mkdir gone; echo 1 > gone/file; echo 2 > source; echo 3 > target; seq 40 > long
    ${restrict('numbers lib lib/alpha gone gone/file source long')}; setfacl -dm u:daemon:r gone`)
  const paths = 'numbers lib lib/alpha lib/beta gone gone/file source target long'
  const [before, moving] = [access(box, paths), access(box, 'numbers lib lib/alpha lib/beta source long')]
  box.inside(
    'sed -i 1d numbers; mv lib moved; echo other > moved/alpha; rm -r gone; mv source target; mv long l; echo 41 >> l',
  )
  box.ok('apply')
  expect(access(box, 'numbers moved moved/alpha moved/beta target l')).toBe(moving)
  box.ok('gc')
  box.ok('undo')
  expect(access(box, paths)).toBe(before)
})

test('a default ACL reaches new files only, and keeps them from others', () => {
  const box = new Playground(`${REPOSITORY}; setfacl -dm u:nobody:rw,o::- lib`)
  const before = access(box, 'lib/alpha lib/beta')
  box.inside('echo 1 > lib/alpha; rm lib/beta; mkdir lib/inner; echo 2 > lib/inner/new')
  box.ok('apply')
  expect(box.host('stat -c %a lib/inner lib/inner/new; getfacl -cE lib/inner/new | grep nobody')).toBe(
    '750\n640\nuser:nobody:rw-\n',
  )
  box.ok('undo')
  expect(access(box, 'lib/alpha lib/beta')).toBe(before)
})
