// Templates of virtual machines, against QEMU. It boots several guests, which is too slow for every run.
import { Sandbox, Template } from 'e2b'
import { expect, test } from 'vitest'
import { out, servingE2b } from '../support/e2b.ts'
import buildImage from '../support/guest-image.js'
import { vmPlayground } from '../support/vm.ts'

test('a template keeps what its build did to the system, and `user` can add accounts', {
  timeout: 900_000,
}, async () => {
  buildImage()
  const box = vmPlayground()
  const [{ name: image }] = box.json('image', 'ls')
  await servingE2b(box, '--engine', 'vm')
  const steps = 'whoami > /opt/builder; sudo useradd ada; rm /etc/issue; echo home > f'
  await Template.build(Template().fromTemplate(image).runCmd(steps), 'own')
  const look = 'echo $(cat f /opt/builder; sudo -u ada whoami; ls /etc/issue /etc/shadow)'
  const patient = { requestTimeoutMs: 200_000 }
  const sandbox = await Sandbox.create('own', patient)
  expect(await out(sandbox, look)).toBe('home user ada /etc/shadow\n')
  const place = ['--no-project', '-w', sandbox.sandboxId]

  box.ok('template', 'save', 'for-all', '--shared', ...place)
  const shared = await Sandbox.create('for-all', patient)
  expect(await out(shared, look)).toBe('home user ada /etc/shadow\n')
  await shared.kill()

  box.ok('discard', ...place, '/etc/passwd')
  expect(await out(sandbox, 'whoami; grep -c ^ada: /etc/passwd || :')).toBe('user\n0\n')
  box.ok('gc')
  box.ok('fsck')
})
