// The SSH endpoint of a virtual machine.
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { ask, installSsh, sftp, shouting } from '../support/ssh.ts'
import { vmPlayground } from '../support/vm.ts'

test('a guest has commands, terminals, sftp and forwards, and SSH wakes it from hibernation', async () => {
  const box = vmPlayground()
  writeFileSync(join(box.project, 'server.cjs'), shouting(7001, '/tmp/own.sock'))
  const host = installSsh(box)
  expect(box.host(`ssh -tt ${host} 'pwd; tty'`)).toMatch(/^\/root\r\n\/dev\/pts\/\d+\r\n/m)
  box.ok('pause')
  expect(sftp(box, host, `put numbers ${box.project}/saved`)).toMatchObject({ status: 0 })
  expect(box.pending()).toEqual(['added saved'])
  const forwards = ['-L', `${box.root}/tcp:localhost:7001`, '-L', `${box.root}/unix:/tmp/own.sock`]
  await box.start('ssh', [...forwards, host, `node ${box.project}/server.cjs`]).until('listening')
  for (const name of ['tcp', 'unix']) expect(ask(box, join(box.root, name), name)).toBe(name.toUpperCase())
})
