// Terminals and detached commands.
import { createHash } from 'node:crypto'
import headless from '@xterm/headless'
import { expect, onTestFinished, test } from 'vitest'
import { Playground } from '../support/playground.ts'
import { connected, gather, shows } from '../support/sdk.ts'

async function start() {
  const box = new Playground()
  return { box, ws: await (await connected(box)).workspaces.open({ project: box.project }) }
}

/** What a real client would show after these events. */
async function drawn(events) {
  const terminal = new headless.Terminal({ allowProposedApi: true })
  for (const event of events) {
    if (event.type === 'screen') terminal.reset()
    if (event.columns) terminal.resize(event.columns, event.rows)
    await new Promise((done) => terminal.write(event.ansi ?? event.bytes ?? '', done))
  }
  const { active } = terminal.buffer
  return Array.from({ length: terminal.rows }, (_, row) =>
    active
      .getLine(active.baseY + row)
      .translateToString(true)
      .trimEnd(),
  )
    .join('\n')
    .trimEnd()
}

test('attaching restores a screen that was drawn long ago, and several clients share it', async () => {
  const { ws } = await start()
  const script = `printf '\\033[?1049h\\033[5;10Hdrawn once é'; yes "$(printf '\\033[1;1Hbusy')" | tr -d '\\n' | head -c 6000000
    printf '\\033[9;1Hready\\r\\n'; while read line; do echo "$line $(stty size)"; done`
  const terminal = await ws.terminals.open('app', ['sh', '-c', script])
  await shows(terminal, /ready/)
  const [first, second] = [await terminal.attach(), await terminal.attach()]
  const views = [gather(first), gather(second)]
  await first.resize({ rows: 30, columns: 100 })
  await first.write('one\r')
  await shows(terminal, /one 30 100/)
  await second.write('two\r')
  await shows(terminal, /drawn once é[\s\S]*two 30 100/)
  for (const { seen } of views) await expect.poll(() => drawn(seen)).toBe((await terminal.screen()).text)
  expect(await ws.terminals.list()).toMatchObject([{ name: 'app', clients: 2, rows: 30 }])
  first.close()
  await expect.poll(async () => (await ws.terminals.list())[0].clients).toBe(1)
  await terminal.close()
  await views[1].ended
  expect(views[1].seen.at(-1)).toMatchObject({ type: 'exit', exitCode: 137 })
})

test('a client that comes back misses and repeats nothing, also after the end and after a stop', async () => {
  const { ws } = await start()
  const job = await ws.exec(
    ['sh', '-c', 'for n in $(seq 40); do seq $((n * 1000)) $((n * 1000 + 999)); sleep 0.02; done'],
    { background: true },
  )
  const whole = Array.from({ length: 40_000 }, (_, n) => `${n + 1000}\n`).join('')
  let [text, offset, ended] = ['', 0, false]
  while (!ended) {
    const attachment = await job.attach({ offset })
    for await (const event of attachment) {
      ended = event.type === 'exit'
      text += event.bytes ?? ''
      break
    }
    offset = attachment.offset
  }
  expect(text === whole).toBe(true)
  await ws.stop()
  const late = gather(await job.attach({ offset: whole.length - 6 }))
  await late.ended
  expect(late.text()).toBe('40999\n')
})

test('a client that does not read stalls nothing, and is told exactly what it missed', async () => {
  const { ws } = await start()
  const job = await ws.exec(['sh', '-c', 'read go; seq 6000000'], { background: true, stdin: true })
  const stalled = await job.attach()
  await stalled.write('go\n')
  const { output } = await job.wait()
  const { seen, ended } = gather(stalled)
  await ended
  const whole = Buffer.from(Array.from({ length: 6_000_000 }, (_, n) => `${n + 1}\n`).join(''))
  const hash = (bytes) => createHash('sha1').update(bytes).digest('hex')
  let at = 0
  for (const { type, offset, bytes, from, to } of seen.slice(0, -1)) {
    expect(offset ?? from).toBe(at)
    if (type === 'output') expect(hash(bytes)).toBe(hash(whole.subarray(at, at + bytes.length)))
    at = to ?? at + bytes.length
  }
  expect([at, output.bytes]).toEqual([whole.length, whole.length])
  expect(seen.some(({ type }) => type === 'gap')).toBe(true)
})

test("a program's query is answered once, with or without clients, and a pause does not stop a shell's job", async () => {
  const { ws } = await start()
  const terminal = await ws.terminals.open('shell', ['bash', '--norc'])
  await terminal.send(`printf '\\033[6n'; read -sd R at; echo "row-\${at#*[}"; cat -v; echo job-ended`)
  await shows(terminal, /row-\d+;1/)
  await (await terminal.attach()).write('\x1b[3;1Rtyped\r')
  for (let round = 0; round < 5; round++) await ws.pause().then(() => ws.resume())
  await terminal.send('still')
  await shows(terminal, /\ntyped\ntyped\nstill\nstill$/)
})

