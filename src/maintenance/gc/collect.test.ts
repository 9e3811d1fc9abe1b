import { expect, onTestFinished, test, vi } from 'vitest'
import { inProcess, USER } from '../../../test/support/in-process.ts'
import { Draft } from '../../tree/draft.ts'
import { newFile } from '../../tree/git/directory.ts'
import { Transaction } from '../../workspace/index.ts'
import { Marker } from './marker.ts'

test('a verb that starts before a collection, and commits between its mark and its sweep, loses nothing', async () => {
  const pawl = inProcess({ a: '0' })
  const { store } = pawl
  const main = await pawl.create('main')
  newFile(store, 'garbage that is needed again')
  const dropped = newFile(store, 'garbage')
  store.commit(() => undefined)
  expect(store.read(dropped).toString()).toBe('garbage')

  const [written, marked] = [signal(), signal()]
  const verb = main.withLock('none', async (locked) => {
    const draft = new Draft(locked.state.head)
    draft.set('project/early', newFile(store, 'written before the mark'))
    store.commit(() => undefined)
    written.send()
    await marked.received
    draft.set('project/reused', newFile(store, 'garbage that is needed again'))
    const transaction = new Transaction(locked)
    const step = transaction.start('run', USER)
    transaction.change(step, { head: draft.finish() })
    transaction.end(step)
    transaction.commit()
  })
  // A small store is marked on this thread. The sweep begins by asking for the first garbage that the mark listed.
  const { nextGarbage } = Marker.prototype
  const spy = vi.spyOn(Marker.prototype, 'nextGarbage').mockImplementationOnce(async function () {
    marked.send()
    await verb
    return nextGarbage.call(this)
  })
  onTestFinished(() => spy.mockRestore())
  await written.received
  await pawl.gc()
  expect(spy).toHaveBeenCalled()

  await pawl.restart()
  expect(await pawl.read(pawl.registry.get(main.id))).toEqual({
    a: '0',
    early: 'written before the mark',
    reused: 'garbage that is needed again',
  })
  expect(() => pawl.store.read(dropped)).toThrow(expect.objectContaining({ code: 'damaged' }))
})

function signal() {
  let send = null
  const received = new Promise((resolve) => {
    send = resolve
  })
  return { send, received }
}
