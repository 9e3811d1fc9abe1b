import { expect, test } from 'vitest'
import { Playground } from './support/playground.ts'

test('a command gets the same arguments, directory, environment and umask as a bare one', () => {
  const box = new Playground()
  const probe = `cd lib; umask 027; odd="$(printf 'a\\377b')"
    env "ODD=$odd" 'with-dash=1' $VIA sh -c 'umask; pwd; printf "[%s]" "$@" "$ODD"; grep -E "^Sig(Ign|Blk)" /proc/self/status' sh '' '-x' '$HOME *' "$odd"`
  const run = (via) => box.host(probe, { env: { ...box.env, VIA: via }, encoding: 'latin1' })
  expect(run('pawl run -q --')).toBe(run(''))
  const env = (via) => box.host(`env 'with-dash=1' ${via} env | sort`)
  expect(env('pawl run -q')).toBe(env(''))
  expect(box.inside('ls /proc/$$/fd')).toBe('0\n1\n2\n')
})

test('exit statuses are those of a shell', () => {
  const box = new Playground(
    "echo 'echo no shebang' > bare; chmod +x bare; touch plain; printf '#!/nowhere\\n' > lost; chmod +x lost",
  )
  expect(box.pawl('run', 'sh', '-c', 'exit 42').status).toBe(42)
  expect(box.pawl('run', 'sh', '-c', 'kill -KILL $$').status).toBe(137)
  expect(box.ok('run', './bare')).toBe('no shebang\n')
  expect(box.fails(126, 'run', './plain')).toContain('permission denied')
  expect(box.fails(127, 'run', 'missing-tool')).toContain('command not found')
  expect(box.fails(127, 'run', './lost')).toContain('interpreter')
  expect(box.fails(125, 'run', '-w', 'typo', 'true')).toContain('typo')
  expect(box.fails(2, 'run', '--timeout', 'soon', 'true')).toContain('seconds')
  expect(box.fails(2, 'run')).toContain('command')
})

test('binary data passes through both ways, and stdout and stderr keep their order in one file', () => {
  const box = new Playground('head -c 20000000 /dev/urandom > ../blob')
  box.host('pawl run cat < ../blob | cmp - ../blob')
  expect(box.host("pawl run -q sh -c 'for n in 1 2 3; do echo o$n; echo e$n > /dev/stderr; done' 2>&1 | xargs")).toBe(
    'o1 e1 o2 e2 o3 e3\n',
  )
})

test('a reader that leaves ends the command with SIGPIPE', () => {
  const box = new Playground()
  expect(box.host('pawl run yes | head -1')).toBe('y\n')
  expect(box.json('show').exitCode).toBe(141)
})

test('a slow reader holds the command back', async () => {
  const box = new Playground()
  const run = box.start('sh', [
    '-c',
    "exec 3<&0; pawl run sh -c 'echo > started; head -c 50000000 /dev/zero' < /dev/null | { read go <&3; wc -c; }",
  ])
  await expect.poll(() => box.pending()).toEqual(['added started'])
  const written = () => {
    const { pid } = box.json('ps').find(({ command }) => command[0] === 'head')
    return Number(box.inside(`sed -n 's/^wchar: //p' /proc/${pid}/io`))
  }
  const readings = []
  await expect.poll(() => readings.push(written()) > 1 && readings.at(-1) === readings.at(-2)).toBe(true)
  expect(readings.at(-1)).toBeLessThan(5_000_000)
  run.child.stdin.end('\n')
  expect((await run.ended).stdout).toBe('50000000\n')
})

test('stored output is capped, keeps both ends and says that it was cut', () => {
  const box = new Playground()
  const whole = box.ok('run', 'seq', '1000000')
  const stored = box.ok('show', '--output')
  const [head, cut, tail] = stored.split(/\n\[pawl: ([\d,]+) bytes of output cut here\]\n/)
  expect(whole.startsWith(head) && whole.endsWith(tail)).toBe(true)
  expect([head.length, tail.length]).toEqual([512 * 1024, 512 * 1024])
  expect(box.json('show').output).toEqual({ bytes: whole.length, cut: Number(cut.replaceAll(',', '')) })
  expect(box.json('show').output.cut).toBe(whole.length - 1024 * 1024)
})

