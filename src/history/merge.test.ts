import { expect, test } from 'vitest'
import { inProcess } from '../../test/support/in-process.ts'

/** A text of nine lines, with some of them replaced. */
const text = (edits = {}) => Array.from({ length: 9 }, (_, at) => `${edits[at] ?? `line ${at}`}\n`).join('')

async function start() {
  const pawl = inProcess({ a: text() })
  const main = await pawl.create('main')
  return { pawl, main, side: await pawl.fork(main, 'side') }
}

test("a clean merge joins both sides' edits in the working files, and leaves the source alone", async () => {
  const { pawl, main, side } = await start()
  await pawl.run(main, { a: text({ 0: 'main' }) })
  await pawl.run(side, { a: text({ 8: 'side' }), b: 'side' })
  await pawl.merge(main, side)
  expect(pawl.workingFiles(main)).toEqual({ a: text({ 0: 'main', 8: 'side' }), b: 'side' })
  expect(await pawl.read(side)).toEqual({ a: text({ 8: 'side' }), b: 'side' })
})

test('a conflict names its path, and changes neither the files nor the log', async () => {
  const { pawl, main, side } = await start()
  const last = await pawl.run(main, { a: text({ 0: 'main' }) })
  await pawl.run(side, { a: text({ 0: 'side' }), b: 'side' })
  await expect(pawl.merge(main, side)).rejects.toMatchObject({ code: 'conflict', paths: ['a'] })
  expect(pawl.workingFiles(main)).toEqual({ a: text({ 0: 'main' }) })
  expect(await pawl.read(main)).toEqual({ a: text({ 0: 'main' }) })
  expect(main.log.lastStep).toBe(last)
})

test("an edit follows a command's rename, whichever side merges", async () => {
  const { pawl, main, side } = await start()
  await pawl.run(main, (shell) => shell.rename('a', 'moved'))
  await pawl.run(side, { a: text({ 4: 'side' }) })
  const renamer = await pawl.fork(main, 'renamer')
  await pawl.merge(main, side)
  await pawl.merge(side, renamer)
  for (const each of [main, side]) expect(pawl.workingFiles(each)).toEqual({ moved: text({ 4: 'side' }) })
})

test('a conflict that was settled does not come back with the next merge', async () => {
  const { pawl, main, side } = await start()
  await pawl.run(main, { a: text({ 0: 'main' }) })
  await pawl.run(side, { a: text({ 0: 'side' }) })
  await pawl.merge(main, side, 'ours')
  await pawl.run(side, { a: text({ 0: 'side', 8: 'later' }) })
  await pawl.merge(main, side)
  expect(pawl.workingFiles(main)).toEqual({ a: text({ 0: 'main', 8: 'later' }) })
})

test('after crossed merges, each side can take back its own edit without a conflict', async () => {
  const { pawl, main, side } = await start()
  await pawl.run(main, { a: text({ 0: 'main' }) })
  await pawl.run(side, { a: text({ 8: 'side' }) })
  const earlier = await pawl.fork(main, 'earlier')
  await pawl.merge(main, side)
  await pawl.merge(side, earlier)
  await pawl.run(main, { a: text({ 8: 'side' }) })
  await pawl.run(side, { a: text({ 0: 'main' }) })
  await pawl.merge(main, side)
  expect(pawl.workingFiles(main)).toEqual({ a: text() })
})

test('an undone merge is forgotten, so merging again brings the same work', async () => {
  const { pawl, main, side } = await start()
  await pawl.run(main, { own: 'main' })
  await pawl.run(side, { b: 'side' })
  await pawl.merge(main, side)
  await pawl.undo(main)
  expect(pawl.workingFiles(main)).toEqual({ a: text(), own: 'main' })
  await pawl.merge(main, side)
  expect(pawl.workingFiles(main)).toEqual({ a: text(), own: 'main', b: 'side' })
})
