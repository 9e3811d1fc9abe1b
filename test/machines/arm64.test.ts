// Debian 13 on arm64, as in a Linux machine on a Mac. System calls have other numbers there, and some flags other values.
import { expect, test } from 'vitest'
import { coreTests } from './support/core.js'
import { unpack } from './support/install.js'
import { machine } from './support/machine.js'

// npm itself would take minutes on an emulated arm64.
const debian = machine({ suite: 'trixie', arch: 'arm64' }, unpack)

coreTests(debian, {}, (current) => {
  test('each kind of access is recorded as what it is', async () => {
    const { project } = current
    await project.inside('mkdir -p lib; touch lib/alpha lib/beta')
    const { step } = await project.attempt(`ls lib; cat lib/alpha; mkdir made; mv lib/beta made; chmod +x numbers
      ln -s numbers link; rm lib/alpha; echo new > new; dd if=link iflag=nofollow || :`)
    const { effects } = await project.workspace.show(step)
    expect(effects.map(({ op, path, outcome }) => `${op} ${path} ${outcome}`)).toEqual(
      expect.arrayContaining(
        ['list lib', 'read lib/alpha', 'create made', 'rename lib/beta', 'attr numbers', 'create link']
          .concat('delete lib/alpha', 'create new')
          .map((effect) => `${effect} ok`),
      ),
    )
    expect(effects.filter(({ op, path }) => op === 'read' && path === 'numbers')).toEqual([])
    await project.workspace.discard()
  })

  test('a terminal has its size and its signals, and its program outlasts a checkpoint', async () => {
    const { workspace } = current.project
    const script = 'trap "echo interrupted" INT; stty size; read line; echo more > numbers && echo done; cat; cat'
    const terminal = await workspace.terminals.open('shell', ['sh', '-c', script], { rows: 30, columns: 90 })
    const shows = (text) => expect.poll(async () => (await terminal.screen()).text).toContain(text)
    await shows('30 90')
    await workspace.checkpoint('running')
    await terminal.send('go')
    await shows('done')
    await terminal.write('\x03')
    await shows('interrupted')
    await terminal.close()
    await workspace.restore('running')
    expect(await current.project.pending()).toEqual([])
  })

  test('a virtual machine is refused, with the reason', async () => {
    const { pawl, path } = current.project
    await expect(pawl.workspaces.create({ project: path, name: 'vm', engine: 'vm' })).rejects.toMatchObject({
      code: 'unsupported',
      message: expect.stringContaining('needs an x86-64 host, and this one is arm64'),
    })
  })
})
