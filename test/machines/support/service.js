// `pawl daemon install` under systemd, across a reboot.
import { afterAll, describe, expect, test } from 'vitest'
import { Project, USUAL_HOME } from './project.js'
import { resourceTests } from './resources.js'
import { servingTests } from './serving.js'

export function serviceTests(machine) {
  describe('service', () => {
    const current = { project: undefined }
    afterAll(async () => {
      await current.project?.pawl?.close()
      await machine.guest.run('systemctl --user stop pawl')
    })

    test('the installed service starts at boot with nobody logged in, and keeps pending work and triggers', async () => {
      const { guest } = machine
      const project = new Project(guest, { path: '/home/user/served' })
      current.project = project
      // The daemon's socket can be left from before, so only a connection shows that it listens.
      const listens = `curl -s -o /dev/null --unix-socket ${USUAL_HOME}/run/daemon.sock localhost/v1/daemon`
      const untilListening = () =>
        expect.poll(async () => (await guest.attempt(listens, { user: 'root' })).status).toBe(0)
      await project.create()
      expect(await project.host('pawl daemon install 2>&1')).toContain('loginctl enable-linger')
      await guest.asRoot('loginctl enable-linger user')
      await untilListening()
      await project.open()
      await project.inside('echo kept > pending')
      await project.workspace.triggers.add(['true'], { cron: '0 0 1 1 *' })
      await project.pawl.close()
      const bootId = () => guest.asRoot('cat /proc/sys/kernel/random/boot_id')
      const before = await bootId()

      await guest.reboot()
      expect(await bootId()).not.toBe(before)
      await untilListening()
      expect(await guest.asRoot('loginctl show-user user -p State')).toBe('State=lingering\n')
      await project.open()
      expect(await project.workspace.triggers.list()).toMatchObject([{ nextAt: expect.any(String) }])
      expect(await project.inside('cat pending')).toBe('kept\n')
      expect(await guest.run('systemctl --user show pawl -p NRestarts')).toBe('NRestarts=0\n')
    })

    resourceTests(current)
    servingTests(current)
  })
}
