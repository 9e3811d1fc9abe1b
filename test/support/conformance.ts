// What every engine must do. It uses the SDK alone, and holds each engine to what it says that it preserves.
import { expect, test } from 'vitest'
import { Playground } from './playground.ts'
import { COUNTER, connected, gather, sh, shows } from './sdk.ts'

export function conformsAs(engine, preserves, playground = () => new Playground()) {
  const start = async (options = {}) => {
    const box = playground()
    const pawl = await connected(box)
    return { box, pawl, ws: await pawl.workspaces.create({ project: box.project, name: 'main', engine, ...options }) }
  }
  /** A shell that holds a number which is in no file. */
  const remember = async (ws) => {
    const shell = await ws.terminals.open('shell', ['sh'])
    await shell.send('x=41; echo set-$x')
    await shows(shell, /set-41/)
    await sh(ws, 'echo kept > file; echo ignored > cache/new')
  }
  const check = async (ws, preserved) => {
    expect(await sh(ws, 'cat file cache/new')).toBe('kept\nignored\n')
    expect((await ws.terminals.list()).map(({ name }) => name)).toEqual(preserved.terminals ? ['shell'] : [])
    expect((await ws.processes()).length > 0).toBe(preserved.processes)
    if (!preserved.terminals) return
    await ws.terminals.get('shell').send('echo got-$((x + 1))')
    await shows(ws.terminals.get('shell'), /got-42/)
  }

  test('a step has its output, status, changes and effects, and the host has none of it', async () => {
    const { box, ws } = await start()
    const step = await ws.exec(['sh', '-c', 'cat - lib/alpha > new; rm lib/beta; echo out; echo err >&2; exit 3'], {
      input: 'in\n',
    })
    expect(step).toMatchObject({ exitCode: 3, stdout: 'out\n', stderr: 'err\n' })
    expect(step.changes.map(({ kind, path }) => `${kind} ${path}`).sort()).toEqual(['added new', 'deleted lib/beta'])
    expect((await ws.show(step.step)).effects).toContainEqual(
      expect.objectContaining({ op: 'read', path: 'lib/alpha', outcome: 'ok' }),
    )
    expect(box.host('git status --short')).toBe('')
    expect((await ws.exec(['sleep', '60'], { timeoutSeconds: 0.2 })).exitCode).toBe(124)
  })

  test('undo, restore, sync and apply reach a process that is running', async () => {
    const { box, ws } = await start()
    const shell = await ws.terminals.open('shell', ['sh'])
    const sees = async (text) => {
      await shell.send(`echo ${text}:$(cat lib/alpha)`)
      await shows(shell, `${text}:${text}`)
    }
    await sh(ws, 'echo one > lib/alpha')
    await ws.checkpoint('one')
    await sh(ws, 'echo two > lib/alpha')
    await sees('two')
    await ws.undo()
    await sees('one')
    await ws.discard()
    box.host('echo host > lib/alpha')
    await ws.sync()
    await sees('host')
    await sh(ws, 'echo mine > lib/beta')
    await ws.apply()
    expect(box.host('cat lib/beta')).toBe('mine\n')
  })

  test('a save on the host reaches a running process in a workspace that follows it', async () => {
    const { box, ws } = await start({ follow: true })
    const loop = await ws.terminals.open('loop', ['sh', '-c', 'while cat lib/alpha; do sleep 0.2; done'])
    await shows(loop, 'alpha')
    box.host('echo saved > lib/alpha')
    await shows(loop, 'saved')
  })

  test('a rule closes a file to commands and to the file API alike', async () => {
    const { box, pawl, ws } = await start()
    await pawl.rules.set({ path: 'lib/alpha', rule: 'deny' }, { project: box.project })
    expect((await ws.exec(['cat', 'lib/alpha'])).denied).toMatchObject([{ path: 'lib/alpha' }])
    await expect(ws.files.read('lib/alpha')).rejects.toMatchObject({ code: 'forbidden' })
  })

  test('a fork has what the engine says, goes its own way, and merges back', async () => {
    const { ws } = await start()
    await remember(ws)
    const [fork] = await ws.fork()
    expect(fork.preserved).toEqual(preserves.fork)
    await check(fork, preserves.fork)
    await fork.files.write('lib/alpha', 'fork\n')
    expect(await ws.files.read('lib/alpha')).toBe('alpha\n')
    await ws.merge(fork)
    expect(await sh(ws, 'cat lib/alpha')).toBe('fork\n')
  })

  test.each([
    ['pause', 'paused', []],
    ['stop', 'stopped', []],
    ['resize', 'running', [{ cpus: 1 }]],
  ])('%s keeps what the engine says, and looking does not wake it', async (verb, state, args) => {
    const { ws } = await start()
    await remember(ws)
    expect(await ws[verb](...args)).toMatchObject({ state, preserved: preserves[verb] })
    await Promise.all([ws.log(), ws.diff(), ws.terminals.list()])
    expect((await ws.status()).state).toBe(state)
    await check(ws, preserves[verb])
    expect((await ws.status()).state).toBe('running')
  })

  test('a terminal and a detached command outlast a crash of the daemon, and so do their clients', async () => {
    const { box, ws } = await start()
    await remember(ws)
    const job = await ws.exec(['sh', '-c', 'echo before; read go; echo after'], { background: true, stdin: true })
    const output = gather(await job.attach())
    await expect.poll(output.text).toBe('before\n')
    await box.crash(box.json('daemon', 'status').pid)
    await (await job.attach()).write('go\n')
    await output.ended
    expect(output.text()).toBe('before\nafter\n')
    expect(await job.wait()).toMatchObject({ exitCode: 0 })
    await check(ws, { processes: true, terminals: true })
  })

  test('a port is listed, and a request to it wakes the workspace with its memory', async () => {
    const { box, ws } = await start()
    await shows(await ws.terminals.open('web', ['node', '-e', COUNTER]), /up/)
    expect((await ws.processes()).flatMap(({ ports }) => ports)).toEqual([3000])
    const { url } = await ws.previews.open(3000)
    expect(box.host(`curl -sSk '${url}'`)).toBe('hit 1')
    await ws.pause()
    expect(box.host(`curl -sSk '${url}'`)).toBe('hit 2')
  })

  test('it can be removed in any state, and leaves nothing', async () => {
    const { box, pawl, ws } = await start()
    await remember(ws)
    const [paused, stopped] = await ws.fork({ count: 2 })
    await paused.exec(['sleep', '600'], { background: true })
    await Promise.all([paused.pause(), stopped.stop()])
    for (const each of [ws, paused, stopped]) await each.remove({ force: true })
    expect(await pawl.workspaces.list({ all: true })).toEqual([])
    expect(box.supervisors()).toEqual([])
    expect(box.host('find "$PAWL_HOME/workspaces" "$PAWL_HOME/deltas" -mindepth 1')).toBe('')
  })

  test('a removal can be undone, with the writes of a command that was running or paused', async () => {
    const { pawl, ws } = await start()
    await ws.exec(['sh', '-c', 'echo outside > ~/note'])
    for (const state of ['running', 'paused']) {
      const job = await ws.exec(['sh', '-c', `echo ${state} > made; echo written; sleep 600`], { background: true })
      await expect.poll(gather(await job.attach()).text).toBe('written\n')
      if (state === 'paused') await ws.pause()
      await ws.remove({ force: true })
      await pawl.gc()
      const back = await pawl.workspaces.undoRemoval(ws)
      expect((await back.exec(['sh', '-c', 'cat made ~/note'])).stdout).toBe(`${state}\noutside\n`)
    }
  })
}
