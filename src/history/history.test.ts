import { expect, test } from 'vitest'
import { inProcess } from '../../test/support/in-process.ts'

async function start() {
  const pawl = inProcess({ a: '0', b: '0' })
  return { pawl, main: await pawl.create('main') }
}

test("a command's writes reach the head, and neither the base nor the host", async () => {
  const { pawl, main } = await start()
  await pawl.run(main, { a: '1', b: null, 'new/c': '1' })
  expect(await pawl.read(main)).toEqual({ a: '1', 'new/c': '1' })
  expect(await pawl.read(main, 'base')).toEqual({ a: '0', b: '0' })
  expect(pawl.readHost()).toEqual({ a: '0', b: '0' })
})

test('a fork starts from the chosen step, and then neither side sees the other', async () => {
  const { pawl, main } = await start()
  const first = await pawl.run(main, { a: '1' })
  await pawl.run(main, { a: '2' })
  const [early, late] = [await pawl.fork(main, 'early', String(first)), await pawl.fork(main, 'late')]
  await pawl.run(early, { b: 'early' })
  await pawl.run(main, { b: 'main' })
  expect(pawl.workingFiles(early)).toEqual({ a: '1', b: 'early' })
  expect(await pawl.read(late)).toEqual({ a: '2', b: '0' })
  expect(await pawl.read(main)).toEqual({ a: '2', b: 'main' })
})

test('undoing an earlier step keeps later work, and updates the files of the running workspace', async () => {
  const { pawl, main } = await start()
  const first = await pawl.run(main, { a: null, 'new/c': '1' })
  await pawl.run(main, { b: '2' })
  const { workingCopy } = main
  await pawl.undo(main, first)
  expect(main.workingCopy).toBe(workingCopy)
  expect(pawl.workingFiles(main)).toEqual({ a: '0', b: '2' })
  expect(await pawl.read(main)).toEqual({ a: '0', b: '2' })
})

test('an undo that a later step conflicts with changes nothing', async () => {
  const { pawl, main } = await start()
  const first = await pawl.run(main, { a: '1', b: '1' })
  await pawl.run(main, { a: '2' })
  await expect(pawl.undo(main, first)).rejects.toMatchObject({ code: 'conflict', paths: ['a'] })
  expect(pawl.workingFiles(main)).toEqual({ a: '2', b: '1' })
})

test('a restore brings back a checkpoint or only the named paths, and can be undone', async () => {
  const { pawl, main } = await start()
  const first = await pawl.run(main, { a: '1' })
  await pawl.run(main, { a: '2', b: '2', c: '2' })
  await pawl.restore(main, first)
  expect(pawl.workingFiles(main)).toEqual({ a: '1', b: '0' })
  await pawl.undo(main)
  await pawl.restore(main, first, ['b'])
  expect(pawl.workingFiles(main)).toEqual({ a: '2', b: '0', c: '2' })
})

test("a sync brings the host's edits, and keeps pending work pending", async () => {
  const { pawl, main } = await start()
  await pawl.run(main, { a: 'ours' })
  pawl.writeHost({ a: '0', b: 'host' })
  await pawl.sync(main)
  expect(pawl.workingFiles(main)).toEqual({ a: 'ours', b: 'host' })
  expect(await pawl.read(main, 'base')).toEqual({ a: '0', b: 'host' })
})

test("an apply and its undo both keep the host's own edits, and the undone work is pending again", async () => {
  const { pawl, main } = await start()
  await pawl.run(main, { a: '1', c: '1' })
  pawl.writeHost({ a: '0', b: 'host' })
  await pawl.apply(main)
  expect(pawl.readHost()).toEqual({ a: '1', b: 'host', c: '1' })
  await pawl.undo(main, main.log.lastStep)
  expect(pawl.readHost()).toEqual({ a: '0', b: 'host' })
  await pawl.apply(main)
  expect(pawl.readHost()).toEqual({ a: '1', b: 'host', c: '1' })
})

test('an apply that conflicts with the host writes nothing', async () => {
  const { pawl, main } = await start()
  await pawl.run(main, { a: '1', b: '1' })
  pawl.writeHost({ a: 'host', b: '0' })
  await expect(pawl.apply(main)).rejects.toMatchObject({ code: 'conflict', paths: ['a'] })
  expect(pawl.readHost()).toEqual({ a: 'host', b: '0' })
})

async function leaveProcess(pawl, workspace) {
  let background = null
  await pawl.run(workspace, (shell) => {
    shell.isAlive = true
    background = shell
  })
  return background
}

test('a background write becomes a step of its own when a lock asks for changes, and not before', async () => {
  const { pawl, main } = await start()
  const background = await leaveProcess(pawl, main)
  background.write({ late: '1' })
  const hasIt = (locked) => locked.state.head.at('project/late') !== undefined
  expect(await main.withLock('none', hasIt)).toBe(false)
  expect(await main.withLock('changes', hasIt)).toBe(true)
  expect(main.log.started(main.log.lastStep)).toMatchObject({ kind: 'background', target: background.tag })
})

test('a stop keeps the last background write, and the next command sees an undo made meanwhile', async () => {
  const { pawl, main } = await start()
  const first = await pawl.run(main, { a: '1' })
  const background = await leaveProcess(pawl, main)
  background.write({ b: 'late' })
  await pawl.stop(main)
  expect([background.isAlive, await pawl.engine.isRunning(main)]).toEqual([false, false])
  await pawl.undo(main, first)
  await pawl.run(main, (shell) => shell.write({ seen: `${shell.read('a')} ${shell.read('b')}` }))
  expect(await pawl.read(main)).toEqual({ a: '0', b: 'late', seen: '0 late' })
})
