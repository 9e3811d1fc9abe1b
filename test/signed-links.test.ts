// A signed link of E2B's names no sandbox, and anybody can send one.
import { hash } from 'node:crypto'
import { setImmediate } from 'node:timers/promises'
import { expect, test, vi } from 'vitest'
import { secretFor } from '../src/api/index.ts'
import { addressee } from '../src/server/e2b/access.ts'
import { deriverOf } from '../src/server/signing.ts'
import { inProcess } from './support/in-process.ts'

test('the search for the signer of a link gives way to other work, however many links are forged', async () => {
  const world = inProcess()
  const { registry, store } = world
  const row = registry.table.get((await world.create('model')).id)
  const settings = JSON.stringify({ expiresAt: '2999-01-01T00:00:00.000Z', sandbox: { tokens: [1] } })
  store.catalog.transaction(() => {
    for (let id = 100; id < 300; id++)
      registry.table.insert({ ...row, id, global_id: `g${id}`, name: `s${id}`, settings })
  })
  const signed = `f:read::${secretFor(deriverOf(store.catalog), 's100', 'access', 1)}`
  const search = (signature, gone = new AbortController().signal) =>
    addressee({
      registry,
      gone,
      request: { method: 'GET', headers: {} },
      query: new URLSearchParams({ path: 'f', signature }),
    }).catch(({ message }) => message)

  const reads = vi.spyOn(registry.table, 'usableSandboxes').mock
  const tried = () => reads.results.flatMap(({ value }) => value).length
  expect(await search('v1_forged', AbortSignal.abort())).toBe('invalid signature')
  expect(tried()).toBe(0)
  const signatures = [...Array(9).fill('v1_forged'), `v1_${hash('sha256', signed, 'base64').replace(/=+$/, '')}`]
  const answers = Promise.all(signatures.map((signature) => search(signature)))
  for (let before = 0, turn = 0; turn < 50; turn++, before = tried()) {
    await setImmediate()
    expect(tried() - before).toBeLessThanOrEqual(40)
  }
  expect(await answers).toEqual([...Array(9).fill('invalid signature'), { id: 's100', token: 1 }])
})
