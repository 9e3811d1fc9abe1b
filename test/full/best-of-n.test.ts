// `pawl run --forks`: attempts side by side, their table, and keeping one.
import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { inTmux } from '../support/tmux.ts'

const WITH_CHECK = `${REPOSITORY}; printf 'checks:\\n  test: grep -q fixed lib/alpha\\n' > pawl.yaml`
const namesIn = (box) => box.json('ls').map(({ name }) => name)
const forks = (box, amount, flags, script, options = {}) =>
  box.exec(box.bin, ['run', '--forks', String(amount), ...flags, '--', 'sh', '-c', script], options)

test('attempts start from the present files, and the printed commands keep the smallest that passed and remove the rest', () => {
  const box = new Playground(WITH_CHECK)
  box.inside('echo pending > earlier')
  box.host('echo saved > lib/beta')
  const script = `cat earlier lib/beta; printf 'no \\033[2Jline end'; case $PAWL_FORK in
    1) echo fixed > lib/alpha; seq 5 > extra; seq 100 > cache/ignored;;
    2) echo broken > lib/alpha; rm numbers;;
    3) echo fixed > lib/alpha;;
    4) echo fixed > lib/alpha; exit 3;;
  esac`
  const { status, stdout, stderr } = forks(box, 4, ['--check', 'test'], script)
  expect(status, stderr).toBe(0)
  expect(stdout.split('\n').map((line) => line.replace(/\d+\.\ds$/, 'TIME').split(/ {2,}/))).toEqual([
    ['FORK', 'EXIT', 'CHECK', 'CHANGES', 'TIME'],
    ['try-1', '0', 'passed', '2 files +6 -1', 'TIME'],
    ['try-2', '0', 'failed', '2 files +1 -31', 'TIME'],
    ['try-3', '0', 'passed', '1 file +1 -1', 'TIME'],
    ['try-4', '3', 'passed', '1 file +1 -1', 'TIME'],
    [''],
  ])
  for (const line of ['try-2 | pending', 'try-2 | saved', 'try-2 | no line end']) expect(stderr).toContain(`${line}\n`)
  expect(stderr).toMatch(/^try-4 \| step 1 .* exit 3 /m)
  expect(box.pending()).toEqual(['added earlier'])

  const printed = (label) => new RegExp(`^${label}: +(pawl [^·\\n]*)`, 'm').exec(stderr)[1]
  expect(box.host(printed('compare'))).toContain('extra')
  expect(printed('keep one')).toBe('pawl merge try-3')
  box.host(`${printed('keep one')}; ${printed('remove the rest')}`)
  expect(namesIn(box)).toEqual(['default', 'try-3'])
  box.ok('apply', '--require', 'test')
  expect(box.host('cat lib/alpha; ls')).toBe('fixed\ncache\nearlier\nlib\nnumbers\npawl.yaml\n')

  // Each attempt gets the whole input, even if another never reads it. The names avoid the fork that is left.
  const input = 'a line\n'.repeat(100_000)
  const second = forks(box, 3, ['--json'], '[ $PAWL_FORK = 1 ] && exit 1; cat > copy', { input })
  expect(JSON.parse(second.stdout)).toMatchObject([
    { workspace: 'try2-1', exitCode: 1, passed: false, files: 0 },
    { workspace: 'try2-2', exitCode: 0, passed: true, files: 1, insertions: 100_000, deletions: 0 },
    { workspace: 'try2-3', exitCode: 0, passed: true, files: 1, insertions: 100_000, deletions: 0 },
  ])
  expect(box.fails(1, 'merge', 'try2-1', '--rm-others')).toContain(
    'kept try2-2, try2-3, because try2-1 changed nothing',
  )
  box.inside('echo other > copy')
  expect(box.fails(1, 'merge', 'try2-2', '--rm-others')).toContain('copy')
  expect(namesIn(box)).toHaveLength(5)
  box.ok('merge', 'try2-2', '--theirs', '--rm-others')
  expect(namesIn(box).sort()).toEqual(['default', 'try-3', 'try2-2'])
  box.ok('undo', '-w', 'try2-3')
  expect(box.pending('-w', 'try2-3')).toEqual(['added copy'])
})

