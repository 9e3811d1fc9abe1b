// A checkpoint is one instant, whatever the workspace's processes are doing.
import { expect, test } from 'vitest'
import { Playground } from '../support/playground.ts'
import { connected, gather, sh } from '../support/sdk.ts'

const ROUNDS = 4

async function start() {
  const box = new Playground()
  const pawl = await connected(box)
  return { box, ws: await pawl.workspaces.create({ project: box.project, name: 'default' }) }
}

/** Starts a Python program that goes on running, and waits until it prints `up`. */
async function python(ws, code) {
  const program = `import mmap, os, signal, sys, threading, time\n${code}`
  const job = await ws.exec(['/usr/bin/python3', '-uc', program], { background: true, stdin: true })
  const attachment = await job.attach()
  const output = gather(attachment)
  await expect.poll(output.text).toContain('up\n')
  return { job, attachment, output }
}

/** Each writer counts, and stores each number in several places, in the order in which `read` prints them. */
const WRITERS = {
  'both ends of an open file': {
    code: `f = os.open('a', os.O_RDWR | os.O_CREAT); os.write(f, os.urandom(6 << 20))
def store(n): os.pwrite(f, n, 0); os.pwrite(f, n, (6 << 20) - 9)`,
    read: 'head -c9 a; echo; tail -c9 a',
  },
  'both ends of a mapping whose descriptor is closed': {
    code: `f = os.open('a', os.O_RDWR | os.O_CREAT); os.write(f, os.urandom(2 << 20))
import ctypes; libc = ctypes.CDLL(None); libc.mmap.restype = ctypes.c_void_p
at = libc.mmap(None, 2 << 20, 3, 1, f, 0); os.close(f)
def store(n): ctypes.memmove(at, n, 9); ctypes.memmove(at + (2 << 20) - 9, n, 9)`,
    read: 'head -c9 a; echo; tail -c9 a',
  },
  'many files, and closes each at once': {
    code: `def store(n):
  for name in range(100, 220):
    f = os.open('f%d' % name, os.O_WRONLY | os.O_CREAT); os.write(f, n + b'\\n'); os.close(f)`,
    read: 'cat f???',
  },
  'an open file, from a thread, while the main thread waits for the tracer': {
    code: `f = os.open('a', os.O_RDWR | os.O_CREAT); os.write(f, os.urandom(2 << 20))
def store(n): os.pwrite(f, n, 0); os.pwrite(f, n, (2 << 20) - 9)
def idle(): open('/dev/null', 'w').close(); time.sleep(.0002)`,
    read: 'head -c9 a; echo; tail -c9 a',
  },
}

test.each(Object.entries(WRITERS))('a fork has one instant of a program that writes %s', async (_, { code, read }) => {
  const { ws } = await start()
  await python(
    ws,
    `def idle(): time.sleep(1)
${code}
def count():
  for n in range(1, 10 ** 9):
    store(b'%09d' % n); time.sleep(.0002)
    if n == 1: print('up')
threading.Thread(target=count).start()
while True: idle()`,
  )
  for (let round = 0; round < ROUNDS; round++) await ws.checkpoint(`c${round}`)
  const [fork] = await ws.fork()
  await ws.stop()
  const firsts = new Set()
  for (let round = 0; round <= ROUNDS; round++) {
    if (round > 0) await ws.restore(`c${round - 1}`)
    const numbers = (await sh(round === 0 ? fork : ws, read)).trim().split('\n').map(Number)
    expect(numbers).toEqual(numbers.toSorted((a, b) => b - a))
    expect(numbers[0] - numbers.at(-1)).toBeLessThanOrEqual(1)
    firsts.add(numbers[0])
  }
  // It went on after each checkpoint.
  expect(firsts.size).toBeGreaterThan(1)
})

/** Runs each line of its input, and then prints how often it has been thawed. Each freeze interrupts its `epoll_wait`. */
const OBEYING = `import ctypes, select
libc = ctypes.CDLL(None); poll = select.epoll(); poll.register(0, select.EPOLLIN); thaws = 0
log = open('log', 'wb', 0); print('up')
for number in range(100):
  while libc.epoll_wait(poll.fileno(), ctypes.create_string_buffer(16), 1, -1) < 0: thaws += 1
  exec(input()); print('%d:%d' % (number, thaws))`

async function obeying(ws) {
  const { attachment, output } = await python(ws, OBEYING)
  let lines = 0
  return async (line) => {
    const answer = new RegExp(`^${lines++}:(\\d+)\\n`, 'm')
    await attachment.write(`${line}\n`)
    await expect.poll(output.text).toMatch(answer)
    return Number(answer.exec(output.text())[1])
  }
}

test('processes are frozen only when one has a changed file open', async () => {
  const { ws } = await start()
  const thawsAfter = await obeying(ws)
  await thawsAfter("log.write(b'x' * 4096); m = mmap.mmap(os.open('log', os.O_RDWR), 0)")
  await ws.checkpoint('first')
  const before = await thawsAfter("open('closed', 'w').write('x')")
  await sh(ws, 'echo other > file')
  await ws.checkpoint('second')
  expect(await thawsAfter("m[:1] = b'y'")).toBe(before)
  await ws.checkpoint('third')
  expect(await thawsAfter('pass')).toBe(before + 1)
})