test('signals sent to pawl reach the command', async () => {
  const box = new Playground()
  for (const [signal, status] of [
    ['INT', 11],
    ['TERM', 12],
    ['HUP', 13],
  ]) {
    const run = box.start(box.bin, [
      'run',
      'sh',
      '-c',
      `trap 'exit ${status}' ${signal}; echo armed; while :; do sleep 1; done`,
    ])
    await run.until('armed')
    run.child.kill(`SIG${signal}`)
    expect((await run.ended).status).toBe(status)
  }
})

test('background children live on, write background steps, and end with kill', async () => {
  const box = new Playground()
  box.inside('mkfifo /dev/shm/go; (read x < /dev/shm/go; echo still talking; echo late > late; exec sleep 600) &')
  box.inside('echo > /dev/shm/go')
  await expect.poll(() => box.pending()).toEqual(['added late'])
  expect(box.json('log').filter(({ changes }) => changes.length > 0)).toContainEqual(
    expect.objectContaining({ kind: 'background', target: 1 }),
  )
  expect(box.json('show').step).toBe(2)
  await expect.poll(() => box.json('ps').map(({ step, command }) => [step, ...command])).toEqual([[1, 'sleep', '600']])
  box.ok('kill', '1')
  expect(box.json('ps')).toEqual([])
  expect(box.fails(1, 'kill', '1')).toContain('no processes')
})

test('a timeout ends descendants that left the session, and no other step', async () => {
  const box = new Playground()
  const other = await box.pausedStep(':', 'echo survived')
  const script = "trap '' TERM; (setsid env -i /bin/sleep 600 &); sleep 600"
  expect(box.pawl('run', '--timeout', '0.5', 'sh', '-c', script).status).toBe(124)
  expect(box.json('ps').map(({ step }) => step)).toEqual([1])
  expect(box.json('show')).toMatchObject({ exitCode: 124, cutOff: 'timeout' })
  expect(await other.finish()).toBe('survived\n')
})

test("a signal does not interrupt a shell's job control, which would lose a pipeline's process group", () => {
  const script = `import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0001, 0.0001)
for _ in range(20000): os.setpgid(0, 0)
signal.setitimer(signal.ITIMER_REAL, 0)
print('done')`
  expect(new Playground().ok('run', 'sh', '-c', 'python3 -c "$0"; exit', script)).toBe('done\n')
})

test('--new makes a workspace, and --rm leaves none', () => {
  const box = new Playground()
  box.inside('echo x > kept', '--new', 'task')
  expect(box.inside('rm -r lib; ls', '--rm')).toBe('cache\nnumbers\n')
  expect(box.json('ls').map(({ name, pending }) => [name, pending])).toEqual([['task', 1]])
  expect(box.fails(125, 'run', '--new', 'task', 'true')).toContain('already has')
  expect(box.host('PAWL_WORKSPACE=task pawl run cat kept; ls lib')).toBe('x\nalpha\nbeta\n')
  expect(box.supervisors()).toHaveLength(1)
})

test('--apply shows the changes at once, and one undo takes back the step and its apply', () => {
  const box = new Playground()
  box.inside('echo new > lib/alpha; echo stays > ~/note', '--apply')
  expect(box.host('cat lib/alpha; ls ~')).toBe('new\napp\n')
  box.ok('undo')
  expect(box.host('cat lib/alpha') + box.inside('cat lib/alpha')).toBe('alpha\nalpha\n')
  expect(box.pending()).toEqual([])
})

test('--rm --apply keeps the workspace when it alone has a file, and --apply lists earlier changes too', () => {
  const box = new Playground()
  box.inside('echo new > lib/alpha', '--rm', '--apply')
  expect(box.json('ls')).toEqual([])
  box.inside('mv lib/beta ~/moved', '--rm', '--apply')
  box.ok('undo', '-w', box.json('ls')[0].name)
  expect(box.host('cat lib/*')).toBe('new\nbeta\n')
  box.inside('rm numbers')
  expect(box.pawl('run', '--apply', 'true').stderr).toContain('deleted   numbers')
})

test('--apply leaves a conflict pending and keeps the status of the command', async () => {
  const box = new Playground()
  const step = await box.pausedStep('echo agent > lib/alpha', 'exit 3', '--apply')
  box.host('echo user > lib/alpha')
  step.child.stdin.end('\n')
  expect(await step.ended).toMatchObject({ status: 3, stderr: expect.stringContaining('cannot apply: lib/alpha') })
  expect(box.host('cat lib/alpha')).toBe('user\n')
  expect(box.pending()).toEqual(['modified lib/alpha'])
})

