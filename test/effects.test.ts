import { expect, test } from 'vitest'
import { describe, isRoot, Playground } from './support/playground.ts'

const inProject = (step) =>
  step.effects
    .filter(({ path }) => !path.startsWith('/'))
    .map(({ op, path, exe, outcome }) => `${exe.split('/').at(-1)} ${op} ${path} ${outcome}`)

test('each kind of access is recorded with the program that made it', () => {
  const box = new Playground(`mkdir lib; echo a > lib/a; ln -s lib alias; printf '#!/bin/sh\\n' > tool; chmod +x tool`)
  box.inside(
    'cat alias/a; ls lib; cat nothing || :; echo b | tee -a lib/a; mkdir new; chmod 700 new; mv lib/a new/a; rm new/a; ./tool',
  )
  const step = box.json('show')
  expect(inProject(step)).toEqual(
    expect.arrayContaining([
      ...[
        'cat read lib/a ok',
        'ls list lib ok',
        'cat read nothing missing',
        'tee write lib/a ok',
        'mkdir create new ok',
      ],
      ...['chmod attr new ok', 'mv rename lib/a ok', 'rm delete new/a ok', expect.stringMatching(/sh exec tool ok$/)],
    ]),
  )
  expect(step).toMatchObject({
    kind: 'run',
    actor: box.host('id -un').trim(),
    trigger: 'cli',
    exitCode: 0,
    cwd: box.project,
  })
  const pids = ['/tee', '/rm'].map((name) => step.effects.find(({ exe }) => exe.endsWith(name)).pid)
  expect(new Set(pids).size).toBe(2)
})

test('a read is recorded where it led at that moment, however the process or its directories have just moved', () => {
  const box = new Playground()
  box.inside('mkdir one two; touch one/a one/b one/c two/a two/b two/c one/locked; ln -s ../two/c one/link')
  const program = `sub look { open my $file, '<', shift }
    opendir my $two, 'two'; chdir 'one'; look 'a'; chdir $two; look 'a'; chdir '../one';
    rename '../one', '../three'; look 'b'; look 'link'; chmod 0, 'locked'; look 'locked';
    look '../three/a'; rename '../three', '../four'; look '../three/c'; symlink 'two', '../three'; look '../three/b'`
  box.ok('run', '--', 'perl', '-e', program)
  expect(inProject(box.json('show')).filter((line) => line.startsWith('perl read') && !/ two /.test(line))).toEqual(
    [
      ...['one/a ok', 'two/a ok', 'three/b ok', 'two/c ok', `three/locked ${isRoot ? 'ok' : 'failed'}`],
      ...['three/a ok', 'three/c missing', 'two/b ok'],
    ].map((read) => `perl read ${read}`),
  )
})

test('a read is recorded where it led, also when another process was reading while the directory moved', () => {
  const box = new Playground()
  box.inside('mkdir d0; cd d0; touch noise $(seq 200)')
  // The second process reads without a break, and reads the numbered file after each rename.
  const program = `sub look { open my $file, '<', shift }
    use Fcntl; pipe my $renamed, my $tell; pipe my $read, my $answer; chdir 'd0';
    unless (fork) {
      fcntl $renamed, F_SETFL, O_NONBLOCK;
      for (1..200) { look 'noise' until sysread $renamed, my $byte, 1; look $_; syswrite $answer, '.' }
      exit;
    }
    for (1..200) { rename '../d' . ($_ - 1), "../d$_"; syswrite $tell, '.'; sysread $read, my $byte, 1 }`
  box.ok('run', '--', 'perl', '-e', program)
  expect(inProject(box.json('show')).filter((line) => /^perl read .*\/\d+ /.test(line))).toEqual(
    Array.from({ length: 200 }, (_, index) => `perl read d${index + 1}/${index + 1} ok`),
  )
})

