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

test("on a guest's new disk, Git's index has the inode of each clean file, and not of a changed one", () => {
  const box = vmPlayground({ setup: 'echo BETA > lib/beta' })
  const inodes = box.inside('stat -c %i lib/alpha lib/beta; base64 .git/index').split('\n')
  const index = Buffer.from(inodes.splice(2).join(''), 'base64')
  // The image has no Git. An entry's inode is 42 bytes before its name.
  const isCached = (path, at) => index.readUInt32BE(index.indexOf(path) - 42) === Number(BigInt(inodes[at]) % 2n ** 32n)
  expect(['lib/alpha', 'lib/beta'].map(isCached)).toEqual([true, false])
})
