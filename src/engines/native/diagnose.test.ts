import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { render } from '../../model/wording.ts'
import { explainFailure, inspect } from './diagnose.ts'
import { otherHome } from './other-home.ts'

const healthy = {
  kernel: '6.8.0-45-generic',
  privileged: false,
  container: false,
  apparmorRestricts: false,
  apparmorRemedy: 'sudo sh /opt/pawl/apparmor/install',
  launcherWorks: false,
  nested: false,
  hasSeccompFilter: false,
  makesUserNamespace: true,
  namespaceLimits: { user: 15_000 },
  onlyRootMayUnshare: false,
  maskedInProc: [],
  home: '/data',
  homeFilesystem: 'ext4',
  homeHasAttributes: true,
  homeRemedy: 'export PAWL_HOME=/local/pawl',
  watches: 200_000,
}

test.each([
  [
    'Ubuntu 24.04',
    { apparmorRestricts: true },
    'unshare: write failed /proc/self/uid_map: Operation not permitted',
    '/opt/pawl/apparmor/install',
  ],
  [
    'Ubuntu 24.04 after the AppArmor step',
    { apparmorRestricts: true, launcherWorks: true, homeFilesystem: 'nfs4' },
    'mount overlay: permission denied (EACCES)',
    'PAWL_HOME=',
  ],
  ['default Docker', { container: true }, 'unshare: unshare failed: Operation not permitted', 'seccomp=unconfined'],
  [
    'WSL with mirrored networking',
    { kernel: '6.6.87.2-microsoft-standard-WSL2' },
    'install the seccomp filter: resource busy or locked (EBUSY)',
    'networkingMode=nat',
  ],
  [
    'a hardened Debian',
    { onlyRootMayUnshare: true, makesUserNamespace: false },
    'unshare: unshare failed: Operation not permitted',
    'kernel.unprivileged_userns_clone=1',
  ],
  [
    'a host that has used up its user namespaces',
    { makesUserNamespace: false },
    'unshare: unshare failed: No space left on device',
    'user.max_user_namespaces=30000 | sudo tee',
  ],
  ['an old kernel', { kernel: '5.4.0-150' }, 'mount overlay: operation not permitted (EPERM)', 'upgrade the kernel'],
  ['a home on NFS', { homeFilesystem: 'nfs4' }, 'mount overlay: invalid argument (EINVAL)', 'PAWL_HOME='],
  ['a system without util-linux', {}, 'spawn unshare ENOENT', 'util-linux'],
])('a failure on %s gets its remedy', (_, facts, failure, remedy) => {
  expect(explainFailure({ ...healthy, ...facts }, failure).remedy).toContain(remedy)
})

test('the remedy for an unfit home directory leads out of it, also if HOME is a symlink', () => {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'pawl-test-')))
  onTestFinished(() => {
    vi.unstubAllEnvs()
    rmSync(root, { recursive: true })
  })
  mkdirSync(join(root, 'nfs'))
  symlinkSync('nfs', join(root, 'home'))
  vi.stubEnv('HOME', join(root, 'home'))
  const remedyFor = (home) => otherHome(home, [{ path: root, type: 'ext4' }])
  expect(remedyFor(join(root, 'nfs/.local/share/pawl'))).toContain('PAWL_HOME=/var/lib/')
  expect(remedyFor('/data')).toContain('PAWL_HOME=$HOME/')
  expect(otherHome('/data', [{ path: root, type: 'nfs4' }])).toContain('PAWL_HOME=/var/lib/')
  expect(otherHome('/data', [{ path: '/var/tmp', type: 'ext4' }])).toMatch(
    /PAWL_HOME=\/var\/tmp\/.*after 30 days.*sudo/,
  )
})

test('too few watches are a warning', () => {
  expect(inspect(healthy).map(({ status }) => status)).toEqual(['ok', 'ok', 'ok'])
  expect(inspect({ ...healthy, watches: 8192 }).slice(2)).toMatchObject([
    { status: 'warning', remedy: expect.stringContaining('fs.inotify.max_user_watches=524288') },
  ])
})

test('a remedy names a command for a terminal, and a call for a program', () => {
  const { remedy } = explainFailure(healthy, 'something new')
  expect(render(remedy, 'terminal')).toBe('check the machine with `pawl doctor`; `sudo dmesg | tail` may say more')
  expect(render(remedy, 'sdk')).toBe('check the machine with `pawl.doctor()`; `sudo dmesg | tail` may say more')
})