test('with record: writes, a read by openat2 is judged in the directory that its process is in now', () => {
  const box = new Playground(
    "mkdir open; echo fine > open/key; echo no > key; printf 'record: writes\\nfiles: { ./key: deny }' > pawl.yaml",
  )
  const program = `sub look { my ($name, $how) = (shift, pack 'Q3', 0, 0, 0); print syscall(437, -100, $name, $how, 24) < 0 ? 'refused ' : 'read ' }
    look 'key'; chdir 'open'; look 'key'`
  expect(box.ok('run', '--', 'perl', '-e', program)).toBe('refused read ')
})

test('concurrent steps get their own changes and effects, and are undone apart', async () => {
  const box = new Playground()
  const first = await box.pausedStep('cat lib/alpha; mkdir -p out; echo 1 > out/first', 'echo 1 > late')
  const second = await box.pausedStep('cat lib/beta; echo 2 > out/second', 'rm numbers')
  await Promise.all([first.finish(), second.finish()])
  const [one, two] = [box.json('show', '1'), box.json('show', '2')]
  expect(describe(one.changes)).toEqual(['added late', 'added out/first'])
  expect(describe(two.changes)).toEqual(['added out/second', 'deleted numbers'])
  expect(inProject(one).filter((line) => line.startsWith('cat'))).toEqual(['cat read lib/alpha ok'])
  expect(inProject(two).filter((line) => line.startsWith('cat'))).toEqual(['cat read lib/beta ok'])
  box.ok('undo', '1')
  expect(box.pending()).toEqual(['added out/second', 'deleted numbers'])
})

test('a file that two steps wrote at once is marked shared, and undo will not split it', async () => {
  const box = new Playground()
  const first = await box.pausedStep('exec 3>> journal', 'echo first >&3')
  box.inside('echo second >> journal')
  await first.finish()
  expect(box.json('show', '2').changes).toEqual([{ path: 'journal', kind: 'modified', shared: true }])
  expect(box.fails(1, 'undo', '2')).toContain('journal')
})

test('a checkpoint has writes through a shared mapping and through a hard link', async () => {
  const box = new Playground()
  const mapper = `import mmap, sys
with open('numbers', 'r+b') as file: m = mmap.mmap(file.fileno(), 0)
for text in (b'A', b'B'):
    m[0:1] = text; print('wrote', text.decode(), flush=True); sys.stdin.readline()`
  const run = box.start(box.bin, ['run', '/usr/bin/python3', '-c', mapper])
  for (const letter of ['A', 'B']) {
    await run.until(`wrote ${letter}`)
    expect(box.ok('diff')).toContain(`\n+${letter}\n`)
    run.child.stdin.write('\n')
  }
  await run.ended
  box.inside('echo one > a; ln a b')
  box.inside('echo two >> b')
  expect(describe(box.json('show').changes)).toEqual(['modified a', 'modified b'])
})

test('a process cannot take another tag, and is still traced in a namespace of its own', () => {
  const box = new Playground()
  expect(box.pawl('run', 'prlimit', '--locks=99:', 'true').status).not.toBe(0)
  box.inside(
    `mkdir /dev/shm/view; unshare -Urm sh -c 'mount -n --bind lib /dev/shm/view; echo hidden > /dev/shm/view/alpha'`,
  )
  expect(describe(box.json('show').changes)).toEqual(['modified lib/alpha'])
})

test.skipIf(isRoot)('unprivileged, a sandbox inside fails only at what its own mounts refuse', () => {
  const box = new Playground()
  box.inside(`unshare -Urm sh -ec 'mount -n -t tmpfs none /usr/share; cd /usr/share
    mkdir doc2; echo x > file; mv file moved; chmod 700 .
    mount -n -t tmpfs none /etc; echo x > /etc/passwd; ! mkdir /usr/refused'`)
  const refused = box.json('show').effects.filter(({ outcome }) => outcome === 'denied' || outcome === 'failed')
  expect(refused.map(({ op, path }) => `${op} ${path}`)).toEqual(['create /usr/refused'])
})

