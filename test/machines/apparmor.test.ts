// Loads pawl's AppArmor profile with the shipped script. Debian's kernel lacks Ubuntu's sysctl, so a profile stands in for
// it: /usr/bin/unshare may make no user namespace. pawl then works only if its launcher does.
import { beforeAll, describe, expect, test } from 'vitest'
import { INSTALLED, unpack } from './support/install.js'
import { machine } from './support/machine.js'

const OWN = '/usr/local/libexec/pawl/1000'
const RESTRICTION = `abi <abi/4.0>,
profile restricted /usr/bin/unshare { file, capability, signal, unix, network, deny userns, }`

const m = machine({}, unpack)
const inProject = (script) => m.guest.attempt(`mkdir -p app; cd app; ${script}`)

describe('the AppArmor remedy', () => {
  beforeAll(async () => {
    // The script would install this from the network, which the guest lacks.
    await m.guest.copyIn('/usr/bin', '/usr/local/bin', { entries: ['setfacl'], user: 'root' })
    await m.guest.asRoot('apparmor_parser -r', { input: RESTRICTION })
  })

  test('lets pawl run, and leaves its commands as restricted as they are on the host', async () => {
    expect((await inProject('pawl run true')).status).toBe(125)
    await m.guest.asRoot(`sh ${INSTALLED}/apparmor/install 1000 "$(command -v node)"`)
    const { stdout, stderr } = await inProject(`pawl run -- sh -c 'cat /proc/self/attr/current; unshare --user true'`)
    expect(stdout).toBe('unconfined\n')
    expect(stderr).toContain('unshare failed: Permission denied')
  })

  test('attaches to the launcher, which starts nothing else, and to no other program', async () => {
    // With its output on a full pipe, the launcher's `du` lives long enough to be looked at.
    const label = `{ head -c 65536 /dev/zero; sh -c 'echo $$ > pid; exec ${OWN}/launch du .'; } | {
      until [ "$(cat /proc/$(cat pid)/comm)" = du ]; do sleep 0.1; done 2> /dev/null
      cat /proc/$(cat pid)/attr/current; tail -c 2; }`
    expect((await inProject(label)).stdout).toBe('pawl (unconfined)\n.\n')
    expect((await inProject(`${OWN}/unshare cat /proc/self/attr/current`)).stdout).toBe('unconfined\n')
    expect((await inProject(`${OWN}/launch sh -c true`)).status).toBe(2)
  })

  test('is closed to other users, and cannot be changed by its own', async () => {
    const other = await m.guest.asRoot(`runuser -u nobody -- ${OWN}/launch du /tmp 2>&1 || :`)
    expect(other).toContain('Permission denied')
    expect((await inProject(`ln -sf /bin/sh ${OWN}/node`)).stderr).toContain('Permission denied')
  })
})
