// Debian 12: Linux 6.1, the oldest that pawl supports, with systemd 252 and Git 2.39.
import { beforeAll, describe, expect, test } from 'vitest'
import { coreTests } from './support/core.js'
import { unpack } from './support/install.js'
import { machine } from './support/machine.js'
import { Project } from './support/project.js'
import { resourceTests } from './support/resources.js'
import { serviceTests } from './support/service.js'
import { shareTests } from './support/share.js'

const debian = machine({ suite: 'bookworm', share: true }, unpack)

coreTests(debian, {}, resourceTests)
shareTests(debian)
serviceTests(debian)

describe('PAWL_HOME on tmpfs', () => {
  beforeAll(() => {
    debian.filesystem = 'tmpfs'
  })

  test('run refuses a tmpfs that has no user attributes, and its remedy works', async () => {
    const project = new Project(debian.guest, { path: '/home/user/brief', pawlHome: '/dev/shm/pawl' })
    await project.create()
    const said = await project.host('pawl run -- rm -r lib 2>&1 || echo status $?; pawl daemon stop; test -d lib')
    expect(said).toMatch(/is on tmpfs and has no `user\.\*` extended attributes[\s\S]*status 125\n/)
    const [, remedy] = /`(export PAWL_HOME=.*?)`/.exec(said)
    const script = `${remedy}; pawl run -- sh -ec 'rm -r lib; mkdir lib; ls -A lib; echo empty'; pawl daemon stop >&2`
    expect(await project.host(script)).toBe('empty\n')
  })
})
