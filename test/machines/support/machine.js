// Ties a file of tests to one guest, and labels each test for the table that the run ends with.
import { afterAll, beforeAll, beforeEach } from 'vitest'
import { Guest } from './guest.js'
import { install } from './install.js'

/**
 * Boots a guest and installs pawl before the file's tests. The result's `guest` is set by then. The table has a row for
 * each `describe` at the top of the file, with the `filesystem` that the result has during its tests.
 */
export function machine(options, installer = install) {
  const current = { guest: undefined, kernel: undefined, filesystem: 'ext4' }
  beforeAll(async () => {
    current.guest = await Guest.start(options)
    current.kernel = (await current.guest.run('uname -r')).trim()
    await installer(current.guest)
  })
  beforeEach(({ task }) => {
    Object.assign(task.meta, { kernel: current.kernel, filesystem: current.filesystem })
  })
  afterAll(() => current.guest?.dispose())
  return current
}
