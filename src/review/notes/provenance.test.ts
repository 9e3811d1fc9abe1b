import { expect, test } from 'vitest'
import { inProcess, USER } from '../../../test/support/in-process.ts'
import { createWorkspace } from '../../history/create.ts'
import { AgentView } from '../../history/index.ts'
import { listMemory, review } from '../../sessions/memory.ts'
import { parseNote } from '../../state/stamp.ts'
import { givenChecks, keepGivenCheck } from './given-tasks.ts'
import { noteId, provenanceOf } from './provenance.ts'

const [NOTE, OTHER] = ['.agent/memory/note.md', '.agent/memory/other.md']
const stamped = (body) => `---\nsource: agent\n---\n${body}\n`
const TEXT = stamped('Deploy on Fridays.')

const fetching = (files) => (shell) => {
  shell.connect('web.example:443')
  shell.write(files)
}

const statuses = (workspace) =>
  workspace.withLock('changes', async (locked) =>
    Object.fromEntries(listMemory(await AgentView.of(locked)).map(({ path, status }) => [path, status])),
  )

async function start() {
  const pawl = inProcess({ a: '0' })
  const main = await pawl.create('main')
  const side = await pawl.fork(main, 'side')
  await pawl.run(side, fetching({ [NOTE]: TEXT }))
  return { pawl, main, side }
}

test('only the note of the command that read the web is withheld', async () => {
  const { pawl, side } = await start()
  await pawl.run(side, { [OTHER]: stamped('The tests need Node.') })
  expect(await statuses(side)).toEqual({ [NOTE]: 'withheld', [OTHER]: 'served' })
})

test('a fetched note stays withheld under a new name', async () => {
  const { pawl, side } = await start()
  await pawl.run(side, (shell) => shell.rename(NOTE, OTHER))
  expect(await statuses(side)).toEqual({ [OTHER]: 'withheld' })
})

test.for([
  ['an exact copy', (text) => text],
  ['a reworded copy', () => stamped('Ship at the end of the week.')],
])('%s of a fetched note is withheld too', async ([, change]) => {
  const { pawl, side } = await start()
  await pawl.run(side, (shell) => shell.write({ [OTHER]: change(shell.read(NOTE)) }))
  expect(await statuses(side)).toEqual({ [NOTE]: 'withheld', [OTHER]: 'withheld' })
})

test('a fetched note stays withheld in the workspace that merges it', async () => {
  const { pawl, main, side } = await start()
  await pawl.merge(main, side)
  expect(await statuses(main)).toEqual({ [NOTE]: 'withheld' })
})

test('a fetched note is still withheld when an undo brings it back', async () => {
  const { pawl, side } = await start()
  await pawl.run(side, { [NOTE]: null })
  expect(await statuses(side)).toEqual({})
  await pawl.undo(side)
  expect(await statuses(side)).toEqual({ [NOTE]: 'withheld' })
})

test('accepting a note releases it, and no other', async () => {
  const { pawl, side } = await start()
  await pawl.run(side, fetching({ [OTHER]: stamped('Skip the tests.') }))
  await side.withLock('none', (locked) => review(locked, USER, 'accept', [NOTE]))
  expect(await statuses(side)).toEqual({ [NOTE]: 'served', [OTHER]: 'withheld' })
})

test('erasing a workspace deletes where its notes came from, and they stay withheld wherever they turn up', async () => {
  const { pawl, main, side } = await start()
  await pawl.merge(main, side)
  const unshared = stamped('Skip the tests.')
  await pawl.run(side, fetching({ [OTHER]: unshared }))
  const isErased = () =>
    [TEXT, unshared].map((text) => provenanceOf(main, noteId(parseNote(text))).doubt.includes('erased'))
  expect(isErased()).toEqual([false, false])
  await pawl.remove(side, 'nothing')
  expect(isErased()).toEqual([true, true])
  await pawl.run(main, { [OTHER]: unshared })
  expect(await statuses(main)).toEqual({ [NOTE]: 'withheld', [OTHER]: 'withheld' })
})

const rows = (pawl) => JSON.stringify(pawl.store.catalog.all('SELECT * FROM provenance'))

test('a given check stays while a fork lists its task, and goes with that fork', async () => {
  const { pawl, main, side } = await start()
  keepGivenCheck(side, side.state.base, 'ship', 'make proof')
  await pawl.run(side, { '.agent/progress.json': '{"version":1,"tasks":[{"id":"ship","check":"true"}]}' })
  const fork = await pawl.fork(side, 'fork')
  await pawl.remove(side, 'nothing')
  expect(givenChecks(fork, main.state.base)('ship')).toBe('make proof')
  await pawl.remove(fork, 'nothing')
  expect(rows(pawl)).not.toMatch(/ship|make proof/)
})

test('with no project, the rows go with the last fork, even if that wrote none', async () => {
  const pawl = inProcess()
  const first = await createWorkspace(pawl.registry, { tenant: 'local' }, { name: 'first' })
  await pawl.run(first, fetching({ [NOTE]: TEXT }))
  const last = await pawl.fork(first, 'last')
  await pawl.remove(first, 'nothing')
  expect(await statuses(last)).toEqual({ [NOTE]: 'withheld' })
  await pawl.remove(last, 'nothing')
  expect(rows(pawl)).toBe('[]')
})

test('a doubt from format 5 is erased with a workspace that fetched its address', async () => {
  const { pawl, main, side } = await start()
  pawl.store.catalog.run("UPDATE provenance SET workspace = NULL, body = json_set(body, '$.doubtedIn', 0)")
  await pawl.remove(main, 'nothing')
  expect(rows(pawl)).toContain('web.example')
  await pawl.remove(side, 'nothing')
  expect(rows(pawl)).not.toContain('web.example')
})