test('opening a file for writing, or touching it, is no change', () => {
  const box = new Playground()
  box.inside(': >> numbers; touch lib/alpha; git status')
  expect(box.json('show')).toMatchObject({ changes: [], git: [] })
  expect(box.fails(1, 'undo')).toContain('nothing to undo')
})

test('log finds the steps that read or changed a path, and --follow prints them as they end', async () => {
  const box = new Playground()
  for (const script of ['cat lib/alpha', 'echo x > other', 'rm lib/beta']) box.inside(script)
  expect(box.json('log', '--', 'lib').map(({ step }) => step)).toEqual([1, 3])
  expect(JSON.parse(box.host('cd lib; pawl log --json -- beta')).map(({ step }) => step)).toEqual([3])
  expect(box.json('log', '--session', 'none')).toEqual([])
  const follower = box.start(box.bin, ['log', '--follow', '--json'])
  await follower.until('"step":3')
  box.inside('echo later')
  await follower.until('"step":4')
})

test('record: writes keeps the writes and drops the reads', () => {
  const box = new Playground("echo a > a; echo 'record: writes' > pawl.yaml")
  box.inside('cp a b')
  expect(inProject(box.json('show'))).toEqual(['cp create b ok'])
  box.host('rm pawl.yaml')
  box.inside('cat a')
  expect(inProject(box.json('show'))).toEqual(['cat read a ok'])
})

test.skipIf(isRoot)('unprivileged, what the user could not do outside either fails, and is no denial', () => {
  const box = new Playground()
  const script = 'touch /usr/pawl-test-file; mkdir /_tmp_probe; cat /etc/shadow; chmod 777 /usr; rm -f /etc/passwd'
  expect(box.exec('sh', ['-c', 'test -w /usr || test -w / || test -w /etc || test -r /etc/shadow']).status).toBe(1)
  const { status, stderr } = box.pawl('run', 'sh', '-c', script)
  expect(status).toBe(1)
  expect(stderr).not.toMatch(/^ +denied/m)
  const { effects } = box.json('show')
  expect(effects.filter(({ outcome }) => outcome === 'denied')).toEqual([])
  expect(effects.filter(({ outcome }) => outcome === 'failed').map(({ op, path }) => `${op} ${path}`)).toEqual([
    ...['create /usr/pawl-test-file', 'create /_tmp_probe', 'read /etc/shadow', 'attr /usr', 'delete /etc/passwd'],
  ])
})

