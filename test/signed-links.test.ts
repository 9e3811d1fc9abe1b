// A signed link of E2B's names no sandbox, and anybody can send one.
import { hash } from 'node:crypto'
import { setImmediate } from 'node:timers/promises'
import { expect, test, vi } from 'vitest'
import { secretFor, signerOf } from '../src/server/e2b/access.ts'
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
  const signed = `f:read::${secretFor(store, 's100', 'access', 1)}`
  const search = (signature, gone = new AbortController().signal) =>
    signerOf({ registry, gone }, 'read', new URLSearchParams({ path: 'f', signature })).catch(({ message }) => message)

  // Each sandbox that is tried reads the signing key.
  const tries = vi.spyOn(store.catalog, 'fact').mock
  expect(await search('v1_forged', AbortSignal.abort())).toBe('invalid signature')
  expect(tries.calls).toEqual([])
  const signatures = [...Array(9).fill('v1_forged'), `v1_${hash('sha256', signed, 'base64').replace(/=+$/, '')}`]
  const answers = Promise.all(signatures.map((signature) => search(signature)))
  for (let before = 0, turn = 0; turn < 50; turn++, before = tries.calls.length) {
    await setImmediate()
    expect(tries.calls.length - before).toBeLessThanOrEqual(40)
  }
  expect(await answers).toEqual([...Array(9).fill('invalid signature'), { id: 's100', token: 1 }])
})