test('a terminal keeps its last screen, and its name can then be used again', async () => {
  const box = new Playground()
  box.ok('term', 'open', 'once', '--', 'sh', '-c', 'echo last words; exit 3')
  await expect.poll(() => box.json('term', 'ls')).toMatchObject([{ name: 'once', exitCode: 3 }])
  expect(box.ok('term', 'screen', 'once')).toBe('last words\n')
  expect(box.fails(1, 'term', 'send', 'once', 'x')).toContain('exited with 3')
  box.ok('term', 'open', 'once')
  expect(box.fails(1, 'term', 'open', 'once')).toContain('open already')
  expect(box.fails(1, 'term', 'open', 'typo', '--', 'nosuch')).toContain('command not found')
  box.fails(1, 'term', 'open', '../x')
  box.ok('term', 'send', 'once', 'echo $TERM > typed')
  await expect.poll(() => box.pending()).toEqual(['added typed'])
  box.ok('term', 'close', 'once')
  expect(box.fails(1, 'term', 'screen', 'once')).toContain('no terminal named')
  expect(box.json('ps')).toEqual([])
})

test('a run that loses its terminal goes on, and `attach` shows its screen and detaches again', async () => {
  const box = new Playground()
  const tmux = (...args) => box.exec('tmux', ['-S', `${box.root}/tmux`, '-f', '/dev/null', ...args]).stdout
  const pane = (name) => expect.poll(() => tmux('capture-pane', '-p', '-t', name))
  onTestFinished(() => void tmux('kill-server'))
  tmux('new-session', '-d', '-s', 'keep', 'cat')
  tmux('new-session', '-d', '-s', 'first', 'exec pawl run -- vim -n -u NONE -i NONE lib/alpha')
  await pane('first').toContain('alpha')
  await box.crash(Number(tmux('display', '-p', '-t', 'first', '#{pane_pid}')))
  tmux('new-session', '-d', '-s', 'second', 'pawl attach; echo left-$?; pawl attach; echo ended-$?; cat')
  await pane('second').toMatch(/^alpha\n~/m)
  tmux('send-keys', '-t', 'second', 'Abet', 'Escape')
  await pane('second').toContain('alphabet')
  tmux('send-keys', '-t', 'second', 'C-]')
  await expect.poll(() => tmux('capture-pane', '-p', '-S', '-200', '-t', 'second')).toMatch(/left-0[\s\S]*alphabet/)
  tmux('send-keys', '-t', 'second', ':wq', 'Enter')
  await pane('second').toContain('ended-0')
  expect(box.pending()).toEqual(['modified lib/alpha'])
})

test('a detached command starts again after failing, as one step, until it succeeds or is killed', async () => {
  const box = new Playground()
  const flaky = 'echo x >> tries; test $(wc -l < tries) = 3'
  expect(box.ok('run', '--detach', '--restart', 'on-failure', 'sh', '-c', flaky)).toBe('1\n')
  await box.crash(box.json('daemon', 'status').pid)
  expect(box.json('wait', '1')).toMatchObject({ exitCode: 0, changes: [{ path: 'tries' }] })
  expect(box.ok('show', '1', '--output')).toMatch(/^(\[pawl: exit 1; starting again in [\d.]+s\]\n){2}$/)
  box.ok('run', '-d', '--restart', 'on-failure', 'false')
  box.ok('kill', '2')
  expect(box.json('show', '2').cutOff).toBe('killed')
  box.ok('run', '-d', 'sh', '-c', 'echo out; echo err >&2; exit 7')
  expect(box.pawl('attach', '3')).toMatchObject({ status: 7, stdout: 'out\n', stderr: 'err\n' })
  expect(box.pawl('wait', '3').status).toBe(7)
  expect(box.inside('pawl attach $(pawl run -d echo from inside)')).toBe('from inside\n')
  expect(box.fails(125, 'run', '-d', 'nosuch')).toContain('command not found')
  box.fails(2, 'run', '--restart', 'on-failure', 'true')
})

test('listings are tables for people, and say so when they are empty', () => {
  const box = new Playground()
  const listings = [['term', 'ls'], ['trigger', 'ls'], ['token', 'ls'], ['preview'], ['forward'], ['ps']]
  for (const verb of listings)
    expect(box.pawl(...verb)).toMatchObject({ stdout: '', stderr: expect.stringMatching(/^no \w+\n$/) })
  box.host(`pawl term open shell -- cat; pawl trigger add --cron '0 0 1 1 *' -- true; pawl token create -w default
    pawl preview 80; pawl forward 80:0`)
  const rows = [
    /shell +1 +80x24 +0 +open +cat/,
    /1 +0 0 1 1 \* +\S+ +true/,
    /1 +agent +local +agent +\S+ +default/,
    /80 +private +https:/,
    /80 +http:/,
    /1 +\d+ +cat/,
  ]
  for (const [at, verb] of listings.entries()) expect(box.ok(...verb)).toMatch(rows[at])
})

test("ps lists a terminal's command, and not the shell that pawl puts around it", async () => {
  const box = new Playground()
  box.ok('term', 'open', 'nap', '--', 'sleep', '600')
  await expect.poll(() => box.json('ps')).toMatchObject([{ command: ['sleep', '600'], parent: 0 }])
})
