// Before Linux 5.19 a signal restarts a call that the tracer has taken. An outer filter takes the newer flag away.
import { expect, test } from 'vitest'
import { compile } from '../support/compile.ts'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { serve } from '../support/servers.ts'
import { watchQuestions } from '../support/watcher.ts'

const ROUNDS = Number(process.env.STORM_ROUNDS ?? 4)
const QUESTIONS_PER_ROUND = 8

function onOldKernel() {
  const box = new Playground(`${REPOSITORY}; echo 'files: { lib: ask-write }' > pawl.yaml`)
  const storm = compile(box, 'storm')
  box.host(`${compile(box, 'outer-filter')} old pawl daemon start`)
  return { box, storm }
}

test('under a storm of signals, each connect succeeds and reaches its server once', async () => {
  const { box, storm } = onOldKernel()
  const port = await serve(box, "server = net.createServer((client) => { note('visit'); client.end('x') })")
  box.ok('rule', 'allow', '--host', `localhost:${port}`)
  expect(box.inside(`${storm} connect ${port} ${10 * ROUNDS}`)).toBe('')
  expect(box.host(`cat '${box.root}/seen'`)).toBe('visit\n'.repeat(10 * ROUNDS))
})

test('under a storm of signals, each approved change is asked about once and carried out once', async () => {
  const { box, storm } = onOldKernel()
  const watcher = await watchQuestions(box)
  let text = ''
  watcher.child.stdout.on('data', (data) => {
    const lines = (text + data).split('\n')
    text = lines.pop()
    for (const line of lines) watcher.reply(JSON.parse(line).id, 'once')
  })
  const { stdout, status } = await box.start(box.bin, ['run', storm, 'files', 'lib', String(ROUNDS)]).ended
  expect({ stdout, status }).toEqual({ stdout: '', status: 0 })
  expect(watcher.count()).toBe(QUESTIONS_PER_ROUND * ROUNDS)
  expect(box.pending()).toEqual([])
})

test('a question outlasts a stop and a checkpoint, and is withdrawn if the program gives up', async () => {
  const { box } = onOldKernel()
  const watcher = await watchQuestions(box)
  const step = box.start(box.bin, ['run', 'mv', 'lib/alpha', 'lib/moved'])
  const { id } = await watcher.next()
  box.ok('checkpoint', 'waiting')
  box.inside('pkill -STOP -x mv')
  watcher.reply(id, 'once')
  await expect.poll(() => box.json('question', 'ls')).toEqual([])
  box.inside('pkill -CONT -x mv')
  expect((await step.ended).status).toBe(0)
  expect(box.inside('ls lib')).toBe('beta\nmoved\n')
  expect(watcher.count()).toBe(1)

  const impatient = box.start(box.bin, ['run', 'perl', '-e', '$SIG{USR1} = sub {}; unlink "lib/beta"; <STDIN>'])
  await watcher.next()
  box.inside('pkill -USR1 -x perl')
  await expect.poll(() => box.json('question', 'ls')).toMatchObject([{ state: 'missed' }])
  impatient.child.stdin.end('\n')
  await impatient.ended
  expect(box.inside('ls lib')).toBe('beta\nmoved\n')
})

test('an answer that a program did not wait for is not kept for the same call in its later work', async () => {
  const { box } = onOldKernel()
  const watcher = await watchQuestions(box)
  const script = `$| = 1; $SIG{USR1} = sub {}; unlink "lib/beta"; print "gave up\\n"; <STDIN>;
    mkdir "later"; unlink "lib/beta"`
  const step = box.start(box.bin, ['run', 'perl', '-e', script])
  const { id } = await watcher.next()
  box.inside('pkill -USR1 -x perl')
  await step.until('gave up')
  watcher.reply(id, 'once')
  await expect.poll(() => box.json('question', 'ls').filter(({ state }) => state !== 'missed')).toEqual([])
  step.child.stdin.end('\n')
  watcher.reply((await watcher.next()).id, 'deny')
  await step.ended
  expect(box.inside('ls lib')).toBe('alpha\nbeta\n')
})
