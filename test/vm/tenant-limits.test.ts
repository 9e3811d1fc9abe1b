// A tenant's limits and usage where its workspaces are virtual machines.
import { expect, test } from 'vitest'
import { connected, served, sh } from '../support/sdk.ts'
import { vmPlayground } from '../support/vm.ts'

const MiB = 2 ** 20

test("a tenant's guests fit its memory together, and are charged for all that they have", async () => {
  const box = vmPlayground()
  const [{ name: image }] = box.json('image', 'ls')
  const { tenants } = await connected(box)
  await tenants.create('acme', { engine: 'vm', memory: 512 * MiB })
  const { workspaces } = await (await served(box)).as('--tenant', 'acme')
  const make = (name, more) => workspaces.create({ project: null, name, start: false, ...more })
  await expect(make('native', { engine: 'native' })).rejects.toThrow('only virtual machines')
  const [one, two] = [await make('one', { policy: { image } }), await make('two', { policy: { image } })]
  await sh(one, 'true')
  await expect(two.exec(['true'])).rejects.toThrow('limit of 512 MiB of memory')
  await one.pause()
  const [asleep] = await tenants.usage()
  expect(asleep.cpuSeconds).toBeGreaterThan(0)
  expect(asleep.memoryByteSeconds / asleep.awakeSeconds / MiB).toBeCloseTo(512, 0)
  await sh(two, 'true')
  await expect(one.resume()).rejects.toThrow('limit of 512 MiB of memory')
})
