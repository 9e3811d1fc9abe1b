// A guest's disk is made from the snapshot, which shares dependency directories with the host.
import { expect, test } from 'vitest'
import { vmPlayground } from '../support/vm.ts'

test('a guest starts although the host has edited a dependency of its snapshot in place', () => {
  const box = vmPlayground({
    setup: 'echo node_modules >> .gitignore; mkdir node_modules; echo old > node_modules/dep',
  })
  box.ok('create', 'vm')
  box.ok('stop', '-w', 'vm')
  // A collection drops the stopped guest's disks.
  box.ok('gc')
  box.host('echo new > node_modules/dep')
  expect(box.pawl('run', '-w', 'vm', 'cat', 'node_modules/dep')).toMatchObject({
    stdout: 'new\n',
    stderr: expect.stringContaining('the host changed node_modules/dep in place'),
  })
})
