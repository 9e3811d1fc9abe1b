import { expect, test, vi } from 'vitest'
import { inProcess } from '../../test/support/in-process.ts'

const CRASH = new Error('the daemon crashed')

async function start() {
  const pawl = inProcess({ a: '0' })
  const main = await pawl.create('main')
  await pawl.run(main, { a: 'work' })
  return { pawl, main }
}

const names = (pawl) => pawl.registry.all().map(({ name }) => name)
const registered = (pawl) =>
  pawl.store.catalog.all('SELECT name FROM registrations ORDER BY id').map(({ name }) => name)

/** Throws once the control plane has stored the next registration, so that the host neither stores nor releases it. */
function crashAfterRegistering({ registry }) {
  const { workspaces } = registry.control
  const create = workspaces.create.bind(workspaces)
  vi.spyOn(workspaces, 'create').mockImplementationOnce(async (...given) => {
    await create(...given)
    throw CRASH
  })
}

test('of the creates and forks that race for one name, exactly one succeeds', async () => {
  const { pawl, main } = await start()
  const results = await Promise.allSettled([pawl.create('same'), pawl.fork(main, 'same'), pawl.create('same')])
  expect(results.map(({ status, reason }) => reason?.code ?? status).sort()).toEqual([
    'conflict',
    'conflict',
    'fulfilled',
  ])
  expect(names(pawl).sort()).toEqual(['main', 'same'])
  expect(registered(pawl)).toEqual(['main', 'same'])
})

test('a name that a crashed create had registered is free after a restart', async () => {
  const { pawl } = await start()
  crashAfterRegistering(pawl)
  await expect(pawl.create('new')).rejects.toBe(CRASH)
  expect([names(pawl), registered(pawl)]).toEqual([['main'], ['main', 'new']])
  await pawl.restart()
  expect(registered(pawl)).toEqual(['main'])
  expect(await pawl.read(await pawl.create('new'))).toEqual({ a: '0' })
})

test('a removal that crashed before its release frees the name after a restart, and can still be undone', async () => {
  const { pawl, main } = await start()
  vi.spyOn(pawl.registry.control.workspaces, 'release').mockRejectedValue(CRASH)
  await pawl.remove(main)
  expect([names(pawl), registered(pawl)]).toEqual([[], ['main']])
  await pawl.restart()
  expect(registered(pawl)).toEqual([null])
  await pawl.create('main')
  const back = await pawl.undoRemoval(main.id)
  expect(back.name).toBe(`main-${main.id}`)
  expect(await pawl.read(back)).toEqual({ a: 'work' })
})

test('the undoing of a removal that crashed after registering can be repeated after a restart', async () => {
  const { pawl, main } = await start()
  await pawl.remove(main)
  crashAfterRegistering(pawl)
  await expect(pawl.undoRemoval(main.id)).rejects.toBe(CRASH)
  expect([names(pawl), registered(pawl)]).toEqual([[], ['main']])
  await pawl.restart()
  expect(registered(pawl)).toEqual([null])
  const back = await pawl.undoRemoval(main.id)
  expect([back.id, back.name]).toEqual([main.id, 'main'])
  expect(await pawl.read(back)).toEqual({ a: 'work' })
})
