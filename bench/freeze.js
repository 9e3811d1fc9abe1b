// How long a checkpoint freezes a workspace that has a changed file open. A process inside measures it.
import { chmodSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import { postgres, sqlite } from '../test/support/databases.js'

const ROUNDS = 15

/** Prints how long it stood still in each freeze, to within its tick of half a millisecond. A freeze interrupts `epoll_wait`. */
const WITNESS = `import collections, ctypes, select, threading, time
gaps = collections.deque(maxlen=40); poll = select.epoll()
def report():
  while ctypes.CDLL(None).epoll_wait(poll.fileno(), ctypes.create_string_buffer(16), 1, -1) < 0:
    time.sleep(.01); print(1000 * max(list(gaps)), flush=True)
threading.Thread(target=report).start(); print('up', flush=True); last = time.monotonic()
while True:
  time.sleep(.0005); now = time.monotonic(); gaps.append(now - last); last = now`

const rewriting = (mebibytes) => `exec python3 -c "import os, time
f = os.open('data', os.O_RDWR | os.O_CREAT)
for _ in range(${mebibytes}): os.write(f, os.urandom(1 << 20))
print('up', flush=True)
while True: os.pwrite(f, os.urandom(4096), 0); time.sleep(.001)"`

const LOADS = {
  'a log that grows': 'echo up; while :; do echo line; sleep 0.01; done > log',
  'SQLite, write-ahead log': sqlite('wal').load,
  'SQLite, rollback journal': sqlite('delete').load,
  'PostgreSQL under `pgbench`': postgres().load,
  'a file of 256 MiB': rewriting(256),
}

/** Starts a command that prints `up`, and gives a function that waits for its next line. */
async function started(workspace, command) {
  const job = await workspace.exec(command, { background: true })
  const events = (await job.attach())[Symbol.asyncIterator]()
  let text = ''
  const nextLine = async () => {
    while (!text.includes('\n')) {
      const { done, value } = await events.next()
      if (done) throw new Error(`${command.join(' ')} ended: ${text}`)
      text += Buffer.from(value.bytes ?? [])
    }
    const [line] = text.split('\n')
    text = text.slice(line.length + 1)
    return line
  }
  while ((await nextLine()) !== 'up');
  return nextLine
}

export async function measureFreezes({ connect, data }, { root, project }) {
  // As root, PostgreSQL runs as another user, who must reach the project.
  chmodSync(root, 0o755)
  const pawl = await connect({ home: data })
  const rows = []
  for (const [name, load] of Object.entries(LOADS)) {
    const workspace = await pawl.workspaces.create({ project })
    await started(workspace, ['sh', '-ec', load])
    const nextFreeze = await started(workspace, ['python3', '-c', WITNESS])
    const lengths = []
    for (let round = 0; round < ROUNDS; round++) {
      await setTimeout(300)
      await workspace.checkpoint('now')
      lengths.push(Number(await nextFreeze()))
    }
    lengths.sort((a, b) => a - b)
    rows.push(`| ${name} | ${lengths[ROUNDS >> 1].toFixed(0)} ms | ${lengths.at(-1).toFixed(0)} ms |`)
    await workspace.remove({ force: true, forget: true })
  }
  return ['', '| Frozen for a checkpoint of | Median | Longest |', '| --- | --- | --- |', ...rows].join('\n')
}