test('the summary leads with deletions, folds bulk, and escapes control characters', () => {
  const box = new Playground()
  const script = `mkdir deps; for n in $(seq 40); do : > deps/$n; done; rm lib/beta; echo x > ~/.profile; : > "$(printf 'a\\033[2Jb')"`
  const lines = box.pawl('run', 'sh', '-c', script).stderr.split('\n')
  expect(lines.slice(1, 4)).toEqual([
    '  deleted   lib/beta',
    '  outside   added ~/.profile',
    '  added     a\\x1b[2Jb, deps/ (40 files)',
  ])
  for (const verb of ['status', 'log', 'show']) expect(box.ok(verb)).not.toContain('\x1b')
})

test('a command leaves as much of a file on stdin as it does outside, and gets no descriptor of it', () => {
  const box = new Playground('seq 9 > ../list; seq 400000 > ../long')
  const script = `{ read first; $VIA true; $VIA sh -c 'read x; echo $x'; $VIA head -n 1; $ONCE head -n 1
      $VIA sh -c '$VIA head -n 1; read x; echo inner $x'; $VIA no-such-tool 2> /dev/null || :; echo rest; cat; } < ../list
    { $VIA true; $VIA sh -c 'read x; echo $x'; $VIA head -c 1500000 | cksum; $VIA cat | cksum; cat; } < ../long`
  const run = (VIA, ONCE) => box.host(script, { env: { ...box.env, VIA, ONCE } })
  expect(run('pawl run -q --', 'pawl once -q key --')).toBe(run('', ''))
  box.host(`pawl run sh -c 'echo changed > /proc/self/fd/0; chmod 0 /proc/self/fd/0' < ../list || :`)
  expect(box.host('stat -c %A ../list | cut -c2-3; xargs < ../list')).toBe('rw\n1 2 3 4 5 6 7 8 9\n')
})

test('what a command leaves in a pipe is put back, and where it cannot be, pawl says how much was dropped', () => {
  const box = new Playground()
  const loop = `seq 4 | while read n; do pawl run -q sh -c 'read next; echo $0 $next' $n; done 2>&1`
  expect(box.host(loop)).toBe('1 2\n3 4\n')
  const [, dropped, left] = /dropped ([\d,]+) bytes of stdin[\s\S]*\n(\d+)\n$/.exec(
    box.host('head -c 3000000 /dev/zero | { pawl run -q head -c 10 2>&1; wc -c; }'),
  )
  expect(10 + Number(dropped.replaceAll(',', '')) + Number(left)).toBe(3_000_000)
  expect(box.host('head -c 20000000 /dev/zero | pawl run -q wc -c 2>&1')).toBe('20000000\n')
})

test('what a child prints after its step has ended is stored, redacted and capped, and travels in an export', async () => {
  const box = new Playground(undefined, () => ({ DEPLOY_TOKEN: 'hunter2-hunter2-hunter2' }))
  box.inside(`mkfifo /dev/shm/go /dev/shm/on; printf early
    (read x < /dev/shm/go; echo "late $x"; read x < /dev/shm/on; seq 1000000 >&2) &`)
  box.inside('echo hunter2-hunter2-hunter2 > /dev/shm/go')
  const output = (...flags) => box.ok('show', '1', '--output', ...flags)
  await expect.poll(output).toMatch(/^early\n\[pawl: printed after the step ended\]\nlate .+\n$/)
  expect(output()).not.toContain('hunter2-hunter2')
  box.inside('echo > /dev/shm/on')
  await expect.poll(() => box.json('ps')).toEqual([])
  box.ok('stop')
  box.ok('gc')
  box.ok('fsck')
  const stored = output()
  expect(stored).toMatch(/^early\n.*\nlate [\s\S]*bytes of output cut here[\s\S]*\n1000000\n$/)
  expect(stored).not.toContain('hunter2-hunter2')
  expect(stored.length).toBeLessThan(1024 * 1024 + 200)
  box.ok('export', '../saved.pawl')
  box.ok('import', '../saved.pawl', '--as', 'copy')
  expect(output('-w', 'copy')).toBe(stored)
})

test('what a child has printed is kept when its workspace is stopped', () => {
  const box = new Playground()
  box.inside('mkfifo /dev/shm/go; (read x < /dev/shm/go; echo late; touch /dev/shm/said; exec sleep 600) &')
  box.inside('echo > /dev/shm/go; until [ -e /dev/shm/said ]; do sleep 0.01; done')
  box.ok('stop')
  expect(box.ok('show', '1', '--output')).toBe('[pawl: printed after the step ended]\nlate\n')
})
