// `serve --engine vm`.
import { expect, test } from 'vitest'
import { served } from '../support/sdk.ts'
import { vmPlayground } from '../support/vm.ts'

test('a workspace that names no engine is a virtual machine, and so is its fork', async () => {
  const box = vmPlayground()
  const [{ name: image }] = box.json('image', 'ls')
  const { workspaces } = await (await served(box, '--engine', 'vm')).as('--role', 'admin')
  const policy = { image, resources: { memory: '512MiB' } }
  const made = await workspaces.create({ project: null, name: 'guest', policy, start: false })
  await made.fork({ name: 'copy', filesOnly: true, start: false })
  expect(box.json('ls', '--no-project').map(({ engine }) => engine)).toEqual(['vm', 'vm'])
})
