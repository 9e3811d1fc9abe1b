// How work over SSH meets checks, undo, questions and idleness, with real OpenSSH.
import { expect, test } from 'vitest'
import { withAgent } from '../support/agents.ts'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { installSsh } from '../support/ssh.ts'
import { watchQuestions } from '../support/watcher.ts'

const waitFor = (name) => `until [ -e /dev/shm/${name} ]; do sleep 0.05; done`

test('a write that is taken back before a checkpoint has it leaves the running checks that used the path stale', async () => {
  const box = new Playground(`${REPOSITORY}; mkdir -p docs deep/er; ln -s lib link
    for name in held mode typed formatted deep/er/file; do echo old > $name; done`)
  const host = installSsh(box)
  const holder = box.start('ssh', [host, 'cd app; exec 3<> held 4<> held; echo open; sh'])
  await holder.until('open')
  const scripts = {
    sftp: 'cat lib/beta',
    linked: 'cat link/alpha',
    absent: 'test ! -e local',
    listed: 'ls docs',
    moved: 'cat deep/er/file',
    mode: 'test ! -x mode',
    held: 'cat held',
    terminal: 'cat typed',
    formatter: 'sed -i s/old/old/ formatted',
    unrelated: 'ls lib; cat numbers; touch numbers',
  }
  const checks = Object.entries(scripts).map(([name, script]) =>
    box.start(box.bin, ['check', name, '--', 'sh', '-ec', `${script}; echo ready; ${waitFor('go')}`]),
  )
  for (const { until } of checks) await until('ready')

  const flip = (path) => `cp -p ${path} /tmp/kept; echo new > ${path}; cp -p /tmp/kept ${path}`
  box.host(`printf 'put numbers app/lib/beta\\nput -p lib/beta app/lib/beta\\n' | sftp -b - ${host}
    ssh ${host} 'cd app; ${flip('lib/alpha')}; touch local docs/new; rm local docs/new; mv deep away; mv away deep'
    ssh -tt ${host} 'cd app; ${flip('typed')}; chmod +x mode; chmod -x mode'`)
  box.inside(flip('formatted'))
  holder.child.stdin.end('echo new >&3; echo old >&4; touch /dev/shm/go\n')
  for (const { ended } of checks) expect((await ended).status).toBe(0)
  const fresh = box.json('check', '--list').filter(({ status }) => status === 'fresh')
  expect(fresh.map(({ name }) => name)).toEqual(['unrelated'])
})

test('a check stays fresh if it rewrote an input itself, by moving its directory or through a hard link', () => {
  const box = new Playground()
  box.inside('mkdir out; cp numbers out/copy; cp numbers one; ln one two')
  const scripts = {
    moved: 'mkdir new; cp numbers new/copy; mv out old; mv new out; rm -r old; cat out/copy',
    linked: 'cat numbers > one; cat two',
  }
  for (const [name, script] of Object.entries(scripts)) box.ok('check', name, '--', 'sh', '-ec', script)
  expect(box.json('check', '--list').map(({ status }) => status)).toEqual(['fresh', 'fresh'])
})

test('a bare undo takes back a command that has ended as a whole, as far as no other change came between', async () => {
  const box = new Playground()
  const host = installSsh(box)
  /** Runs a session in which each of `names` is written in a step of its own. */
  const session = async (flag, names, between = () => undefined) => {
    const { child, until, ended } = box.start('ssh', [flag, host, 'cd app; sh'])
    for (const name of names) {
      child.stdin.write(`touch ${name}; echo ${name}$((1+1))\n`)
      await until(`${name}2`)
      expect(box.pending()).toContain(`added ${name}`)
      between(name)
    }
    child.stdin.write('exit\n')
    await ended
  }
  await session('-T', ['a', 'b'])
  const { stderr } = box.pawl('undo')
  expect(stderr).toContain('took back 2 steps of an SSH session')
  expect(box.pending()).toEqual([])
  const [redo, onlyLast] = [...stderr.matchAll(/`pawl undo (\d+)`/g)].map(([, step]) => step)
  box.ok('undo', redo)
  expect(box.pending()).toEqual(['added a', 'added b'])
  const { step, notices } = box.json('undo', onlyLast)
  expect([box.pending(), notices]).toEqual([['added a'], []])
  box.ok('undo', String(step.step))

  await session('-T', ['c', 'd', 'e'], (name) => name === 'c' && box.inside('touch other'))
  expect(box.pawl('undo').stderr).toContain('took back 2 steps')
  expect(box.pending()).toEqual(['added a', 'added b', 'added c', 'added other'])

  await session('-tt', ['f', 'g'])
  box.ok('undo')
  expect(box.pending()).toEqual(['added a', 'added b', 'added c', 'added f', 'added other'])
})