test('a checkpoint leaves a paused workspace paused, and a stopped process stopped', async () => {
  const { box, ws } = await start()
  await sh(ws, 'sleep 600 > /dev/null 2>&1 & echo $! > pid; kill -STOP $!')
  const thawsAfter = await obeying(ws)
  const before = await thawsAfter("log.write(b'x')")
  await ws.pause()
  const states = () => box.host(`ps -o stat= --ppid ${box.supervisors()[0]} | grep -c ^t`)
  await ws.checkpoint('paused')
  expect((await ws.status()).state).toBe('paused')
  expect(states()).toBe('1\n')
  await ws.resume()
  expect(await thawsAfter("log.write(b'y')")).toBeGreaterThan(before)
  await ws.checkpoint('running')
  expect(await sh(ws, 'grep State /proc/$(cat pid)/status')).toContain('stopped')
})

/** The two ways to freeze a workspace in which a changed file is open. */
const FREEZES = {
  'a checkpoint': (ws) => ws.checkpoint('frozen'),
  'a pause': (ws) => ws.pause().then(() => ws.resume()),
}

test.each(Object.entries(FREEZES))('%s goes unnoticed by script(1), which mirrors a stop', async (_, freeze) => {
  const { ws } = await start()
  const program = `trap "echo noticed" CONT; exec 3> log; echo up; until test -e go; do echo x >&3; sleep .02; done; exit 7`
  const job = await ws.exec(['script', '-qec', program, '/dev/null'], { background: true, stdin: true })
  const output = gather(await job.attach())
  await expect.poll(output.text).toContain('up')
  await freeze(ws)
  await sh(ws, 'touch go')
  await expect.poll(() => sh(ws, 'pgrep -x script || true')).toBe('')
  expect((await job.wait()).exitCode).toBe(7)
  expect(output.text()).not.toContain('noticed')
})

test('no signal is lost in a freeze, while threads and processes come and go', async () => {
  const { ws } = await start()
  const { job } = await python(
    ws,
    `import subprocess
got = []; signal.signal(signal.SIGUSR1, lambda *_: got.append(1)); print('up'); sent = 0
while not os.path.exists('go'):
  thread = threading.Thread(target=lambda: subprocess.run(['touch', 'a'], check=True)); thread.start()
  while thread.is_alive(): signal.raise_signal(signal.SIGUSR1); sent += 1
sys.exit(7 if len(got) == sent else 1)`,
  )
  for (let round = 0; round < 15; round++) await FREEZES['a pause'](ws)
  await sh(ws, 'touch go')
  expect((await job.wait()).exitCode).toBe(7)
})

test('a process that has a debugger is frozen too, and goes on', async () => {
  const { box, ws } = await start()
  const { job } = await python(
    ws,
    `import ctypes
if os.fork() == 0:
  assert ctypes.CDLL(None).ptrace(0, 0, 0, 0) == 0; print('up')
  while not os.path.exists('go'): time.sleep(.01)
  os._exit(7)
while True:
  pid, status = os.wait()
  if not os.WIFSTOPPED(status): sys.exit(os.WEXITSTATUS(status))
  ctypes.CDLL(None).ptrace(7, pid, 0, 0)`,
  )
  await ws.pause()
  expect(box.host(`ps -o state= --ppid $(pgrep -P ${box.supervisors()[0]} python3)`)).toBe('t\n')
  await ws.resume()
  await sh(ws, 'touch go')
  expect((await job.wait()).exitCode).toBe(7)
})

test('a parent learns of a child that was killed during a pause', async () => {
  const { box, ws } = await start()
  const { job } = await python(
    ws,
    `if os.fork() == 0: threading.Thread(target=time.sleep, args=[600]).start(); print('up'); time.sleep(600)
sys.exit(os.WTERMSIG(os.wait()[1]))`,
  )
  await ws.pause()
  box.host(`kill -KILL $(pgrep -P $(pgrep -P ${box.supervisors()[0]} python3))`)
  await ws.resume()
  expect((await job.wait()).exitCode).toBe(9)
})

test('processes go on when the daemon dies while they are frozen', async () => {
  const { box, ws } = await start()
  const { job } = await python(
    ws,
    `f = os.open('a', os.O_RDWR | os.O_CREAT); os.write(f, os.urandom(1 << 20) * 64); print('up')
while True: os.pwrite(f, os.urandom(8), 0); open('tick', 'w').close(); time.sleep(.001)`,
  )
  const daemon = box.json('daemon', 'status').pid
  const writer = box.host(`pgrep -P ${box.supervisors()[0]} python3`).trim()
  const isFrozen = `grep -q '^TracerPid:.[1-9]' /proc/${writer}/status`
  // The daemon is stopped first, so that it is known to have died before it could thaw them.
  box.host(`until ${isFrozen} && kill -STOP ${daemon} && sleep .1 && ${isFrozen}; do
      kill -CONT ${daemon}; kill -0 $! 2> /dev/null || { pawl checkpoint c > /dev/null 2>&1 & }
    done
    kill -KILL ${daemon}; wait`)
  const tick = () => box.host(`stat -c %y '/proc/${writer}/cwd/tick'`)
  await expect.poll(tick).not.toBe(tick())
  expect(box.json('status').state).toBe('running')
  box.ok('kill', String(job.step))
})

test("a step's writes stay its own while another client takes checkpoints", async () => {
  const { ws } = await start()
  let isRunning = true
  const other = (async () => {
    while (isRunning) await ws.checkpoint('busy')
  })()
  const script = (step) => `mkdir d${step}; for n in $(seq 300); do echo $n > d${step}/$n; done
    for n in $(seq 3000); do echo $n; echo >&2; done > d${step}/log 2> /dev/null`
  for (let step = 0; step < 5; step++) {
    const { changes } = await ws.exec(['sh', '-c', script(step)])
    expect(changes.length).toBe(301)
  }
  isRunning = false
  await other
  await ws.checkpoint('end')
  expect((await ws.log()).filter(({ kind }) => kind === 'background')).toEqual([])
})
