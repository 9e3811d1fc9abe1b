import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { setImmediate, setTimeout } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { connect } from '../../dist/index.js'
import { tolerate, VANISHED } from '../../src/model/errors.ts'
import { CHECKOUT, FINGERPRINT, isAlive, Playground, REPOSITORY } from '../support/playground.ts'

async function crashingDaemon(box, at) {
  const preload = join(CHECKOUT, 'test/support/crash-at.cjs')
  const daemon = box.start('env', [
    `CRASH_AT=${at}`,
    'node',
    '--require',
    preload,
    join(CHECKOUT, 'dist/daemon.cjs'),
    box.env.PAWL_HOME,
  ])
  await daemon.until('"ready"')
  return daemon
}

test("apply killed at each action of its journal leaves the user's files all-before or all-after", async () => {
  const box = new Playground(`${REPOSITORY}; mkdir sealed; echo old > sealed/file; chmod 555 sealed`)
  box.inside(`echo new > lib/alpha; rm -r cache numbers; mkdir numbers; echo n > numbers/inner; git commit -qm work lib/alpha
    chmod 755 sealed; echo new > sealed/file; chmod 500 sealed`)
  const state = `${FINGERPRINT}; git log --format=%s; git diff --cached --stat; find .git -name '*.lock' -o -name '.pawl*'`
  const [before, after] = [box.host(state), box.inside(state)]
  box.ok('daemon', 'stop')
  const open = async () => (await connect({ home: box.env.PAWL_HOME })).workspaces.open({ project: box.project })

  const outcomes = []
  for (let at = 0; ; at++) {
    const daemon = await crashingDaemon(box, at)
    const workspace = await open()
    // Recovery comes first, so this also checks what the previous crash left.
    if (at > 0) {
      const now = box.host(state)
      expect([before, after], outcomes.at(-1).action).toContain(now)
      expect((await workspace.status()).changes.length === 0).toBe(now === after)
      outcomes.at(-1).applied = now === after
    }
    // Once an apply stands, the crashes go on in its undo, which uses the same journal.
    const move = outcomes.at(-1)?.applied ? workspace.undo() : workspace.apply()
    if (await move.catch((error) => expect(error.code).toBe('unavailable') && undefined)) break
    outcomes.push({ action: (await daemon.ended).stdout.match(/crashed before (\w+)/)[1] })
  }
  expect([...new Set(outcomes.map(({ action }) => action))]).toEqual(
    expect.arrayContaining([
      'COMMIT',
      'writeFileSync',
      'ftruncateSync',
      'syncfs',
      'rename',
      'fsyncSync',
      'unlinkSync',
      'chmodSync',
    ]),
  )
  expect(new Set(outcomes.map(({ applied }) => applied))).toEqual(new Set([false, true]))
  box.ok('fsck')
})

test('a command outlives its daemon, and the next daemon ends its step', async () => {
  const box = new Playground()
  const run = box.start(box.bin, [
    'run',
    'sh',
    '-c',
    'echo early > early; echo started; cat; echo late > late; echo done; exit 5',
  ])
  await run.until('started')
  await box.crash(box.json('daemon', 'status').pid)
  expect(await run.ended).toMatchObject({ status: 125, stderr: expect.stringContaining('lost the connection') })
  await expect.poll(() => box.json('show').exitCode).toBe(5)
  expect(box.json('show').changes.map(({ path }) => path)).toEqual(['early', 'late'])
  expect(box.ok('show', '--output')).toBe('started\ndone\n')
})

test('when the supervisor is killed, its last writes are kept', async () => {
  const box = new Playground()
  const step = await box.pausedStep('echo unsaved > work')
  await box.crash(box.supervisors()[0])
  expect((await step.ended).status).toBe(125)
  expect(box.inside('cat work')).toBe('unsaved\n')
  expect(box.json('show', '1').cutOff).toBe('lost')
  box.ok('fsck')
})

test('a command whose client is killed runs on', async () => {
  const box = new Playground()
  const run = box.start(box.bin, ['run', 'sh', '-c', 'echo started; cat; seq 500000; echo > finished'])
  await run.until('started')
  run.child.kill('SIGKILL')
  await expect.poll(() => box.json('show').exitCode).toBe(0)
  expect(box.pending()).toEqual(['added finished'])
})

test('daemon stop ends every supervisor, also those of a daemon that crashed', async () => {
  const box = new Playground()
  box.inside('echo 1 > file; sleep 600 &')
  box.inside('true', '--new', 'other')
  await box.crash(box.json('daemon', 'status').pid)
  expect(box.supervisors()).toHaveLength(2)
  box.ok('daemon', 'stop')
  expect(box.supervisors()).toEqual([])
  expect(box.json('daemon', 'status')).toEqual({ running: false, pid: null })
  expect(box.json('status')).toMatchObject({ state: 'stopped', changes: [{ path: 'file' }] })
})

test('a supervisor that is killed while a command waits to execute takes that command with it', async () => {
  const box = new Playground()
  box.inside('true')
  const [supervisor] = box.supervisors()
  const read = (path) => tolerate(VANISHED, () => readFileSync(`/proc/${path}`, 'utf8')) ?? ''
  const threads = readdirSync(`/proc/${supervisor}/task`)
  const unborn = () =>
    threads
      .flatMap((thread) => read(`${supervisor}/task/${thread}/children`).split(' '))
      .find((pid) => pid && read(`${pid}/cmdline`).startsWith('pawl supervisor'))
  const commands = box.start('sh', ['-c', 'while pawl run true; do :; done'])
  let caught = ''
  while (!caught && isAlive(supervisor)) {
    await setImmediate()
    if (!unborn()) continue
    process.kill(supervisor, 'SIGSTOP')
    await setTimeout(50)
    caught = unborn()
    process.kill(supervisor, caught ? 'SIGKILL' : 'SIGCONT')
  }
  await expect.poll(() => isAlive(caught)).toBe(false)
  expect((await commands.ended).stderr).toMatch(/^pawl: /m)
  expect(box.inside('echo again')).toBe('again\n')
})