test.each(['client', 'daemon'])(
  'a command that lost its %s runs on as under sshd, and holds up neither an apply nor a pause',
  async (lost) => {
    const box = new Playground(`${REPOSITORY}; echo 'idleTimeoutSeconds: 1' > pawl.yaml`)
    const host = installSsh(box)
    const { child, until } = box.start('ssh', [host, 'touch app/made; sleep 700 & echo up; exec sleep 600'])
    await until('up')
    if (lost === 'client') child.kill('SIGKILL')
    else await box.crash(box.json('daemon', 'status').pid)
    box.ok('apply')
    expect(box.host('ls made') + box.inside('ls made')).toBe('made\nmade\n')
    await expect.poll(() => box.json('ls')[0].state).toBe('paused')
    expect(box.host(`ssh ${host} 'pgrep -cx sleep'`)).toBe('2\n')
  },
)

test('a session is told of the question that it waits for, and how to answer', async () => {
  const box = new Playground(`${REPOSITORY}; echo TOKEN=hush > .env`)
  const host = installSsh(box)
  await watchQuestions(box)
  const first = box.start('sh', ['-c', `ssh ${host} cat app/.env 2>&1`])
  await first.until('question answer 1 once')
  // The second session joins the question that is already open.
  const second = box.start('ssh', ['-tt', host, 'cd app; pawl run cat .env'])
  await second.until('question answer 1 once')
  box.ok('question', 'answer', '1', 'once')
  expect((await first.ended).stdout).toMatch(
    /^pawl: cat is waiting for permission to read \.env\nhint: .*\nTOKEN=hush\n$/,
  )
  expect((await second.ended).status).toBe(0)
})

test("undoing a turn keeps what the person saved in the middle of it, or refuses and names the person's step", async () => {
  const { box, script } = await withAgent('claude')
  const host = installSsh(box)
  const before = `mkdir made; echo agent > made/file; sed -i s/^1$/one/ numbers; touch /dev/shm/waiting; ${waitFor('go')}`
  script({ PLAY: [{ shell: before }, { shell: 'echo agent > lib/beta; git add -A; git commit -qm work' }] })
  const { ended } = box.start(box.bin, ['run', 'claude', '-p', 'PLAY', '--allowedTools', 'Bash'], { input: '' })
  await expect.poll(() => box.exec('ssh', [host, 'test -e /dev/shm/waiting']).status).toBe(0)
  box.host(`ssh ${host} 'cd app; echo mine > made/mine; echo mine > lib/beta; sed -i s/^20$/twenty/ numbers'
    ssh ${host} 'echo mine >> app/made/file'; ssh ${host} touch /dev/shm/go`)
  expect((await ended).status).toBe(0)

  const saved = box.json('log').findLast(({ trigger, changes }) => trigger === 'ssh' && changes.length > 0).step
  const refusal = box.pawl('undo', '--turn').stderr
  expect(refusal).toContain(`step ${saved} saved that over SSH`)
  expect(refusal).not.toContain('restore')
  box.ok('undo', String(saved))
  box.ok('undo', '--turn')
  expect(box.inside('ls made; cat lib/beta; sed -n "1p;20p" numbers')).toBe('mine\nmine\n1\ntwenty\n')
})