test('bad options make no fork, and no attempt passes by redefining the check, timing out or being removed', async () => {
  const box = new Playground()
  box.pawl('check', 'unit', '--', 'grep', '-q', 'fixed', 'lib/alpha')
  for (const flags of [
    '--forks 0',
    '--forks 257',
    '--forks two',
    '--check unit',
    '--forks 2 --apply',
    '--forks 2 --rm',
    '--forks 2 -d',
  ])
    box.fails(2, 'run', ...flags.split(' '), 'true')
  expect(box.fails(125, 'run', '--forks', '2', '--check', 'uint', 'true')).toMatch(/no check named "uint"\n.*unit/)
  expect(box.fails(125, 'run', '--forks', '2', '--agent', 'typo')).toContain('no agent named "typo"')
  box.host("echo 'network: { allow: [example.com] }' > pawl.yaml")
  expect(box.fails(125, 'run', '--forks', '2', 'true')).toMatch(/`pawl trust`\n.*the forks are removed\n$/)
  box.host('rm pawl.yaml')
  expect(namesIn(box)).toEqual(['default'])

  const script =
    '[ $PAWL_FORK = 1 ] && exec pawl check unit -- true; echo fixed > lib/alpha; trap "exit 0" TERM; sleep 600 & wait'
  const { status, stdout, stderr } = forks(box, 2, ['--check', 'unit', '--json', '--timeout', '3'], script)
  expect(JSON.parse(stdout), stderr).toMatchObject([
    { check: 'failed', passed: false },
    { check: 'fresh', cutOff: 'timeout', passed: false },
  ])
  expect(status).toBe(1)
  const missing = box.pawl('run', '-w', 'try-1', '--forks', '1', 'no-such-program')
  expect(missing).toMatchObject({ status: 1, stdout: expect.stringMatching(/^try-1-try-1 +127 /m) })
  expect(missing.stderr).toMatch(/no attempt passed\n.*\nremove them: +pawl rm --force try-1-try-1\n/)

  const running = box.start(box.bin, ['run', '--forks', '1', 'sh', '-c', 'echo begun; sleep 600'])
  await new Promise((resolve) => running.child.stderr.on('data', (text) => `${text}`.includes('| begun') && resolve()))
  box.ok('rm', '--force', 'try2-1')
  expect(await running.ended).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/^try2-1 +(125 \(lost\)|137)/m),
  })
})

test("an agent's own rules hold in each of its forks", () => {
  const agents = 'agents:\\n  reader:\\n    run: [sh, -c]\\n    files:\\n      lib: read-only\\n'
  const box = new Playground(`${REPOSITORY}; printf '${agents}' > pawl.yaml`)
  const { stdout, stderr } = box.pawl('run', '--forks', '2', '--agent', 'reader', '--json', 'touch made lib/made')
  expect(JSON.parse(stdout), stderr).toMatchObject([
    { exitCode: 1, files: 1 },
    { exitCode: 1, files: 1 },
  ])
  expect(box.pending('-w', 'try-2')).toEqual(['added made'])

  // Every fork of the present gets the user's latest saves, and one of a checkpoint does not.
  box.host('echo first > saved')
  expect(box.ok('run', '--agent', 'reader', 'cat saved')).toBe('first\n')
  box.host('echo second > saved')
  box.ok('fork', 'then', '--at', '0')
  box.ok('fork', 'now')
  expect(['then', 'now'].map((name) => box.inside('cat saved || :', '-w', name))).toEqual(['', 'second\n'])
})

test("a workspace that cannot take the host's saves is forked as it is, and a failed setup keeps its fork", () => {
  const box = new Playground()
  box.inside('echo work > lib/pending')
  for (const [name, yaml] of Object.entries({ broken: 'skip: [[', skipping: 'skip: [lib]' })) {
    box.host(`echo '${yaml}' > pawl.yaml`)
    expect(box.pawl('fork', name)).toMatchObject({
      status: 0,
      stderr: expect.stringContaining('forked without your latest saves'),
    })
  }
  box.host("echo 'setup: exit 3' > pawl.yaml")
  expect(box.pending('-w', 'broken')).toEqual(['added lib/pending'])
  expect(box.pawl('run', '--forks', '1', 'true').stderr).toContain('pawl show -w try-1')
  expect(namesIn(box)).toContain('try-1')
})

test('on a terminal the attempts run at once with live status, questions are asked, and Ctrl-C ends them with a table', async () => {
  const box = new Playground(`${WITH_CHECK}; printf 'files:\\n  numbers: ask\\n' >> pawl.yaml`)
  const terminal = await inTmux(box)
  terminal.type(`pawl run --forks 3 --check test -- sh -c '[ $PAWL_FORK = 2 ] && exec tail -1 numbers; sleep 600'`)
  await terminal.answer('o', /tail wants to read numbers[\s\S]*of try-2/)
  await terminal.until(
    /try-2 \| 30\n[\s\S]*1 of 3 ended\ntry-1 .*s {2}running\ntry-2 .*s {2}failed\ntry-3 .*s {2}running$/,
  )
  terminal.keys('C-c')
  await terminal.until(/try-1 +130 +not run .*\ntry-2 +0 +failed .*\ntry-3 +130 +not run [\s\S]*ready>$/)
  expect(terminal.screen()).not.toContain('of 3 ended')
  terminal.type('echo status $?')
  await terminal.until(/status 130/)
  expect(box.json('ps', '-w', 'try-1')).toEqual([])
})