test('a write is recorded as ok exactly if the kernel told the program so', () => {
  const box = new Playground(`for d in full full2 full3 full4 into; do mkdir $d; touch $d/x; done; mkdir empty dir dir2
    touch file file2 file3 far far2 mine mine2 tagged untagged a b plain; touch twin; echo 1 > locked`)
  const program = `import ctypes, os
def attempt(op, path, call, *args):
    try: call(*args); print(op, path, 'ok')
    except OSError: print(op, path, 'failed')
def exchange(a, b):
    if ctypes.CDLL(None).renameat2(-100, a, -100, b, 2): raise OSError()
attempt('delete', 'full', os.rmdir, 'full')
attempt('delete', 'dir', os.unlink, 'dir')
attempt('delete', 'file', os.rmdir, 'file')
attempt('delete', 'empty', os.rmdir, 'empty')
attempt('rename', 'full2', os.rename, 'full2', 'into')
attempt('rename', 'full3', os.rename, 'full3', 'full3/below')
attempt('rename', 'full4', os.rename, 'full4', 'moved')
attempt('rename', 'file2', os.rename, 'file2', 'dir2')
attempt('rename', 'far', os.rename, 'far', '/dev/shm/far')
attempt('rename', 'a', exchange, b'a', b'b')
attempt('rename', 'file3', exchange, b'file3', b'nothing')
attempt('create', 'twin2', os.link, 'twin', 'twin2')
attempt('rename', 'twin', os.rename, 'twin', 'twin2')
open('/dev/shm/other', 'w')
attempt('create', 'linked', os.link, '/dev/shm/other', 'linked')
attempt('create', 'dirlink', os.link, 'dir', 'dirlink')
attempt('create', 'plain/below', os.mkdir, 'plain/below')
attempt('create', 'n' * 300, os.mkdir, 'n' * 300)
attempt('create', 'device', os.mknod, 'device', 0o20600, os.makedev(1, 3))
attempt('write', 'dir2', os.open, 'dir2', os.O_WRONLY)
attempt('attr', 'mine', os.chown, 'mine', 1, 1)
attempt('attr', 'mine2', os.chown, 'mine2', os.getuid(), -1)
attempt('attr', 'tagged', os.setxattr, 'tagged', 'user.note', b'x')
attempt('attr', 'far2', os.setxattr, 'far2', 'trusted.note', b'x')
attempt('attr', 'untagged', os.removexattr, 'untagged', 'user.note')
attempt('attr', 'locked', os.chmod, 'locked', 0o400)
attempt('write', 'locked', os.open, 'locked', os.O_WRONLY)
# Done, and taken back.
attempt('create', 'brief', os.mkdir, 'brief')
attempt('create', 'brief/x', os.symlink, 'x', 'brief/x')
attempt('rename', 'brief', os.rename, 'brief', 'gone')
attempt('delete', 'gone', os.rmdir, 'gone')
attempt('delete', 'gone/x', os.unlink, 'gone/x')
attempt('delete', 'gone', os.rmdir, 'gone')
attempt('delete', 'b', os.unlink, 'b')
attempt('create', 'b', os.mkdir, 'b')
attempt('delete', 'into', os.rmdir, 'into')`
  const told = box.ok('run', '/usr/bin/python3', '-c', program).trimEnd().split('\n')
  expect(told.filter((line) => line.endsWith(' failed')).length).toBeGreaterThan(14)
  const recorded = inProject(box.json('show')).map((line) => line.replace(/^\S+ /, ''))
  expect(recorded.filter((line) => !/^(read|list) /.test(line))).toEqual(told)
  expect(box.ok('show')).toMatch(/failed +to delete .*full/)
})

test('what one process does and another takes back stays ok, and a move across mounts is no denial', () => {
  const box = new Playground()
  box.inside(`touch brief; rm brief; mv numbers aside; mv aside numbers; mv lib/alpha /var/tmp/; rmdir lib || :
    unshare -Urm sh -c 'mount -n -t tmpfs none lib; touch lib/beta; rm lib/beta; rmdir cache || :'`)
  const step = box.json('show')
  expect(inProject(step).filter((line) => /^\S+ (create|delete|rename) /.test(line))).toEqual([
    ...['touch create brief ok', 'rm delete brief ok', 'mv rename numbers ok', 'mv rename aside ok'],
    ...['mv rename lib/alpha failed', 'mv delete lib/alpha ok', 'rmdir delete lib failed'],
    ...['rm delete lib/beta ok', 'rmdir delete cache failed'],
  ])
  expect(step.effects.filter(({ outcome }) => outcome === 'denied')).toEqual([])
})

test('the log lists a step where it ended, which is where restore goes', async () => {
  const box = new Playground()
  const long = await box.pausedStep('touch early', 'touch late')
  box.inside('touch meanwhile')
  const listed = (...flags) =>
    box
      .ok('log', ...flags)
      .match(/step \d+/g)
      .join()
  expect(listed()).toBe('step 2,step 1')
  await long.finish()
  box.inside('touch afterwards')
  for (const flags of [[], ['--graph']]) expect(listed(...flags)).toBe('step 2,step 1,step 3')
  expect(box.json('log').map(({ step, endedAfter }) => [step, endedAfter])).toEqual([
    [1, 2],
    [2, undefined],
    [3, undefined],
  ])
  expect(box.pawl('restore', '1').stderr).toContain('step 1 ended after step 2')
  expect(box.pending()).toEqual(['added early', 'added late', 'added meanwhile'])
})
