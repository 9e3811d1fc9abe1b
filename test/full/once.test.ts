import { expect, test } from 'vitest'
import { Playground } from '../support/playground.ts'
import { serve } from '../support/servers.ts'

async function withService() {
  const box = new Playground()
  const port = await serve(
    box,
    'server = http.createServer((request, response) => response.end(note(request.url) ?? "sent"))',
  )
  box.ok('rule', 'allow', '--host', `localhost:${port}`)
  return {
    box,
    send: `curl -s localhost:${port}/$PAWL_IDEMPOTENCY_KEY`,
    seen: () => box.host(`cat '${box.root}/seen' 2> /dev/null || :`),
    ledger: (...flags) => box.json('once', '--list', ...flags).map(({ key, status }) => `${key} ${status}`),
  }
}

test('an effect gets its key, runs once among forks and rivals, and replays each stream to its own', async () => {
  const { box, send, seen, ledger } = await withService()
  box.ok('fork', 'side')
  const args = (name) => ['once', '-q', '-w', name, 'mail', '--', 'sh', '-c', `sleep 0.3; ${send}; echo noise >&2`]
  const results = await Promise.all(['default', 'side', 'default'].map((name) => box.start(box.bin, args(name)).ended))
  expect(results).toEqual(Array(3).fill({ status: 0, stdout: 'sent', stderr: 'noise\n' }))
  expect(box.ok('once', 'mail', '--', 'echo', 'another command')).toBe('sent')
  box.ok('rm', 'default', '--force')
  expect([seen(), ledger('-w', 'side')]).toEqual(['/mail\n', ['mail done']])
})

test('a checkpoint comes before and after it, and undoing its step leaves the ledger alone', async () => {
  const { box, ledger } = await withService()
  box.inside('echo a > before; pawl once mark -- touch during; echo c > after')
  const [, before, effect] = box.json('log')
  expect([before.command, effect.once]).toEqual([['before', 'mark'], 'mark'])
  expect(box.ok('diff', `0..${before.step}`)).toMatch(/^diff --git a\/before(?![\s\S]*^diff)/m)
  box.ok('undo', String(effect.step))
  box.ok('once', 'mark', '--', 'touch', 'during')
  expect([box.pending(), ledger()]).toEqual([['added after', 'added before'], ['mark done']])
})

test('one that failed, or could not start, may run again', async () => {
  const { box, ledger } = await withService()
  expect(box.pawl('once', 'job', '--', 'sh', '-c', 'exit 3').status).toBe(3)
  box.fails(127, 'once', 'job', '--', 'no-such-program')
  box.host('echo "files: {" > pawl.yaml')
  box.fails(125, 'once', 'job', '--', 'true')
  box.host('rm pawl.yaml')
  expect(ledger()).toEqual(['job failed'])
  expect(box.ok('once', 'job', '--', 'echo', 'now')).toBe('now\n')
  box.fails(1, 'once', 'job', '--settle', 'retry')
  box.fails(1, 'once', 'unknown', '--settle', 'done')
  box.fails(2, 'once', 'job')
})

test.each([
  ['a timeout', ['--timeout', '1'], () => {}],
  ['a signal that it turns into a failure', [], (_, { child }) => child.kill('SIGTERM')],
  ['pawl stop', [], (box) => box.ok('stop')],
  ['a crash of the supervisor', [], (box) => box.crash(box.supervisors()[0])],
])('one that was cut off by %s exits 125 until it is settled', async (_, flags, cut) => {
  const { box, send, seen, ledger } = await withService()
  const running = box.start(box.bin, [
    'once',
    ...flags,
    'pay',
    '--',
    'sh',
    '-c',
    `trap 'exit 1' TERM; ${send}; sleep 600 & wait`,
  ])
  await running.until('sent')
  await cut(box, running)
  await running.ended
  const again = ['pay', '--', 'sh', '-c', send]
  expect(box.fails(125, 'once', ...again)).toContain('may or may not have happened')
  expect([ledger(), box.json('brief').unsettled]).toEqual([['pay unsettled'], ['pay']])
  box.fails(125, 'once', '--probe', 'exit 2', ...again)
  box.ok('once', '--probe', 'test $PAWL_IDEMPOTENCY_KEY = pay', ...again)
  expect([seen(), ledger()]).toEqual(['/pay\n', ['pay done']])
})

test('settled as retry, it runs again', async () => {
  const { box } = await withService()
  box.pawl('once', 'pay', '--', 'sh', '-c', 'kill -9 $$')
  box.fails(125, 'once', 'pay', '--', 'true')
  expect(box.fails(1, 'rm', 'default')).toContain('the only record of the unsettled effect pay')
  box.ok('once', 'pay', '--settle', 'retry')
  expect(box.ok('once', 'pay', '--', 'echo', 'again')).toBe('again\n')
})

test.each([
  ['its client', (_, { child }) => child.kill('SIGKILL')],
  ['the daemon', (box) => box.crash(box.json('daemon', 'status').pid)],
])('one that outlives %s and succeeds is done', async (_, kill) => {
  const { box, send, seen, ledger } = await withService()
  const running = box.start(box.bin, [
    'once',
    'pay',
    '--',
    'sh',
    '-c',
    `${send}; until [ -e /dev/shm/go ]; do sleep 0.1; done; echo .`,
  ])
  await running.until('sent')
  await kill(box, running)
  await running.ended
  expect(ledger()).toEqual(['pay running'])
  box.inside('touch /dev/shm/go')
  expect([box.ok('once', 'pay', '--', 'sh', '-c', send), seen()]).toEqual(['sent.\n', '/pay\n'])
})
